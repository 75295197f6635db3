import jax
import numpy as np
import pytest

from jaxemu import inference, likelihoods
from jaxemu.priors import Uniform
from tests.cosmologies import FIDUCIAL
from tests.numbers import approx
from tests.references import data

CENTRE = FIDUCIAL | {"tau": 0.0543}


@pytest.fixture(autouse=True)
def _public_data():
    data("planck_plik_lite")


def chi2(likelihood, params):
    return 2 * (likelihood.log_normalisation - likelihood(likelihood.model_params(params)))


@pytest.mark.parametrize(
    ("name", "best", "error", "least"),
    [
        ("pantheon", 0.297, 0.022, 39.3),
        ("union3", 0.358, 0.027, 23.96),
        ("roman", 0.2966, 0.0044, 44.9),
    ],
)
def test_supernovae_give_the_known_matter_density(name, best, error, least):
    likelihood, grid = likelihoods.supernovae(name), np.linspace(0.25, 0.4, 1501)
    values = np.asarray(jax.vmap(lambda x: chi2(likelihood, {"Omega_m": x}))(grid))
    assert grid[values.argmin()] == approx(best, abs=0.1 * error)
    assert np.ptp(grid[values < values.min() + 1]) / 2 == approx(error, rel=0.03)
    assert values.min() == approx(least, abs=0.05)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, -291.33481235418026),
        ({"spectra": ["TT"]}, -101.58123068722583),
        ({"ell_min": 35, "ell_max": 396}, -55.252602169463),
    ],
)
def test_plik_lite_gives_its_test_values(options, expected, float64):
    likelihood = likelihoods.plik_lite(**options)
    table = np.loadtxt(data("planck_plik_lite/data/Dl_planck2015fit.dat"))
    bands = likelihood.model.binned(table[likelihood.model.ell.astype(int) - 2, 1:].T)
    whitened = likelihood.whitening @ (np.asarray(bands) - likelihood.data)
    assert -whitened @ whitened / 2 == approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    ("spectrum", "expected"), [("EE", 9.656235151568294), ("TT", -11.660801515314658)]
)
def test_low_multipoles_give_their_test_values(spectrum, expected, float64):
    likelihood = likelihoods.planck_low_ell(spectrum)
    ell, tt, ee = np.loadtxt(data("planck_low_ell/data/example_Cl.txt")).T
    bands = likelihood.model.binned(ell * (ell + 1) / (2 * np.pi) * np.array([tt, 0 * tt, ee]))
    assert likelihood.of_bands(bands) == approx(expected, abs=1e-8)


def test_bao_matches_camb_in_each_surveys_own_units():
    camb = pytest.importorskip("camb")
    h2 = FIDUCIAL["h"] ** 2
    densities = {"ombh2": 0.0493 * h2, "omch2": (0.3166 - 0.0493) * h2 - 0.06 / 93.14}
    result = camb.get_background(camb.set_params(H0=67.32, **densities))
    r_d = result.get_derived_params()["rdrag"]

    def ratios(z):
        D_M, D_H = result.comoving_radial_distance(z), 299792.458 / result.hubble_parameter(z)
        return {"DM": D_M / r_d, "DH": D_H / r_d, "DV": (z * D_M**2 * D_H) ** (1 / 3) / r_d}

    desi = np.genfromtxt(data("bao/desi_bao_dr2/desi_gaussian_bao_ALL_GCcomb_mean.txt"), str)
    predicted = likelihoods.bao("desi_dr2").model(
        {n: FIDUCIAL[n] for n in ("Omega_m", "Omega_b", "h")}
    )
    assert predicted == approx([ratios(float(z))[label[:2]] for z, _, label in desi], rel=2e-4)
    boss = [
        (147.78 * x["DM"], 299792.458 / 147.78 / x["DH"]) for x in map(ratios, (0.38, 0.51, 0.61))
    ]
    error = np.ravel(boss) - np.loadtxt(data("bao/sdss_DR12Consensus_bao.dat"), usecols=1)
    expected = {
        "boss_dr12": error
        @ np.linalg.solve(np.loadtxt(data("bao/BAO_consensus_covtot_dM_Hz.txt")), error),
        "6df": ((1.027369826 / ratios(0.106)["DV"] - 0.336) / 0.015) ** 2,
        "mgs": ((ratios(0.15)["DV"] - 4.465666824) / 0.1681350461) ** 2,
        "bbn": ((densities["ombh2"] - 0.02208) / 0.00052) ** 2,
    }
    for name, value in expected.items():
        assert chi2(*likelihoods.external(name), FIDUCIAL) == approx(value, rel=0.01)


def test_recentred_data_have_their_mode_at_the_centre_and_a_calibration_prior():
    priors = {"Omega_m": Uniform(0.24, 0.4), "tau": Uniform(0.01, 0.2)}
    fixed = {name: x for name, x in CENTRE.items() if name not in priors}
    posterior = inference.Posterior(likelihoods.external("All", centre=CENTRE), priors, fixed)
    assert posterior.names == ("Omega_m", "tau", "A_planck")
    slopes = jax.jacfwd(posterior.log_density)
    peak = {"Omega_m": 0.3166, "tau": 0.0543, "A_planck": 1.0}
    assert all(abs(x) < 1 for x in slopes(peak).values())
    assert all(abs(x) > 100 for x in slopes(peak | {"tau": 0.06}).values())


def test_overlapping_or_unknown_data_are_refused():
    with pytest.raises(ValueError, match="share data"):
        likelihoods.external("P2", "desi_dr2")
    with pytest.raises(ValueError, match="Did you mean 'pantheon'"):
        likelihoods.external("panteon")
    with pytest.raises(ValueError, match="no whole bin"):
        likelihoods.plik_lite(31, 33)
