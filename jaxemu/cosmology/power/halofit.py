"""Halofit of Takahashi et al. (2012), with the neutrino terms of Bird et al. (2012).

It is fitted to 5% at k <= 1 and 10% at k <= 30 h/Mpc. The neutrino coefficients are the revised
ones that CAMB and CLASS use, and a varying w enters by its value at each redshift.
"""

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxemu._core.frozen import cache_frozen
from jaxemu._core.numerics import Values, matmul
from jaxemu._core.splines import SplineGrid
from jaxemu.cosmology.dark_energy import matter_fraction
from jaxemu.cosmology.parameters import Cosmology
from jaxemu.cosmology.power.linear import log_linear_power
from jaxemu.cosmology.power.variance import FINE_K, build_filter_matrix, compute_filtered_variance

# Where even the smallest sphere is linear, the nonlinear scale stays at this grid's end.
_LOG_R = SplineGrid(np.log(5e-4), np.log(150), 42)


def compute_log_halofit_boost(c: Cosmology, log_k: Values, z: Values) -> Array:
    """ln(P_nonlinear / P_linear) of all matter with shape (z, k), for an unsplit cosmology."""
    log_R, n, C = (x[:, None] for x in _find_nonlinear_scale(c, z))
    a = 1 / (1 + z[:, None])
    Omega_m, f_nu = matter_fraction(c.Omega_m, c.equation_of_state, a), c.Omega_nu / c.Omega_m
    dark = (1 - Omega_m) * (1 + c.equation_of_state.w(a))

    def evaluate_polynomial(*coefficients: float) -> Array:
        return jnp.polyval(np.array(coefficients[::-1]), n)

    log_a = np.log(10) * (
        evaluate_polynomial(1.5222, 2.8553, 2.3706, 0.9903, 0.2250) - 0.6038 * C + 0.1749 * dark
    )
    log_b = np.log(10) * (evaluate_polynomial(-0.5642, 0.5864, 0.5716) - 1.5474 * C + 0.2279 * dark)
    log_c = np.log(10) * (evaluate_polynomial(0.3698, 2.0404, 0.8161) + 0.5869 * C)
    log_nu = np.log(10) * evaluate_polynomial(5.2105, 3.6902)
    gamma = evaluate_polynomial(0.1971, -0.0843) + 0.8460 * C
    alpha = jnp.abs(evaluate_polynomial(6.0835, 1.3373, -0.1959) - 5.5274 * C)
    beta = evaluate_polynomial(2.0379, -0.7354, 0.3157, 1.2490, 0.3980) - 0.1682 * C
    beta += f_nu * evaluate_polynomial(1.081, 0, 0.395)
    f1, f2, f3 = (Omega_m**power for power in (-0.0307, -0.0585, 0.0743))

    log_linear = log_linear_power(c, log_k, z) + 3 * log_k - np.log(2 * np.pi**2)
    k, log_y = jnp.exp(log_k), log_k + log_R
    y = jnp.exp(log_y)
    enhanced = jnp.exp(log_linear) * (1 + f_nu * 47.48 / (k**-2 + 1.5))
    two_halo = jnp.exp(beta * jnp.log(1 + enhanced) - y / 4 - y**2 / 8) / (1 + alpha * enhanced)
    # Numerator and denominator are divided by max(1, y^3), which keeps both within float32.
    damping = 3 * jnp.maximum(log_y, 0)
    numerator = jnp.exp(log_a + 3 * f1 * log_y - log_linear - damping)
    denominator = (
        jnp.exp(-damping)
        + jnp.exp(log_b + f2 * log_y - damping)
        + jnp.exp((3 - gamma) * (log_c + jnp.log(f3) + log_y) - damping)
    )
    one_halo = numerator / denominator * (y**2 / (y**2 + jnp.exp(log_nu))) * (1 + 0.977 * f_nu)
    return jnp.log(two_halo + one_halo)


def _find_nonlinear_scale(c: Cosmology, z: Values) -> tuple[Array, Array, Array]:
    """ln(R) where the Gaussian-filtered variance is 1, and the slope n and curvature C there."""
    variance, first, second = jnp.split(
        compute_filtered_variance(c, z, False, _build_moment_matrix()), 3, axis=1
    )
    slope = first / variance
    tables = jnp.stack([jnp.log(variance), slope, slope**2 + second / variance])
    splines = matmul(tables, _LOG_R.prefilter.T)
    # Newton's method from the middle of the right cell. Its steps carry the root's derivatives.
    log_R = _LOG_R.start + _LOG_R.step * ((variance > 1).sum(axis=1) - 0.5)
    for _ in range(3):
        log_R = jnp.clip(log_R, _LOG_R.start, _LOG_R.stop)
        log_variance, slope, curvature = jnp.sum(splines * _LOG_R.basis(log_R), axis=-1)
        root, log_R = log_R, log_R + log_variance / slope
    return root, slope - 3, curvature


@cache_frozen()
def _build_moment_matrix() -> np.ndarray:
    y2 = (FINE_K[:, None] * np.exp(_LOG_R.nodes)) ** 2
    gaussian = np.exp(-np.minimum(y2, 60))
    return build_filter_matrix(
        np.hstack([gaussian, 2 * y2 * gaussian, 4 * y2 * (1 - y2) * gaussian]) * np.tile(y2 < 60, 3)
    )
