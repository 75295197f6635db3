import jax
import numpy as np
import pytest

from jaxemu import Cosmology, OutOfRangeError, cosmology
from tests.cosmologies import FIDUCIAL, PLANCK
from tests.numbers import approx


def test_physical_densities_count_the_neutrino_as_matter():
    c = Cosmology.from_physical(omega_b=0.022, omega_cdm=0.12, h=0.7, n_s=1, ln10As=3, m_nu=0.3)
    assert c.Omega_m * 0.49 == approx(0.142 + 0.3 / 93.14)
    assert c.Omega_cdm * 0.49 == approx(0.12)


@pytest.mark.parametrize("extra", [{}, {"Omega_m_growth": 0.28}, {"w0": -0.8, "m_nu": 0.3}])
def test_from_sigma8_round_trips_with_its_derivative(extra):
    def round_trip(sigma8):
        shape = {name: value for name, value in FIDUCIAL.items() if name != "ln10As"}
        return cosmology.sigma8(Cosmology.from_sigma8(sigma8=sigma8, **shape, **extra))

    np.testing.assert_allclose(jax.jit(jax.value_and_grad(round_trip))(0.75), [0.75, 1], rtol=1e-5)


def test_arrays_broadcast_for_vmap():
    batch = PLANCK.replace(Omega_m=np.array([0.25, 0.35]))
    expected = [cosmology.sigma8(PLANCK.replace(Omega_m=x)) for x in (0.25, 0.35)]
    np.testing.assert_allclose(jax.vmap(cosmology.sigma8)(batch), expected, rtol=1e-5)
    with pytest.raises(ValueError, match="vmap"):
        cosmology.sigma8(batch)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"h": 67.0}, r"h = 67 is outside the range \[0.55, 0.91\]"),
        ({"w0": -0.5, "wa": 0.5}, r"w0 \+ wa = 0 is outside"),
        ({"Omega_m": np.nan}, "Omega_m = nan"),
    ],
)
def test_out_of_range_names_the_parameter_value_and_range(change, message):
    with pytest.raises(OutOfRangeError, match=message):
        cosmology.sigma8(PLANCK.replace(**change))
    assert np.isnan(jax.jit(cosmology.sigma8)(PLANCK.replace(**change)))


@pytest.mark.parametrize(
    ("params", "message"),
    [
        (FIDUCIAL | {"sigma8": 0.8}, "either ln10As or sigma8"),
        (FIDUCIAL | {"omega_m": 0.3}, "Did you mean 'Omega_m'"),
        ({"Omega_m": 0.3}, "Omega_b .* is missing"),
    ],
)
def test_named_parameters_are_checked(params, message):
    with pytest.raises(ValueError, match=message):
        cosmology.from_params(params)
