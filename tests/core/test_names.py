"""Hints for other codes' names, and the interchange of dicts and `Cosmology` objects."""

import numpy as np
import pytest

from jaxemu import Cosmology, FunctionModel, cosmology, inference, likelihoods, load
from jaxemu._core.foreign_names import FOREIGN_NAMES
from jaxemu._core.names import suggestion
from jaxemu.cosmology import named
from jaxemu.priors import Uniform
from tests.cosmologies import FIDUCIAL, PLANCK
from tests.numbers import approx

BAO = likelihoods.bao("6df")
ENTRY_POINTS = {
    "cosmology": lambda params: Cosmology(**params),
    "replace": lambda params: PLANCK.replace(**params),
    "from_params": cosmology.from_params,
    "model": BAO.model,
    "likelihood": BAO,
    "posterior": lambda params: inference.Posterior(
        [BAO], {name: Uniform(0, 1) for name in reversed(params)}
    ),
}


@pytest.mark.parametrize("entry_point", ENTRY_POINTS)
@pytest.mark.parametrize(
    ("name", "hint"),
    [
        ("H0", "Did you mean 'h'? It is H0 / 100."),
        ("Omega_k", "it assumes a flat universe"),
        ("Omega_c", "Omega_m = Omega_c + Omega_b + m_nu / (93.14 h^2)"),
        ("mnu", "Did you mean 'm_nu'?"),
    ],
)
def test_foreign_name_is_refused_with_its_conversion(entry_point, name, hint):
    with pytest.raises((TypeError, ValueError)) as error:
        ENTRY_POINTS[entry_point](FIDUCIAL | {name: 0.1})
    assert hint in str(error.value)


@pytest.mark.parametrize(
    ("name", "known", "hint"),
    [
        ("H_0", named.RANGES, "H0 / 100"),
        ("Omega_K", named.RANGES, "flat"),
        ("Omega_cdm", named.RANGES, "omega_cdm = Omega_cdm h^2"),
        ("Omega_cmd", named.RANGES, "It is Omega_cdm h^2"),
        ("omega_c", named.RANGES, "CosmoSIS's omega_m and omega_b are Omega_m and Omega_b"),
        ("A_s", named.RANGES, "ln(1e10 A_s)"),
        ("omega_b", FIDUCIAL, "It is Omega_b h^2. Choose from"),
        ("w1", ["w0", "h"], "not used here"),
        ("w", ["width", "depth"], "Did you mean 'width'?"),
    ],
)
def test_suggestion_never_offers_another_quantity_unexplained(name, known, hint):
    assert hint in suggestion(name, known)


def test_conversions_agree_with_camb():
    camb = pytest.importorskip("camb")
    given = {"H0": 70.0, "ombh2": 0.023, "omch2": 0.11, "mnu": 0.2, "As": 2e-9, "ns": 0.95}
    reference = camb.set_params(**given)
    for densities in (
        {"omch2": reference.omch2, "ombh2": reference.ombh2},
        {"omegac": reference.omegac, "omegab": reference.omegab},
        {"ommh2": reference.omegam * 0.49, "omegabh2": reference.ombh2},
    ):
        params = {}
        for name, value in ({n: x for n, x in given.items() if "h2" not in n} | densities).items():
            params[FOREIGN_NAMES[name].target] = FOREIGN_NAMES[name].convert(value, params)
        c = cosmology.from_params(params)
        assert (c.Omega_m, c.Omega_b) == approx((reference.omegam, reference.omegab), rel=1e-4)
        assert (c.h, c.ln10As, c.n_s) == approx((0.7, np.log(20), 0.95))


@pytest.mark.parametrize(
    "likelihood",
    [BAO, likelihoods.bbn(), likelihoods.hubble_diagram([0.1, 0.5], [38, 42], np.eye(2))],
    ids=["bao", "bbn", "supernovae"],
)
def test_background_likelihood_accepts_a_full_cosmology(likelihood):
    expected = likelihood({name: FIDUCIAL[name] for name in ("Omega_m", "Omega_b", "h")})
    assert likelihood(PLANCK) == approx(expected, rel=1e-5)
    assert (
        likelihood.complete(FIDUCIAL | {"tau": 0.05}).keys()
        == {"Omega_m", "Omega_b", "h"} & likelihood.ranges.keys()
    )
    with pytest.raises(ValueError, match="Did you mean 'ln10As'"):
        likelihood(FIDUCIAL | {"ln10A": 3.0})
    with pytest.raises(ValueError, match="'n_s'"):
        inference.Posterior([likelihood], {"h": Uniform(0.6, 0.7), "n_s": Uniform(0.9, 1)})


def test_mock_data_do_not_ignore_a_foreign_name():
    with pytest.raises(ValueError, match="Did you mean 'w0'"):
        BAO.recentred(FIDUCIAL | {"w": -0.8})


def test_model_accepts_a_cosmology():
    two_bins = PLANCK.replace(dark_energy=cosmology.TwoBins(-0.8, -1.2))
    names = [*FIDUCIAL, "w0", "w1", "m_nu", "N_eff"]
    echo = FunctionModel(lambda p: [p["w0"], p["w1"]], dict.fromkeys(names, (-9, 9)))
    assert echo(two_bins) == approx([-0.8, -1.2])


def test_cosmology_that_a_dict_cannot_express_says_what_to_call():
    with pytest.raises(TypeError, match="from_cosmology"):
        BAO.model(PLANCK.replace(power=load("linear_power")))


@pytest.mark.parametrize(
    "use", [dict, cosmology.from_params, lambda c: c | {}, lambda c: c["h"], lambda c: c.items()]
)
def test_cosmology_used_as_a_dict_says_what_to_call(use):
    with pytest.raises((TypeError, AttributeError), match=r"as_dict\(\)"):
        use(PLANCK)


def test_dict_passed_to_the_constructor_says_what_to_call():
    with pytest.raises(TypeError, match="from_params"):
        Cosmology(FIDUCIAL)
