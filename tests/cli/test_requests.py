"""What `jaxemu run` does beyond a plain chain, on problems that compile quickly."""

import json
import os
import subprocess
import sys
import time

import numpy as np
import pytest

from jaxemu import load, load_analysis
from jaxemu.cli.result_directory import ResultDirectory
from jaxemu.cli.run import run_analysis
from tests.cli.commands import jaxemu, summary_of, written
from tests.cosmologies import FIDUCIAL
from tests.lensing.small import SURVEY
from tests.numbers import approx
from tests.references import ROOT, data

SUPERNOVAE = {
    "likelihoods": [{"type": "external", "data": ["pantheon"]}],
    "parameters": {"Omega_m": {"min": 0.1, "max": 0.6}, "h": 0.7},
    "derived": {"omega_m": {"Omega_m": 1, "h": 2}},
    "sampler": {"warmup": 100, "draws": 1000},
}


def test_best_fit_profile_evidence_and_derived_parameters(tmp_path):
    data("sn_pantheon")
    changes = ["best_fit=true", "profiles.Omega_m=[0.275, 0.297]", "evidence.live_points=300"]
    summary = summary_of(written(SUPERNOVAE, tmp_path / "c.yaml"), tmp_path / "out", *changes)[0]
    assert summary["best_fit"]["Omega_m"] == approx(0.297, abs=0.002)
    assert summary["parameters"]["omega_m"]["mean"] == approx(0.49 * 0.297, abs=0.002)
    assert np.diff(summary["profiles"]["Omega_m"]["log_density"]) == approx([0.5], abs=0.05)
    nested, importance = summary["evidence"].values()
    assert nested["log_z"] == approx(importance["log_z"], abs=3 * nested["error"])
    assert "live_points: 300" in (tmp_path / "out/config_used.yaml").read_text()
    assert "--set" in jaxemu(
        "run", tmp_path / "c.yaml", "--output", tmp_path, "--set", "x", fails=True
    )


def test_a_killed_run_leaves_no_result_and_the_next_reuses_its_compiled_code(tmp_path):
    data("sn_pantheon")
    config, cache = written(SUPERNOVAE, tmp_path / "c.yaml"), tmp_path / "cache"
    command = [sys.executable, "-m", "jaxemu", "run", config, "--output", tmp_path / "out"]
    options = {"env": os.environ | {"XDG_CACHE_HOME": str(cache)}, "stdout": subprocess.DEVNULL}
    options["env"].pop("JAX_COMPILATION_CACHE_DIR", None)

    def kernels():
        return {path: path.stat().st_mtime for path in cache.glob("**/*run_block*-cache")}

    with subprocess.Popen([*command, "--set", "sampler.draws=1000000"], **options) as process:
        while not kernels() and process.poll() is None:
            time.sleep(0.1)
        time.sleep(0.5)
        process.kill()
    assert not (tmp_path / "out/summary.json").exists()
    before = kernels()
    subprocess.run(command, check=True, **options)
    assert json.loads((tmp_path / "out/summary.json").read_text())["converged"]
    assert kernels() == before != {}


def test_a_run_that_is_interrupted_in_a_request_keeps_its_summary(tmp_path, monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    data("sn_pantheon")
    config, output = written(SUPERNOVAE | {"best_fit": True}, tmp_path / "c.yaml"), tmp_path / "out"
    with monkeypatch.context() as patch:
        patch.setattr("jaxemu.cli.requests.best_fit", interrupt)
        with pytest.raises(KeyboardInterrupt):
            run_analysis(config, output, False, [])
    partial_summary = json.loads((output / "summary.json").read_text())
    assert partial_summary.pop("pending") == ["best_fit"]
    assert (output / "corner.png").exists()

    monkeypatch.delattr("jaxemu.inference.mcmc.nuts._run_chains")  # No draw is repeated.
    summary, printed = summary_of(config, output)
    assert summary.pop("best_fit") == pytest.approx(summary["modes"][0]["best_fit"], abs=1e-3)
    assert summary == partial_summary
    assert f"chi2_min: {summary['chi2_min']:.2f}, modes: 1" in printed
    assert "--overwrite" in jaxemu("run", config, "--output", output, fails=True)


@pytest.mark.parametrize("options", [[], ["--overwrite"]])
def test_a_directory_takes_one_run_at_a_time(tmp_path, options):
    data("sn_pantheon")
    config, output = written(SUPERNOVAE, tmp_path / "c.yaml"), tmp_path / "out"
    with ResultDirectory(output, b"").claim(overwrite=False):
        assert "Another process" in jaxemu("run", config, "--output", output, *options, fails=True)


def test_correlated_priors_from_a_file_follow_its_header(tmp_path):
    data("sn_pantheon")
    (tmp_path / "covariance.txt").write_text("h Omega_m\n4e-4 1e-4\n1e-4 1e-4\n")
    centre = {"Omega_m": 0.3, "h": 0.7}
    config = SUPERNOVAE | {"method": "fisher", "fiducial": centre}
    flat = {"Omega_m": {"min": 0.1, "max": 0.6}, "h": {"min": 0.55, "max": 0.9}}
    correlated = {"mean": centre, "covariance": "covariance.txt"}
    matrices = [
        summary_of(written(config | change, tmp_path / "c.yaml"), tmp_path / name)[0]["fisher"]
        for name, change in {
            "flat": {"parameters": flat},
            "correlated": {"parameters": {}, "correlated_priors": [correlated]},
        }.items()
    ]
    added = np.subtract(matrices[1]["matrix"], matrices[0]["matrix"])
    assert np.linalg.inv(added) == approx(np.array([[1e-4, 1e-4], [1e-4, 4e-4]]), rel=1e-4)


def test_contamination_biases_an_emulated_run_that_the_exact_model_confirms(tmp_path):
    data("baryon_pk_ratios")
    config = {
        "likelihoods": [
            {
                "type": "two_point_emulator",
                "emulator": "lsst_y1_shear",
                "contaminate": "BAHAMAS_T78",
            }
        ],
        "parameters": FIDUCIAL | {"ln10As": {"min": 2.84, "max": 3.21}},
        "fiducial": {"ln10As": FIDUCIAL["ln10As"]},
        "sampler": {"warmup": 100, "draws": 600},
        "reweight": True,
        "plot": ["ln10As"],
    }
    summary, printed = summary_of(written(config, tmp_path / "c.yaml"), tmp_path / "out")
    amplitude = summary["parameters"]["ln10As"]
    assert amplitude["mean"] < FIDUCIAL["ln10As"] - 2 * amplitude["std"]  # Feedback removes power.
    assert summary["chi2_min"] > 1
    assert 0 < abs(summary["reweighting"]["shifts"]["ln10As"]) < 0.1
    assert summary["converged"]
    assert '"shifts"' in printed


def test_the_mass_functions_error_widens_the_cluster_forecast(tmp_path):
    config = ROOT / "configs/lsst_y1_clusters.yaml"
    errors = [
        summary_of(config, tmp_path / x, "method=fisher", f"likelihoods.0.mass_function_error={x}")[
            0
        ]["parameters"]["w0"]["std"]
        for x in ("ignore", "marginalise")
    ]
    assert errors[0] < errors[1] < 1.1 * errors[0] < 0.1


def test_an_analysis_of_typed_tables_is_its_own_emulator_config(tmp_path):
    np.savetxt(tmp_path / "n.csv", np.c_[SURVEY.sources.z, SURVEY.sources.n[0]], delimiter=",")
    np.savetxt(tmp_path / "covariance.txt", 1e-12 * np.eye(4))
    survey = {"sources": "n.csv", "theta_edges": [10, 30, 90]}
    config = {
        "likelihoods": [{"type": "two_point", "survey": survey, "nonlinear": "linear"}],
        "parameters": {n: x for n, x in FIDUCIAL.items() if n != "ln10As"}
        | {
            "A_s_1e9": {"min": 1.5, "max": 2.5},
            "dz_source_1": {"mean": 0, "std": 0.01},
            "m_1": {"mean": 0, "std": 0.01},
        },
        "emulator": {
            "design": {"size": 256},
            "validation": {"size": 4, "derivative_points": 0},
            "covariance": "covariance.txt",
        },
    }
    for command in ("generate", "train"):
        jaxemu(command, written(config, tmp_path / "own.yaml"), "--output", tmp_path)
    emulator, point = load(tmp_path / "own.h5"), FIDUCIAL | {"dz_source_1": 0.04, "m_1": 0.02}
    assert emulator(point) == approx(emulator.exact(point), rel=1e-3)


@pytest.mark.parametrize("name", ["kids1000_shear", "des_y3_shear", "des_y1_3x2pt", "des_y3_split"])
def test_a_surveys_config_builds_its_posterior(name):
    data("wl_des_y3_official")
    posterior = load_analysis(name).posterior
    assert "S8" in [*posterior.names, *posterior.derived_names]
