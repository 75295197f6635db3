import re
import runpy

import numpy as np
import pytest

from jaxemu import cosmology, halos
from tests.numbers import approx
from tests.references import ROOT, data
from tests.snippets import run_snippet

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
# The walk through CAMB runs with the command line's tests, and test_own_physics.py has its page.
RUNNABLE = [
    page
    for page in PAGES
    if "```python" in page.read_text() and page.stem not in ("emulating", "own_physics")
]


def check_readme(result):
    c, hmf = result.namespace["c"], result.namespace["hmf"]
    low, high = (hmf.log_dndlnM(c.replace(Omega_m=c.Omega_m + x), 1e14, 0.5) for x in (-2e-3, 2e-3))
    assert result.printed[0] == approx((high - low) / 4e-3, rel=0.01)


def check_clusters(result):
    counts = result.namespace["counts"]
    assert counts.shape == (2, 2)
    assert (counts[:, 0] > counts[:, 1]).all()
    log_masses = np.log10(result.namespace["model"].mean_masses(result.namespace["params"]))
    assert ((log_masses > 14) & (log_masses < 15)).all()


def check_cosmology(result):
    sigma8 = cosmology.sigma8(result.namespace["c"])
    assert sigma8 == approx(0.812, abs=0.002)  # Planck 2018, whose best fit this is.
    assert result.find_value("jax.grad(cosmology.sigma8)").ln10As == approx(sigma8 / 2, rel=1e-3)
    assert cosmology.sigma8(result.find_value("from_sigma8")) == approx(0.81, rel=1e-4)
    assert result.find_value("power=table") == approx(sigma8, rel=1e-3)


def check_external_data(result):
    # Planck 2018: D_ell in muK^2 at ell = 220 and 1000, and r_drag = 147.1 Mpc.
    assert result.find_value("cmb_spectra") == approx([5730, 1060], rel=0.02)
    assert result.find_value("sound_horizon") == approx(147.1 * 0.6732, rel=2e-3)


def check_inference(result):
    sampled, forecast_error = result.find_value('forecast.errors["S8"]')
    assert sampled["std"] == approx(forecast_error, rel=0.15)
    covariance = result.find_value('forecast.marginal("Omega_m", "S8")')
    assert covariance[1, 1] == approx(forecast_error**2, rel=0.01)
    assert result.find_value("figure_of_merit") == approx(np.linalg.det(covariance) ** -0.5)
    assert result.find_value("forecast.fix")["S8"] < forecast_error


def check_interop(result):
    ccl, cosmo = result.namespace["ccl"], result.namespace["cosmo"]
    assert result.printed[0] == approx(ccl.halos.MassFuncTinker08()(cosmo, 1e14, 1.0), rel=0.1)


def check_mass_function(result):
    c, masses, z = (result.namespace[name] for name in ("c", "M", "z"))
    density = result.find_value("hmf.dndlnM")
    assert np.exp(result.find_value("hmf.log_dndlnM")) == approx(density, rel=1e-4)
    trapezoids = (density[:, 1:] + density[:, :-1]) / 2 * np.diff(np.log(masses))
    assert result.find_value("hmf.number_density") == approx(trapezoids, rel=0.03)
    tinker = halos.mass_function("tinker08").dndlnM(c, masses, z)
    assert density[0] == approx(tinker[0], rel=0.15)
    assert (result.find_value('"500c"') < density).all()


def check_surveys(result):
    chi2 = 2 * (result.namespace["likelihood"].log_normalisation - result.printed[0])
    assert 0.8 < chi2 / result.namespace["survey"].kept.sum() < 1.5


def check_two_point(result):
    assert result.find_value("survey.chi2(emulator(params) - model(params))") < 0.2
    assert result.find_value("np.linspace(0.62, 0.72, 500)").shape == (500, 1560)


CHECKS = {
    "README": check_readme,
    "clusters": check_clusters,
    "cosmology": check_cosmology,
    "external_data": check_external_data,
    "inference": check_inference,
    "interop": check_interop,
    "mass_function": check_mass_function,
    "surveys": check_surveys,
    "two_point": check_two_point,
}


@pytest.mark.parametrize("page", RUNNABLE, ids=lambda page: page.name)
def test_the_code_computes_the_expected_values(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if page.stem in ("external_data", "surveys"):
        data("wl_des_y3_official")
    blocks = re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)
    CHECKS[page.stem](run_snippet("\n".join(blocks)))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_named_configs_exist(page):
    text = page.read_text()
    targets = [page.parent / link for link in re.findall(r"\]\(([^)#]+)", text)]
    targets += [ROOT / path for path in re.findall(r"configs/[a-z0-9_/-]+\.yaml", text)]
    assert [path for path in targets if not path.exists()] == []


def test_the_reference_is_up_to_date():
    script = runpy.run_path(str(ROOT / "docs/build_reference.py"))
    assert script["reference"]() == script["PATH"].read_text(), "Run docs/build_reference.py"
