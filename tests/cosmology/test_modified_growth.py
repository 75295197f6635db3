from typing import NamedTuple

import jax
import numpy as np
import pytest

from jaxemu import OutOfRangeError, cosmology
from jaxemu._core.ranges import enforce
from jaxemu.cosmology import named
from jaxemu.cosmology.growth import growth_limits
from tests.cosmologies import FIDUCIAL, PLANCK
from tests.modifiers import K, LinearW, Tilt, Z
from tests.numbers import approx

MODIFIED = PLANCK.replace(growth=cosmology.DarkEnergyMu(0.4))


@pytest.mark.parametrize("mu0", [-0.6, 0.8])
def test_growth_and_linear_power_match_ccl(mu0):
    ccl = pytest.importorskip("pyccl")
    from pyccl.modified_gravity import MuSigmaMG

    c, z = PLANCK.replace(m_nu=0.0, w0=-0.9), np.array([0.0, 0.5, 2.0])
    reference, standard = (
        ccl.Cosmology(
            Omega_c=c.Omega_cdm,
            Omega_b=c.Omega_b,
            h=c.h,
            n_s=c.n_s,
            w0=c.w0,
            sigma8=0.8,
            mg_parametrization=MuSigmaMG(mu_0=value),
        )
        for value in (mu0, 0.0)
    )
    modified, a = c.replace(growth=cosmology.DarkEnergyMu(mu0)), 1 / (1 + z)
    assert cosmology.growth_rate(modified, z) == approx(reference.growth_rate(a), rel=1e-3)
    ratio = cosmology.linear_power(modified, 0.1, z) / cosmology.linear_power(c, 0.1, z)
    expected = (reference.growth_factor_unnorm(a) / standard.growth_factor_unnorm(a)) ** 2
    assert ratio == approx(expected, rel=5e-4)


@pytest.mark.parametrize("model", ["halofit", "ee2"])
def test_nonlinear_power_is_that_of_general_relativity_with_the_same_amplitude(model):
    k, z = np.array([3.0, 0.3, 1e-5]), 0.3
    standard = MODIFIED.replace(growth=cosmology.DarkEnergyMu(0.0))

    def compute_power(c):
        return cosmology.nonlinear_power(c, k, z, model=model)

    actual = compute_power(MODIFIED)
    linear_ratio = actual[-1] / compute_power(standard)[-1]
    assert linear_ratio > 1.03
    equivalent = standard.replace(ln10As=PLANCK.ln10As + float(np.log(linear_ratio)))
    assert actual == approx(compute_power(equivalent), rel=1e-4)


class ConstantMu(NamedTuple):
    value: float

    def mu(self, c, a):
        return self.value


def test_gravity_must_be_standard_at_early_times():
    with pytest.raises(OutOfRangeError, match=r"mu at z = 1000 = 1\.2"):
        enforce(growth_limits(PLANCK.replace(growth=ConstantMu(1.2)), 1.0))


def test_a_dark_energy_with_inconsistent_methods_is_refused():
    class WrongSign(LinearW):
        def log_density(self, a):
            return -super().log_density(a)

    with pytest.raises(OutOfRangeError, match=r"WrongSign\.log_density"):
        enforce(PLANCK.replace(dark_energy=WrongSign(0.1)).limits())


GEOMETRY = {name: x for name, x in FIDUCIAL.items() if name != "ln10As"}


def test_s8_is_that_of_the_modified_cosmology():
    def compute_s8(S8):
        return cosmology.S8(named.cosmology_of(GEOMETRY | {"tilt": 0.05, "S8": S8}, Tilt()))

    assert jax.jit(compute_s8)(0.75) == approx(0.75, rel=1e-5)


def test_sigma8_is_refused_if_the_modified_spectrum_ignores_the_amplitude():
    table = cosmology.TabulatedPower.from_arrays(K, Z, cosmology.linear_power(PLANCK, K, Z))

    class FixedTable(cosmology.CosmologyModifier):
        def apply(self, c, params):
            return c.replace(power=table)

    def compute_sigma8(sigma8):
        return cosmology.sigma8(named.cosmology_of(GEOMETRY | {"sigma8": sigma8}, FixedTable()))

    with pytest.raises(ValueError, match="not proportional to A_s"):
        compute_sigma8(0.7)
    assert np.isnan(jax.jit(compute_sigma8)(0.7))
