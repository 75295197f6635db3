"""The growth factor in the intrinsic alignments for w != -1, where it depends on scale."""

from dataclasses import replace

import jax
import numpy as np
import pytest

from jaxemu import cosmology
from tests.cosmologies import PLANCK, ccl_twin
from tests.lensing.small import MODEL, SURVEY, Z

SHEAR = replace(MODEL, probes=["xi_plus"], nonlinear="linear", limber=True)
ELL = np.array([100.0, 1000.0])


@pytest.mark.parametrize("w0", [-0.7, -1.3])
def test_nla_terms_match_ccl(w0):
    ccl = pytest.importorskip("pyccl")
    c = PLANCK.replace(w0=w0, m_nu=0.0)
    twin = ccl_twin(c)  # CCL solves its own growth ODE.

    def compute_expected(amplitude):
        first, last = (
            ccl.WeakLensingTracer(twin, dndz=(Z, n), ia_bias=(Z, np.full_like(Z, amplitude)))
            for n in SURVEY.sources.n[::2]
        )
        power = twin.get_linear_power()
        return [twin.angular_cl(x, last, ELL, p_of_k_a=power) for x in (first, last)]

    def compute_actual(amplitude):
        return SHEAR.spectra(c.as_dict() | {"A_IA": amplitude}, ELL)["shear"][::2, 2]

    def separate_terms(compute_spectra):
        """GI of the first and last bins, which scales as 1 / D, and II of the last, as 1 / D^2."""
        negative, zero, positive = (np.array(compute_spectra(x)) for x in (-5.0, 0.0, 5.0))
        return [(positive - negative)[0], (positive + negative - 2 * zero)[1]]

    np.testing.assert_allclose(
        separate_terms(compute_actual), separate_terms(compute_expected), rtol=3e-3
    )


def test_only_the_cosmolike_convention_uses_the_horizon_scale():
    c, z = PLANCK.replace(w0=-0.7, w_growth=-1.2, Omega_m_growth=0.27), SHEAR.grids.power_z
    textbook, cosmolike = (
        np.exp(
            jax.jit(lambda c, model=model: model._projection.tabulate_cosmology(c, {}).log_growth)(
                c
            )
        )
        for model in (SHEAR, replace(SHEAR, convention="cosmolike"))
    )
    np.testing.assert_allclose(textbook, cosmology.growth_factor(c, z), rtol=3e-3)
    power = cosmology.linear_power(c, 5e-4 / c.h, z)
    np.testing.assert_allclose(cosmolike, np.sqrt(power / power[0]), rtol=1e-4)
    assert cosmolike[-1] / textbook[-1] < 0.98
