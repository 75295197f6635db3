"""Checks that each take over a minute: `pytest benchmarks/test_long_runs.py`.

The test suite covers the same code with other models or smaller problems.
"""

import jax
import pytest

from jaxemu import inference, load_analysis
from tests.cli.commands import shipped, summary_of
from tests.numbers import approx
from tests.references import ROOT, SHARED, require_path
from tests.test_second_derivatives import CASES, assert_finite_second_derivatives

SDSS = ROOT / "configs/sdss_clusters.yaml"


def test_the_sdss_fit_with_the_papers_emulator_overlaps_the_published_interval(tmp_path):
    change = "likelihoods[0].mass_function={name: aemulus-2019, extrapolate: true}"
    summary = summary_of(SDSS, tmp_path, change, "plot=[S8]")[0]
    assert summary["converged"]
    low, high = summary["parameters"]["S8"]["interval_68"]
    assert low <= 0.79 + 0.05
    assert high >= 0.79 - 0.04
    assert summary["parameters"]["S8"]["mean"] == approx(0.748, abs=0.004)  # Importance sampling.


def test_the_lsst_chains_converge_around_their_fiducial(tmp_path):
    summary = summary_of(ROOT / "configs/lsst_y1_3x2pt.yaml", tmp_path)[0]
    assert summary["converged"]
    assert summary["ess_min"] >= 1000
    for name, value in shipped("lsst_y1_3x2pt.yaml")["fiducial"].items():
        found = summary["parameters"][name]
        assert found["mean"] == approx(value, abs=0.5 * found["std"])


def test_the_tatt_forecast_finds_its_fiducial():
    """Over a third of the starts end in a local mode at Omega_m = 0.255, with chi2 = 660."""
    posterior = load_analysis(require_path(SHARED / "cases/tatt_forecast.yaml")).posterior
    best = inference.best_fit(posterior, seed=1)
    assert posterior.compute_chi2(best) < 0.1
    assert best["Omega_m"] == approx(0.3166, abs=0.002)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_hmcode_has_finite_second_derivatives(dtype):
    with jax.enable_x64(dtype == "float64"):
        assert_finite_second_derivatives(*CASES["hmcode"])
