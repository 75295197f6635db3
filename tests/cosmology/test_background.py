from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.integrate import quad, solve_ivp

from jaxemu import cosmology
from jaxemu.cosmology.boltzmann import run_class
from tests.cosmologies import PLANCK
from tests.numbers import approx
from tests.references import cocoa

OTHERS = [
    {},
    {"w0": -0.7, "wa": -0.9, "m_nu": 0.5, "N_eff": 4.0},
    {"Omega_m": 0.12, "w0": -1.8, "m_nu": 0.0},
]


class Step(NamedTuple):
    """w passes smoothly from `early` to -1 around a = 0.6."""

    early: float

    def w(self, a):
        return -1 + (1 + self.early) / (1 + (a / 0.6) ** 6)

    def log_density(self, a):
        return (1 + self.early) / 2 * (jnp.log1p((0.6 / a) ** 6) - np.log1p(0.6**6))


@pytest.mark.parametrize("change", OTHERS)
def test_distances_match_class(change, either_precision):
    pytest.importorskip("classy")
    c, z = PLANCK.replace(**change), np.array([1e-3, 0.1, 1.0, 5.0, 1100.0])
    solver = run_class(c.as_dict())
    expected = c.h * np.array([solver.angular_distance(x) for x in z])
    np.testing.assert_allclose(cosmology.angular_diameter_distance(c, z), expected, rtol=2e-5)
    np.testing.assert_allclose(
        cosmology.luminosity_distance(c, z), expected * (1 + z) ** 2, rtol=2e-5
    )
    expected = [solver.Hubble(x) / solver.Hubble(0) for x in z]
    np.testing.assert_allclose(cosmology.hubble_ratio(c, z), expected, rtol=2e-5)


def test_volume_element_integrates_to_the_volume():
    integral = quad(
        lambda z: float(cosmology.comoving_volume_element(PLANCK, z)), 0, 2, epsrel=1e-5
    )[0]
    assert 4 * np.pi * integral == approx(cosmology.comoving_volume(PLANCK, 2.0), rel=1e-5)


@pytest.mark.parametrize("change", [*OTHERS, {"dark_energy": Step(-0.6)}])
def test_growth_solves_the_equation_for_the_density_contrast(change, float64):
    c = PLANCK.replace(**change)

    def slope(log_a, state):
        a, fluid = np.exp(log_a), c.equation_of_state
        matter = c.Omega_m / (c.Omega_m + (1 - c.Omega_m) * a**3 * np.exp(fluid.log_density(a)))
        friction = 0.5 - 1.5 * fluid.w(a) * (1 - matter)
        return state[1], 1.5 * matter * c.Omega_cb / c.Omega_m * state[0] - friction * state[1]

    z = np.array([10, 2, 0.5, 0])
    D, rate = solve_ivp(slope, (-np.log(1001), 0), [1, 1], t_eval=-np.log1p(z), rtol=1e-8).y
    np.testing.assert_allclose(cosmology.growth_factor(c, z), D / D[-1], rtol=1e-4)
    np.testing.assert_allclose(cosmology.growth_rate(c, z), rate / D, atol=3e-4)


def test_plugged_in_dark_energy_is_differentiable_and_equals_cpl_when_it_is_cpl():
    named = PLANCK.replace(w0=-0.8, wa=-0.3)
    plugged = PLANCK.replace(dark_energy=cosmology.CPL(-0.8, -0.3))
    for function in (cosmology.sigma8, lambda c: cosmology.comoving_distance(c, 1.0)):
        assert function(plugged) == approx(function(named), rel=1e-5)

    def sigma8(early):
        return cosmology.sigma8(PLANCK.replace(dark_energy=Step(early)))

    assert jax.grad(sigma8)(-0.7) == approx((sigma8(-0.69) - sigma8(-0.71)) / 0.02, rel=0.01)


def test_split_rescales_the_spectrum_as_the_authors_code_does():
    z = cocoa("split_ee2/z")
    for row, ratio in zip(cocoa("split_ee2/params"), cocoa("split_ee2/growth_ratio"), strict=True):
        c = PLANCK.replace(Omega_m=row[0], Omega_b=row[1], h=row[4], w0=row[5])
        split = c.replace(Omega_m_growth=row[6], w_growth=row[7])
        actual = cosmology.linear_power(split, 0.1, z) / cosmology.linear_power(c, 0.1, z)
        np.testing.assert_allclose(actual, ratio**2, rtol=1e-4)
        assert cosmology.comoving_distance(split, 1.0) == cosmology.comoving_distance(c, 1.0)


def test_calls_inside_an_ode_leak_no_tracer():
    import diffrax

    def distance(Omega_m):
        c = PLANCK.replace(Omega_m=Omega_m)
        term = diffrax.ODETerm(lambda z, *_: 2997.92458 / cosmology.hubble_ratio(c, z))
        return diffrax.diffeqsolve(term, diffrax.Heun(), 0.0, 1.0, 0.02, 0.0).ys[0]

    # A tracer kept from the first trace would fail the second. jax.checking_leaks() cannot be used:
    # diffrax raises under it by itself.
    expected = cosmology.comoving_distance(PLANCK.replace(Omega_m=0.3), 1.0)
    for call in (jax.jit(distance), distance):
        np.testing.assert_allclose(call(0.3), expected, rtol=1e-4)
