"""HMcode-2020 (Mead et al. 2021), with the choices that CAMB makes where the paper specifies none.

Its feedback is fitted to BAHAMAS for 7.6 <= log10(T_AGN / K) <= 8.0, k <= 20 h/Mpc and z <= 1.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxemu._core.frozen import cache_frozen
from jaxemu._core.numerics import Scalar, Values, as_float, matmul, namespace
from jaxemu._core.splines import SplineGrid
from jaxemu.cosmology import growth
from jaxemu.cosmology.constants import RHO_CRITICAL
from jaxemu.cosmology.dark_energy import CPL, matter_fraction
from jaxemu.cosmology.parameters import Cosmology
from jaxemu.cosmology.power import analytic_power
from jaxemu.cosmology.power.extrapolation import with_power_law_ends
from jaxemu.cosmology.power.linear import log_linear_power
from jaxemu.cosmology.power.nfw_profile import nfw_window
from jaxemu.cosmology.power.variance import (
    FINE_K,
    build_filter_matrix,
    build_window_matrix,
    compute_filtered_variance,
)

HEATING_RANGE = (7.0, 8.5)
"""Of log10(T_AGN / K)."""

_FORMATION_SHIFT = (
    7  # Nodes between a halo and the hundredth of its mass that defines its formation time.
)
_STEP = np.log(100) / 3 / _FORMATION_SHIFT
_LOG_R = SplineGrid(np.log(100) - 48 * _STEP, np.log(100), 49)
_HALO_K = SplineGrid(np.log(0.025), np.log(250), 22)
_MAX_RESOLVED_PHASE = 12.0  # The largest k times a halo's radius that the masses resolve.
_WIGGLE_K = SplineGrid(np.log(2e-3), np.log(8), 240)


class _Halos(NamedTuple):
    """Each with shape (z, 1) or (z, M)."""

    mass: Values
    weight: Values
    """Of a halo's squared window in the one-halo term."""
    nu: Array
    radius: Values
    concentration: Array
    """Before the constant factor."""

    def compute_one_halo(
        self, amplitude: Values, bloating: Values, fraction: Values, stars: Values
    ) -> Array:
        """ln of the undamped one-halo term on `_HALO_K`, with shape (z, k)."""
        concentration = amplitude * self.concentration
        scale = self.nu**bloating * self.radius / concentration
        window = nfw_window(
            np.exp(_HALO_K.nodes)[:, None, None] * scale, concentration, _MAX_RESOLVED_PHASE
        )
        window = jax.lax.optimization_barrier(window)  # Fused into the sum, it is not vectorised.
        return jnp.log(jnp.sum(self.weight * (fraction * window + stars) ** 2, axis=-1) + 1e-30).T


def compute_log_hmcode_boost(
    c: Cosmology, log_k: Values, z: Values, log10_T_agn: Scalar | None
) -> Array:
    """ln(P_nonlinear / P_linear) with shape (z, k), for an unsplit cosmology.

    `log10_T_agn` is log10(T_AGN / K), or None for gravity alone.
    """
    log_sigma = (
        jnp.log(
            compute_filtered_variance(c, z, True, build_window_matrix(tuple(np.exp(_LOG_R.nodes))))
        )
        / 2
    )
    splines = matmul(log_sigma, _LOG_R.prefilter.T)
    sigma8 = jnp.exp(_LOG_R.evaluate(splines, np.log([8.0])))
    cold, total = (log_linear_power(c, np.log([3.0]), z, cold) for cold in (True, False))
    f_nu = -jnp.expm1((total - cold) / 2)  # The fraction of matter that stays out of halos.
    halos, delta_c = _compute_halos(c, z, log_sigma, splines, f_nu)

    k, log_linear = jnp.exp(log_k), log_linear_power(c, log_k, z)
    damping = jax.nn.log_sigmoid(4 * (log_k - jnp.log(0.05618 * sigma8**-1.013))) - log_linear

    def divide_by_linear(table: Array) -> Array:
        inside = namespace(log_k).maximum(log_k, _HALO_K.start)
        return damping + with_power_law_ends(
            lambda x: _HALO_K.interpolate(table, x), inside, _HALO_K
        )

    one_halo = divide_by_linear(
        halos.compute_one_halo(as_float(5.196), 0.1281 * sigma8**-0.3644, 1 - f_nu, 0 * f_nu)
    )
    wiggle_damping = jnp.expm1(
        -(k**2) * compute_filtered_variance(c, z, False, _build_displacement_matrix())
    )
    two_halo_suppression = jnp.minimum(0.2696 * sigma8**0.9403, 0.99)
    two_halo_suppression *= jax.nn.sigmoid(2.85 * (log_k - jnp.log(0.05699 * sigma8**-1.089)))
    two_halo = jnp.log1p(wiggle_damping * _compute_wiggle_fraction(c, log_k)) + jnp.log1p(
        -two_halo_suppression
    )
    index = jnp.clip(_compute_effective_index(splines, log_sigma, delta_c), c.n_s - 4, c.n_s)
    alpha = jnp.clip(1.875 * 1.603**index, 0.5, 2)
    log_boost = jnp.logaddexp(alpha * one_halo, alpha * two_halo) / alpha
    if log10_T_agn is None:
        return log_boost

    theta, z, baryons, zero = log10_T_agn - 7.8, z[:, None], c.Omega_b / c.Omega_m, 0 * f_nu
    amplitude = (3.44 - 0.496 * theta) * 10 ** (z * (-0.0671 - 0.0371 * theta))
    stars = jnp.minimum((0.0201 - 0.003 * theta) * 10 ** (z * (0.409 + 0.0224 * theta)), baryons)
    log_break = np.log(10) * (13.87 + 1.81 * theta + z * (0.195 * theta - 0.108))
    gas = (baryons - stars) * jax.nn.sigmoid(2 * (jnp.log(halos.mass) - log_break))
    with_feedback = halos.compute_one_halo(amplitude, zero, 1 - baryons - f_nu + gas, stars)
    without = halos.compute_one_halo(as_float(4), zero, 1 - f_nu, zero)
    return (
        log_boost
        + jax.nn.softplus(divide_by_linear(with_feedback))
        - jax.nn.softplus(divide_by_linear(without))
    )


def _compute_halos(
    c: Cosmology, z: Values, log_sigma: Array, splines: Array, f_nu: Array
) -> tuple[_Halos, Array]:
    """The halos at each redshift, and the threshold of collapse."""
    time, a = growth.TIME.nodes, 1 / (1 + z[:, None])
    log_G = growth.log_growth_table(c.replace(m_nu=0.0))
    accumulated = time[0] ** 4 + matmul(growth.TIME.antiderivative, 4 * time**3 * jnp.exp(log_G))
    log_G_now, mean_G = growth.at_redshifts(jnp.stack([log_G, accumulated / time**4]), z[:, None])
    x, y = -jnp.expm1(log_G_now), 1 - mean_G
    log_Omega = jnp.log10(matter_fraction(c.Omega_m, c.equation_of_state, a))

    def fit(constant: float, linear: float, square: float, history: float) -> Array:
        return constant + linear * x + square * x**2 + history * y

    delta_c = 1 + fit(-0.0069, -0.0208, 0.0312, 0.0021) * log_Omega
    delta_c += fit(0.0001, -0.0647, -0.0417, 0.0646)
    delta_c *= 0.15 * (12 * np.pi) ** (2 / 3) * (1 - 0.041 * f_nu)
    virial = (
        1
        + fit(-0.79, -10.17, 2.51, 6.51) * log_Omega
        + fit(-1.89, 0.38, 18.8, -15.87) * log_Omega**2
    )
    virial *= 18 * np.pi**2 * (1 + 0.763 * f_nu)

    # Bullock's formation time, and Dolag's correction for dark energy.
    log_nu = jnp.log(delta_c) - log_sigma
    log_D = jnp.log(a) + log_G_now + jnp.minimum(log_nu[:, :-_FORMATION_SHIFT], 0)
    formation_a = jnp.exp(log_D - jnp.interp(log_D, log_G + 4 * np.log(time), log_G))
    rate = matter_fraction(c.Omega_m, CPL(-1.0, 0.0), time**4) ** 0.55
    log_growth_excess = log_G - matmul(growth.TIME.antiderivative, 4 * (rate - 1) / time)
    dolag = jnp.exp(
        growth.at_redshifts(log_growth_excess, np.array(10.0))
        - growth.at_redshifts(log_growth_excess, z[:, None])
    )

    R, nu = np.exp(_LOG_R.nodes[_FORMATION_SHIFT:]), jnp.exp(log_nu[:, _FORMATION_SHIFT:])
    steps = (splines[:, :-2] - splines[:, 2:])[:, _FORMATION_SHIFT:] / 2  # Of ln(nu), per node.
    sheth_tormen = 0.21616 * (1 + (0.707 * nu**2) ** -0.3) * jnp.exp(-0.707 * nu**2 / 2)
    volume = 4 * np.pi / 3 * R**3
    mass, weight = volume * RHO_CRITICAL * c.Omega_m, volume * sheth_tormen * nu * steps
    return _Halos(mass, weight, nu, R * virial ** (-1 / 3), dolag * a / formation_a), delta_c


def _compute_effective_index(splines: Array, log_sigma: Array, delta_c: Array) -> Array:
    """The slope of the spectrum where sigma = delta_c, or at the grid's end; shape (z, 1)."""
    log_R = _LOG_R.start + _LOG_R.step * ((log_sigma > jnp.log(delta_c)).sum(axis=1) - 0.5)
    for _ in range(3):
        log_R = jnp.clip(log_R, _LOG_R.start + _STEP, _LOG_R.stop - _STEP)
        value, slope = jax.jvp(
            lambda x: jnp.sum(splines * _LOG_R.basis(x), axis=1), (log_R,), (jnp.ones_like(log_R),)
        )
        log_R -= (value - jnp.log(delta_c[:, 0])) / slope
    return -3 - 2 * slope[:, None]


def _compute_wiggle_fraction(c: Cosmology, log_k: Values) -> Array:
    """The fraction of the linear spectrum that a Gaussian filter of width 0.25 in ln k removes."""

    def ratio(log_k: Values) -> Array:
        log_power = log_linear_power(c, log_k, np.zeros(1))[0]
        return jnp.exp(log_power - analytic_power.log_smooth_power(c, log_k))

    clipped = namespace(log_k).clip(log_k, np.log(0.006), np.log(3))
    filters = namespace(clipped).exp(-(((clipped[:, None] - _WIGGLE_K.nodes) / 0.25) ** 2) / 2)
    smooth = matmul(filters / filters.sum(axis=1, keepdims=True), ratio(_WIGGLE_K.nodes))
    return (1 - smooth / ratio(clipped)) * jax.nn.sigmoid(6 * (np.log(2.4) - log_k))


@cache_frozen()
def _build_displacement_matrix() -> np.ndarray:
    return build_filter_matrix(FINE_K[:, None] ** -2 / 3)
