"""The corners of its parameter box that the emulated linear spectrum excludes."""

import re
from dataclasses import replace

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxemu import OutOfRangeError, cosmology, halos, lensing, load
from jaxemu._core.ranges import enforce
from jaxemu.cosmology.power import emulated_power, euclid_boost
from jaxemu.cosmology.power.nonlinear import resolve_nonlinear
from tests.cosmologies import FIDUCIAL, PLANCK
from tests.cosmology.reference_spectra import compute_error_against_class
from tests.lensing.small import MODEL

BARYON_LIMIT, DARK_ENERGY_LIMIT = "Omega_b / (Omega_m - Omega_nu)", "Omega_m * (w0 + wa)"
EXCLUDED_CORNERS = pytest.mark.parametrize(
    ("change", "limit_name"),
    [
        ({"Omega_m": 0.12, "Omega_b": 0.066, "m_nu": 0.6}, BARYON_LIMIT),
        ({"Omega_m": 0.12, "w0": -0.35}, DARK_ENERGY_LIMIT),
    ],
    ids=["baryons", "dark_energy"],
)


def test_stated_accuracy_holds_where_both_limits_meet():
    pytest.importorskip("classy")
    c = PLANCK.replace(Omega_m=0.1, h=0.55, w0=-0.33, m_nu=0.6, N_eff=4.5)
    c = c.replace(
        Omega_b=emulated_power.MAX_BARYON_FRACTION * c.Omega_cb,
        wa=emulated_power.MAX_WEIGHTED_EARLY_W / c.Omega_m - c.w0,
    )
    assert np.abs(compute_error_against_class(c)).max() < 0.03


@EXCLUDED_CORNERS
def test_functions_refuse_the_corner(change, limit_name):
    c = PLANCK.replace(**change)
    for evaluate in (
        lambda c: cosmology.linear_power(c, 0.1, 0.0),
        lambda c: cosmology.nonlinear_power(c, 0.1, 0.0),
        cosmology.sigma8,
        lambda c: halos.mass_function("tinker08").dndlnM(c, 1e14, 0.0),
    ):
        with pytest.raises(OutOfRangeError, match=re.escape(limit_name)):
            evaluate(c)
    assert np.isnan(jax.jit(cosmology.sigma8)(c))
    assert np.isfinite(cosmology.comoving_distance(c, 1.0))


@EXCLUDED_CORNERS
def test_models_refuse_the_corner(change, limit_name):
    with pytest.raises(OutOfRangeError, match=re.escape(limit_name)):
        enforce(MODEL.limits(FIDUCIAL | change))
    with pytest.raises(OutOfRangeError, match=re.escape(limit_name)):
        lensing.covariance(MODEL, FIDUCIAL | change)


@EXCLUDED_CORNERS
def test_emulator_trained_on_a_box_with_the_corner_refuses_it(change, limit_name):
    model = load("lsst_y1_shear")
    ranges = model.emulator.ranges | emulated_power.RANGES
    emulator = replace(model.emulator, file=replace(model.emulator.file, ranges=ranges))
    model = replace(model, emulator=emulator, exact=replace(model.exact, nonlinear="halofit"))
    with pytest.raises(OutOfRangeError, match=re.escape(limit_name)):
        enforce(model.limits(FIDUCIAL | change))
    with pytest.raises(OutOfRangeError, match="Omega_m_growth - Omega_nu"):
        enforce(model.limits(FIDUCIAL | {"Omega_b": 0.07, "Omega_m_growth": 0.11}))


@pytest.mark.parametrize(
    ("change", "limit_name"),
    [
        ({"Omega_b": 0.07, "Omega_m_growth": 0.11}, "Omega_b / (Omega_m_growth - Omega_nu)"),
        ({"Omega_m_growth": 0.11, "w_growth": -0.35}, "Omega_m_growth * (w_growth + wa)"),
    ],
)
def test_growth_side_is_limited_where_the_boost_uses_its_spectrum(change, limit_name):
    c = PLANCK.replace(**change)
    for model in ("halofit", "hmcode2020"):
        with pytest.raises(OutOfRangeError, match=re.escape(limit_name)):
            enforce(resolve_nonlinear(model).get_limits(c, 0.0, {}))
    assert np.isfinite(cosmology.linear_power(c, 0.1, 0.0))


@EXCLUDED_CORNERS
def test_tabulated_spectrum_has_no_joint_limits(change, limit_name):
    k, z = np.geomspace(1e-3, 10, 20), np.arange(4.0)
    table = cosmology.TabulatedPower.from_arrays(k, z, np.outer((1 + z) ** -2, 1 / k))
    actual = cosmology.linear_power(PLANCK.replace(**change, power=table), 0.1, 0.0)
    np.testing.assert_allclose(actual, 10, rtol=1e-4)


def test_zero_matter_density_is_reported_as_out_of_range():
    with pytest.raises(OutOfRangeError, match="Omega_m = 0 "):
        cosmology.sigma8(PLANCK.replace(Omega_m=0.0, m_nu=0.0))


@given(
    st.fixed_dictionaries(
        {
            name: st.sampled_from(bounds) | st.floats(*bounds)
            for name, bounds in euclid_boost.SIMULATED_RANGES.items()
        }
    )
)
def test_joint_limits_exclude_nothing_from_the_euclid_range(params):
    for limit in emulated_power.get_joint_limits(PLANCK.replace(**params)):
        assert limit.bounds[0] <= limit.value <= limit.bounds[1], limit.name
