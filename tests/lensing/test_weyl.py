import jax
import numpy as np
import pytest
from scipy.integrate import solve_ivp

from jaxemu import OutOfRangeError, lensing
from jaxemu.lensing.weyl import LOG_A, integrate_perturbations
from tests.cosmologies import PLANCK
from tests.numbers import approx


@pytest.mark.parametrize("w0", [-1.0, -0.8])
def test_weyl_potential_without_stress_matches_camb(w0):
    camb = pytest.importorskip("camb")
    c, k = PLANCK.replace(w0=w0, m_nu=0.0), np.array([2e-4, 1e-3, 0.05])
    params = camb.set_params(
        H0=100 * c.h,
        ombh2=c.Omega_b * c.h**2,
        omch2=c.Omega_cdm * c.h**2,
        mnu=0.0,
        w=w0,
        dark_energy_model="ppf",
    )
    paths = [
        integrate_perturbations(c, x, 0.0, 0.01, 0.4) for x in k
    ]  # CAMB's PPF has c_Gamma = 0.4.
    is_late = -np.log(4) < LOG_A  # The integration omits radiation.
    z = np.abs(np.expm1(-LOG_A[is_late]))
    expected = camb.get_background(params).get_redshift_evolution(k * c.h, z, ["Weyl"])[..., 0]
    actual = np.array([path.weyl[is_late] for path in paths])
    np.testing.assert_allclose(actual / actual[:, :1], expected / expected[:, :1], rtol=1e-3)


def test_curvature_is_conserved_outside_the_horizon():
    path = integrate_perturbations(PLANCK, 1e-6, -0.8, 0.01, 1.0)
    assert path.curvature == approx(np.full(len(LOG_A), 5 / 3), rel=1e-4)
    assert np.ptp(path.weyl) > 0.05


def test_well_inside_the_horizon_gravity_is_stronger_by_one_minus_g():
    def compute_growth(g0):
        def compute_derivatives(log_a, y):
            Omega = 1 / (1 + (1 / PLANCK.Omega_m - 1) * np.exp(3 * log_a))
            force = 1.5 * Omega * (1 - g0 * np.exp(1.5 * log_a))
            return y[1], force * y[0] - (2 - 1.5 * Omega) * y[1]

        return solve_ivp(compute_derivatives, (-6, 0), [1, 1], rtol=1e-8).y[0, -1]

    stressed, smooth = (
        integrate_perturbations(PLANCK, 0.03, g0, 1e-4, 1.0).weyl[-1] for g0 in (-0.7, 0.0)
    )
    assert stressed / smooth == approx(compute_growth(-0.7) / compute_growth(0), rel=2e-3)


def test_the_papers_extreme_case_is_finite_and_fades_on_small_scales():
    table = lensing.anisotropic_stress(PLANCK, -1.0)
    assert table.ratio[-1, table.k < 0.01].min() > 1.3
    assert np.abs(table.ratio[:, table.k > 1] - 1).max() < 1e-3
    with pytest.raises(OutOfRangeError, match="g0"):
        lensing.anisotropic_stress(PLANCK, -1.1)


def test_the_stress_is_differentiable_and_nan_out_of_range():
    def compute_mean_ratio(g0):
        return lensing.anisotropic_stress(PLANCK, g0).ratio.mean()

    differentiate = jax.jit(jax.grad(compute_mean_ratio))
    expected = (compute_mean_ratio(-0.49) - compute_mean_ratio(-0.51)) / 0.02
    assert differentiate(-0.5) == approx(expected, rel=1e-3)
    assert np.isnan(differentiate(2.0))
