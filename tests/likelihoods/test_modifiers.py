import sys
from dataclasses import replace

import jax
import numpy as np
import pytest

import jaxemu
from jaxemu import OutOfRangeError, cosmology, likelihoods
from jaxemu._core.ranges import enforce
from jaxemu.cosmology.cmb import get_cmb_plug_in_limits
from jaxemu.likelihoods.planck import BandPowers
from jaxemu.model import FunctionModel
from jaxemu.parameters import Parameter
from tests.cli.commands import written
from tests.cosmologies import FIDUCIAL, PLANCK
from tests.modifiers import LinearW, ModifiedGravity, Thawing, Tilt
from tests.numbers import approx

SUPERNOVAE = likelihoods.hubble_diagram([0.1, 0.5, 1.0], [38.3, 42.3, 44.1], 0.01 * np.eye(3))
BANDS = BandPowers(np.array([220.0, 700.0, 1500.0]), np.eye(3), np.arange(3))
CMB_PARAMS = FIDUCIAL | {"tau": 0.055}


@pytest.mark.parametrize(
    ("model", "params", "tolerance"),
    [
        (likelihoods.bao("mgs").model, FIDUCIAL, 1e-5),
        (SUPERNOVAE.model, {"Omega_m": 0.3}, 1e-5),
        (BANDS, CMB_PARAMS, 1e-3),
    ],
    ids=["bao", "supernovae", "cmb"],
)
def test_a_users_dark_energy_equals_the_same_w0_and_wa(model, params, tolerance):
    modified = likelihoods.with_cosmology(model, Thawing())
    assert (modified.defaults["slope"], modified.labels) == (0, {"slope": "s"})
    actual = modified(params | {"slope": 0.4})
    assert actual == approx(model(params | {"w0": -0.6, "wa": -0.4}), rel=tolerance)
    assert actual != approx(model(params | {"w0": -1.0, "wa": 0.0}), rel=10 * tolerance)
    assert modified.ranges["slope"] == (-0.5, 0.5)


def test_distances_accept_a_modifier_that_tabulates_a_spectrum():
    modified, bbn = likelihoods.with_cosmology([SUPERNOVAE, likelihoods.bbn()], Tilt())
    assert modified({"Omega_m": 0.3, "tilt": 0.05}) == approx(SUPERNOVAE({"Omega_m": 0.3}))
    assert bbn.model(FIDUCIAL | {"tilt": 0.05}) == approx([PLANCK.Omega_b * PLANCK.h**2])


def test_a_background_that_depends_on_an_absent_parameter_is_refused():
    class CoupledToH(cosmology.CosmologyModifier):
        def apply(self, c, params):
            return c.replace(dark_energy=LinearW(c.h - 0.6))

    model = likelihoods.with_cosmology(SUPERNOVAE.model, CoupledToH())
    expected = SUPERNOVAE.model({"Omega_m": 0.3, "h": 0.8, "w0": -0.8, "wa": -0.2})
    assert model({"Omega_m": 0.3, "h": 0.8}) == approx(expected, rel=1e-5)
    with pytest.raises(OutOfRangeError, match="nan"):
        model({"Omega_m": 0.3})


def test_the_cmb_refuses_modified_growth_unless_the_modifier_allows_it():
    class LateTime(ModifiedGravity):
        allow_standard_cmb = True

    with pytest.raises(ValueError, match=r"cannot follow the cosmology's `growth`.*allow_standard"):
        likelihoods.with_cosmology(BANDS, ModifiedGravity())(CMB_PARAMS)
    actual = likelihoods.with_cosmology(BANDS, LateTime())(CMB_PARAMS | {"mu0": 0.3})
    assert actual == approx(BANDS(CMB_PARAMS), rel=1e-5)


def test_the_cmb_refuses_early_dark_energy():
    class Early(LinearW):
        def log_density(self, a):
            return 20 * jax.nn.sigmoid(self.slope * (0.002 - a))

    with pytest.raises(OutOfRangeError, match="no early dark energy"):
        enforce(get_cmb_plug_in_limits(PLANCK.replace(dark_energy=Early(1e4))))


def test_a_modifier_is_never_dropped():
    class Shadowing(Thawing):
        def get_parameters(self):
            return (Parameter("tau", (0.0, 1.0)),)

    for model, modifier, message in [
        (FunctionModel(lambda p: p["h"], {"h": (0, 1)}), Thawing(), "cannot follow Thawing"),
        (replace(BANDS, cosmology=Tilt()), Thawing(), "already has the modifier Tilt"),
        (BANDS, Shadowing(), "declares tau"),
    ]:
        with pytest.raises(ValueError, match=message):
            likelihoods.with_cosmology(model, modifier)
    with pytest.raises(TypeError, match="must be an instance of CosmologyModifier"):
        likelihoods.with_cosmology(BANDS, Thawing)


def test_a_configs_modifier_reaches_the_likelihoods_and_their_mock_data(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    config = {
        "cosmology": "tests.modifiers:Thawing",
        "likelihoods": [{"type": "external", "data": ["mgs", "bbn"], "recentre": True}],
        "parameters": {
            "slope": {"min": -0.5, "max": 0.5},
            "Omega_m": 0.3,
            "Omega_b": 0.05,
            "h": 0.7,
        },
        "fiducial": {"slope": 0.4},
    }
    posterior, fiducial = jaxemu.load_analysis(written(config, tmp_path / "config.yaml"))
    assert posterior.compute_chi2(fiducial) < 1e-6
    assert posterior.compute_chi2({"slope": -0.4}) > 1


def test_ranges_are_computed_once_and_follow_a_new_modifier():
    assert SUPERNOVAE.ranges is SUPERNOVAE.ranges
    assert SUPERNOVAE.model.ranges is SUPERNOVAE.model.ranges
    modified = likelihoods.with_cosmology(SUPERNOVAE, Thawing())
    added = {parameter.name for parameter in Thawing().get_parameters()}
    assert modified.ranges.keys() - SUPERNOVAE.ranges.keys() == added
