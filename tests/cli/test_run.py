import subprocess
import sys

import getdist
import pytest
from hypothesis import given

from jaxemu import load_analysis
from jaxemu.cli.build import Recipe
from jaxemu.config.analysis import AnalysisConfig
from jaxemu.config.emulator import EmulatorConfig
from jaxemu.config.reading import ConfigError, read_config
from tests.cli.commands import jaxemu, shipped, summary_of, written
from tests.corruption import corrupt_bytes
from tests.numbers import approx
from tests.references import ROOT

SDSS = ROOT / "configs/sdss_clusters.yaml"
ALIASES = "a0: &a0 1, " + ", ".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}]" for i in range(40))


def test_a_change_selects_the_papers_mass_function():
    change = "likelihoods[0].mass_function={name: aemulus-2019, extrapolate: true}"
    (likelihood,) = load_analysis(SDSS, [change]).posterior.likelihoods
    hmf = likelihood.model.mass_function
    assert (hmf.name, hmf.extrapolate) == ("aemulus-2019", True)


def test_the_sdss_fit_converges_and_overlaps_the_published_interval(tmp_path):
    summary, output = summary_of(SDSS, tmp_path)
    assert summary["rhat_max"] < 1.01
    assert summary["ess_min"] >= 400
    assert summary["divergences"] == 0
    low, high = summary["parameters"]["S8"]["interval_68"]
    assert low <= 0.79 + 0.05
    assert high >= 0.79 - 0.04
    assert "of the posterior lies outside the simulations" in output
    chains = getdist.loadMCSamples(str(tmp_path / "chain"), no_cache=True)
    assert chains.mean("sigma8") == approx(summary["parameters"]["sigma8"]["mean"], rel=1e-5)
    assert (tmp_path / "corner.png").stat().st_size > 10_000
    assert "--overwrite" in jaxemu("run", SDSS, "--output", tmp_path, fails=True)


def test_the_lsst_forecast_is_near_the_authors_and_the_same_when_emulated(tmp_path):
    exact = summary_of(ROOT / "configs/lsst_y1_fisher.yaml", tmp_path / "exact")[0]["parameters"]
    assert exact["Omega_m_growth"]["std"] == approx(0.024, rel=0.3)
    config = shipped("lsst_y1_fisher.yaml")
    config["likelihoods"] = [{"type": "two_point_emulator", "emulator": "lsst_y1_3x2pt"}]
    emulated = summary_of(written(config, tmp_path / "c.yaml"), tmp_path / "emulated")[0][
        "parameters"
    ]
    for name, row in exact.items():
        assert emulated[name]["std"] == approx(row["std"], rel=0.01)


def test_a_cluster_forecast_needs_no_data(tmp_path):
    config = shipped("sdss_clusters.yaml")
    clusters = config["likelihoods"][0]
    del clusters["counts"], clusters["count_errors"]
    clusters["masses"] = {"errors": [0.04] * 5}
    config["method"], config["plot"] = "fisher", ["Omega_m", "S8"]
    config["fiducial"] = {
        "Omega_m": 0.31,
        "ln10As": 3.05,
        "h": 0.68,
        "omega_b": 0.022,
        "n_s": 0.965,
    }
    config["fiducial"] |= {"mor_ln_amplitude": 3.5, "mor_slope": 0.75, "mor_scatter": 0.3}
    summary, output = summary_of(written(config, tmp_path / "c.yaml"), tmp_path / "out")
    assert 0.02 < summary["parameters"]["S8"]["std"] < 0.5
    assert "inside the simulations" in output


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("area_deg2:", "area:", "likelihoods[0].area: unknown key. Did you mean 'area_deg2'?"),
        ("    z_edges: [0.1, 0.3]\n", "", "likelihoods[0].z_edges: this key is required"),
        ("[3711, 1788,", "[3711,", "likelihoods[0]: counts has shape (4,)"),
        ("type: clusters", "type: cluster", "Did you mean 'clusters'"),
        ("{min: 0.1, max: 0.9}", "[0.1, 0.9]", "expected a number"),
        ("chains: 4", "chains: many", "sampler.chains: Input should be a valid integer"),
        ("  n_s:", "  ns:", "parameters: Unknown parameter 'ns'. Did you mean 'n_s'?"),
        ("{min: 0.1, max: 0.9}", "{min: 0.1}", "parameters.Omega_m: a prior needs min and max"),
        ("{min: 0.1, max: 0.9}", "{min: 0.01, max: 0.9}", "prior of Omega_m reaches beyond"),
        ("  m_nu: 0.06", "  m_nu: 0.06\n  m_nu: 0.1", "duplicate key"),
        ("  m_nu: 0.06", "  m_nu: 3.0", "m_nu = 3 is outside"),
        ("chains: 4", "chains: 1000000000", "sampler: the chains would hold more than the limit"),
        ("sampler:", "evidence: {live_points: 1000000000}\nsampler:", "evidence.live_points"),
        ("sampler:", f"emulator: {{{ALIASES}}}\nsampler:", "expands to more than the limit"),
        ("chains: 4", "chains: &a [*a]", "expands to more than the limit"),
        ("chains: 4", "chains: 2001-13-45", "c.yaml: not valid YAML"),
        ("chains: 4", "chains: !!python/object/apply:os.getpid []", "not valid YAML"),
    ],
)
def test_a_wrong_config_gets_one_message_that_names_the_key(tmp_path, old, new, message):
    (path := tmp_path / "c.yaml").write_text(SDSS.read_text().replace(old, new))
    output = jaxemu("run", path, "--output", tmp_path / "out", fails=True)
    assert message in output
    assert output.count("Error") == 1


@given(content=corrupt_bytes(SDSS.read_bytes()))
def test_a_corrupt_config_is_read_or_named(tmp_path, content):
    (path := tmp_path / "c.yaml").write_bytes(content)
    try:
        message = str(path) * bool(read_config(path, AnalysisConfig))
    except ConfigError as error:
        message = str(error)
    assert str(path) in message


@pytest.mark.parametrize("path", sorted(ROOT.glob("configs/**/*.yaml")), ids=lambda path: path.name)
def test_every_shipped_config_is_valid(path):
    keys = shipped(path)
    schema = (
        Recipe if "model" in keys else EmulatorConfig if "simulator" in keys else AnalysisConfig
    )
    assert read_config(path, schema).model_fields_set == keys.keys()


def test_help_imports_nothing_heavy():
    script = "import sys, jaxemu.cli.main; assert not {'jax', 'numpy'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)
