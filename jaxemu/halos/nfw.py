"""NFW halos of mass M200m, truncated at R200m."""

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxemu._core.numerics import Scalar, Values, as_float
from jaxemu._core.ranges import Limit, jit_with_range_checks
from jaxemu.cosmology.constants import RHO_CRITICAL
from jaxemu.cosmology.parameters import Cosmology
from jaxemu.cosmology.power.linear import spectrum_limits
from jaxemu.cosmology.power.nfw_profile import nfw_window
from jaxemu.halos.peaks import DELTA_C, peak_limits, peaks


@jit_with_range_checks(peak_limits)
def concentration(c: Cosmology, M: ArrayLike, z: ArrayLike) -> Array:
    """Compute c200m = 9 nu^-0.29 D^1.15 of Bhattacharya et al. (2013).

    It is fitted to 2e12 < M < 2e15 Msun/h and z <= 2, and its scatter between halos is left out.

    Args:
        c: Cosmology with scalar parameters.
        M: M200m in Msun/h.
        z: Redshifts.

    Returns:
        The concentration, with shape `z.shape + M.shape`.

    Raises:
        OutOfRangeError: A concrete input is out of range. Traced inputs give NaN.
    """
    M, z = as_float(M), as_float(z)
    log_sigma = peaks(c, jnp.log(M).ravel(), jnp.append(z, 0.0)).log_sigma
    return jnp.exp(log_concentration_at(log_sigma[:-1], log_sigma[-1])).reshape(z.shape + M.shape)


def log_concentration_at(log_sigma: Array, log_sigma_today: Array) -> Array:
    """Compute ln of `concentration` from the halos' ln(sigma), at their redshift and at z = 0."""
    return np.log(9) + 1.15 * (log_sigma - log_sigma_today) - 0.29 * (np.log(DELTA_C) - log_sigma)


def compute_nfw_transform(k: Array, M: Array, concentrations: Array, Omega_cb: Scalar) -> Array:
    """Compute u(k | M) with shape `concentrations.shape + k.shape`, for valid inputs."""
    axes = tuple(range(-k.ndim, 0))
    concentrations = jnp.expand_dims(concentrations, axes)
    radius = jnp.expand_dims(jnp.cbrt(3 * M / (800 * np.pi * RHO_CRITICAL * Omega_cb)), axes)
    return nfw_window(k * radius / concentrations, concentrations)


def _get_limits(
    c: Cosmology, k: Values | float, M: Values | float, z: Values | float
) -> list[Limit]:
    return spectrum_limits(c, k, z) + peak_limits(c, M, z)


@jit_with_range_checks(_get_limits)
def nfw_transform(c: Cosmology, k: ArrayLike, M: ArrayLike, z: ArrayLike) -> Array:
    """Compute the Fourier transform u(k | M) of the density profile, which is 1 at k = 0.

    Args:
        c: Cosmology with scalar parameters.
        k: Wavenumbers in h/Mpc.
        M: M200m in Msun/h.
        z: Redshifts.

    Returns:
        u, with shape `z.shape + M.shape + k.shape`.

    Raises:
        OutOfRangeError: A concrete input is out of range. Traced inputs give NaN.
    """
    return compute_nfw_transform(as_float(k), as_float(M), concentration(c, M, z), c.Omega_cb)
