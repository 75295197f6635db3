"""The rms of the linear density field in top-hat spheres."""

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxemu._core.frozen import cache_frozen
from jaxemu._core.numerics import Scalar, Values, as_float, matmul
from jaxemu._core.ranges import Limit, jit_with_range_checks
from jaxemu._core.splines import SplineGrid
from jaxemu._core.static import create_array_view
from jaxemu.cosmology.parameters import Cosmology
from jaxemu.cosmology.power.linear import Field, is_cold, log_linear_power, power_limits

R_RANGE = (0.009, 250.0)
LOG_R_GRID = SplineGrid(np.log(R_RANGE[0]), np.log(R_RANGE[1]), 62)

_FINE_LOG_K = np.arange(np.log(1e-4), np.log(2e4), 0.004)
FINE_K = np.exp(_FINE_LOG_K)
_K_NODES = 124


def log_sigma_table(c: Cosmology, z: Values, cold: bool) -> Array:
    """ln(sigma) with shape (z, nodes of `LOG_R_GRID`), unchecked."""
    return _compute_log_sigma(c, z, cold, build_window_matrix(tuple(np.exp(LOG_R_GRID.nodes))))


def sigma8_today(c: Cosmology, cold: bool = False) -> Array:
    """sigma at 8 Mpc/h and z = 0, unchecked."""
    return jnp.exp(_compute_log_sigma(c, np.zeros(1), cold, build_window_matrix((8.0,)))[0, 0])


def _get_radius_limits(c: Cosmology, R: Scalar | Values, z: Scalar | Values) -> list[Limit]:
    return [*power_limits(c, z), Limit("R", R, *R_RANGE, "of sigma(R), in Mpc/h.")]


@jit_with_range_checks(_get_radius_limits)
def sigma_R(c: Cosmology, R: ArrayLike, z: ArrayLike = 0.0, *, field: Field = "total") -> Array:
    """Compute the rms of the linear density contrast in top-hat spheres.

    Args:
        c: Cosmology with scalar parameters. Use `jax.vmap` for a batch.
        R: Radii in [0.009, 250] Mpc/h.
        z: Redshifts in [0, 10], or within a tabulated spectrum.
        field: "total" for all matter, or "cb" for CDM + baryons.

    Returns:
        sigma(R, z), with shape `z.shape + R.shape`.

    Raises:
        OutOfRangeError: A concrete input is out of range. Traced inputs give NaN.
    """
    R, z = as_float(R), as_float(z)
    log_sigma = LOG_R_GRID.interpolate(log_sigma_table(c, z.ravel(), is_cold(field)), jnp.log(R))
    return jnp.exp(log_sigma).reshape(z.shape + R.shape)


@jit_with_range_checks(lambda c: power_limits(c, 0.0))
def sigma8(c: Cosmology, *, field: Field = "total") -> Array:
    """Compute the linear rms in spheres of 8 Mpc/h today.

    Args:
        c: Cosmology with scalar parameters. Use `jax.vmap` for a batch.
        field: "total" for all matter, or "cb" for CDM + baryons.

    Returns:
        A scalar, which follows a growth-geometry split and modified growth.

    Raises:
        OutOfRangeError: A concrete input is out of range. Traced inputs give NaN.
    """
    return sigma8_today(c, is_cold(field))


def S8(c: Cosmology) -> Array:
    """Compute sigma8 sqrt(Omega_m / 0.3).

    Args:
        c: Cosmology with scalar parameters. Use `jax.vmap` for a batch.

    Returns:
        A scalar, with the `Omega_m` of the geometry.

    Raises:
        OutOfRangeError: A concrete input is out of range. Traced inputs give NaN.
    """
    return sigma8(c) * jnp.sqrt(c.Omega_m / 0.3)


def compute_filtered_variance(c: Cosmology, z: Values, cold: bool, matrix: np.ndarray) -> Array:
    """The linear variance for a `build_filter_matrix`, with shape (z, filters). Unchecked."""
    log_k = create_array_view(_build_wavenumber_nodes()[0])
    return matmul(
        jnp.exp(log_linear_power(c, log_k, z, cold) - _compute_log_template(log_k)), matrix
    )


def build_filter_matrix(filters: np.ndarray) -> np.ndarray:
    """Fold squared windows of shape (`FINE_K`, filters) and the spectrum's spline into weights."""
    measure = np.exp(3 * _FINE_LOG_K + _compute_log_template(_FINE_LOG_K)) * np.gradient(
        _FINE_LOG_K
    )
    return _build_wavenumber_nodes()[1].T @ (measure[:, None] * filters) / (2 * np.pi**2)


def _compute_log_sigma(c: Cosmology, z: Values, cold: bool, windows: np.ndarray) -> Array:
    return jnp.log(compute_filtered_variance(c, z, cold, windows)) / 2


def _compute_log_template(log_k: np.ndarray) -> np.ndarray:
    """A rough spectrum. P over it is flat enough to interpolate between few nodes."""
    return np.log(4e6) + log_k - 1.85 * np.log1p((np.exp(log_k) / 0.03) ** 2)


@cache_frozen()
def _build_wavenumber_nodes() -> tuple[np.ndarray, np.ndarray]:
    """Nodes in ln k, dense in the baryon wiggles, and the spline from them to `_FINE_LOG_K`."""
    warped = _FINE_LOG_K + 12 * np.tanh((_FINE_LOG_K - np.log(0.15)) / 1.6)
    grid = SplineGrid(warped[0], warped[-1], _K_NODES)
    return np.interp(grid.nodes, warped, _FINE_LOG_K), grid.matrix(warped)


@cache_frozen()
def build_window_matrix(radii: tuple[float, ...]) -> np.ndarray:
    """Matrix (k, R) that integrates the interpolated spectrum over each sphere's window."""
    x = FINE_K[:, None] * np.array(radii)
    window = np.where(x < 0.01, 1 - x**2 / 10, 3 * (np.sin(x) - x * np.cos(x)) / x**3) ** 2
    # Before the fine grid would alias the window's ringing, pass over to its mean.
    resolved = np.exp(-((x / 150) ** 8))
    return build_filter_matrix(resolved * window + (1 - resolved) * 4.5 * (1 + x**2) / x**6)
