"""Halo mass to rms fluctuation and peak height, for the CDM + baryon field."""

from typing import NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxemu._core.numerics import Values, as_float, matmul, namespace
from jaxemu._core.ranges import Limit, jit_with_range_checks
from jaxemu._core.splines import SplineGrid
from jaxemu.cosmology.constants import RHO_CRITICAL
from jaxemu.cosmology.parameters import Cosmology
from jaxemu.cosmology.power.linear import power_limits
from jaxemu.cosmology.power.variance import LOG_R_GRID, log_sigma_table

DELTA_C = 1.686
MASS_RANGE = (1e6, 1e17)

_LOG_MASSES = 3 * LOG_R_GRID.nodes[:52] + np.log(4 * np.pi / 3 * RHO_CRITICAL)
MASS_GRID = SplineGrid(_LOG_MASSES[0], _LOG_MASSES[-1], len(_LOG_MASSES))
"""Nodes in ln(M) over `MASS_RANGE`: what the first radii hold at the critical density."""


class Peaks(NamedTuple):
    """Tables of shape (z, M)."""

    log_sigma: Array
    slope: Array
    """-dln(sigma) / dln(M)."""
    sigma8: Array
    """Of CDM + baryons today; it comes with the tables almost for free."""
    log_M: Values
    """The masses of the columns."""

    @classmethod
    def from_sigma_table(cls, table: Array, sigma8: Array, log_M: Values) -> Self:
        """Interpolate the result of `sigma_table` to 1-D `log_M`."""
        log_sigma, derivative = MASS_GRID.with_slope(table, log_M)
        return cls(log_sigma, -derivative, sigma8, log_M)

    @property
    def height(self) -> Array:
        """nu = delta_c / sigma."""
        return DELTA_C * jnp.exp(-self.log_sigma)


def peaks(c: Cosmology, log_M: Values, z: Values) -> Peaks:
    """sigma and its slope for 1-D `log_M` (natural log) and `z`, unchecked."""
    return Peaks.from_sigma_table(*sigma_table(c, z), log_M)


def sigma_table(c: Cosmology, z: Values) -> tuple[Array, Array]:
    """ln(sigma) with shape (z, nodes of `MASS_GRID`), and sigma8 of CDM + baryons today."""
    # Moving the table from radii to fixed masses leaves the interpolation to other masses free of
    # cosmology, so that a batch shares it and gradients skip it.
    by_radius = log_sigma_table(c, namespace(z).append(z, 0.0), cold=True)
    splines = matmul(by_radius[:-1], LOG_R_GRID.prefilter.T)
    table = LOG_R_GRID.shift(splines, -jnp.log(c.Omega_cb) / 3, MASS_GRID.size)
    return table, jnp.exp(LOG_R_GRID.interpolate(by_radius[-1], np.array(np.log(8))))


def peak_limits(c: Cosmology, M: Values | float, z: Values | float) -> list[Limit]:
    """What sigma(M) requires."""
    return [
        *power_limits(c, z),
        Limit("Omega_cb", c.Omega_cb, 0.01, 1, "of sigma(M)."),
        Limit("M", M, *MASS_RANGE, "of sigma(M), in Msun/h."),
    ]


@jit_with_range_checks(peak_limits)
def sigma_M(c: Cosmology, M: ArrayLike, z: ArrayLike) -> Array:
    """Compute the linear rms fluctuation of CDM + baryons in spheres of mass `M`.

    Args:
        c: Cosmology with scalar parameters. Use `jax.vmap` for a batch.
        M: Masses in Msun/h, in [1e6, 1e17].
        z: Redshifts.

    Returns:
        The dimensionless sigma(M, z), with shape `z.shape + M.shape`.

    Raises:
        OutOfRangeError: A concrete input is out of range. Traced inputs give NaN.
    """
    M, z = as_float(M), as_float(z)
    return jnp.exp(peaks(c, jnp.log(M).ravel(), z.ravel()).log_sigma).reshape(z.shape + M.shape)


def peak_height(c: Cosmology, M: ArrayLike, z: ArrayLike) -> Array:
    """Compute the peak height nu = 1.686 / `sigma_M`.

    Args:
        c: Cosmology with scalar parameters. Use `jax.vmap` for a batch.
        M: Masses in Msun/h, in [1e6, 1e17].
        z: Redshifts.

    Returns:
        The dimensionless nu, with shape `z.shape + M.shape`.

    Raises:
        OutOfRangeError: A concrete input is out of range. Traced inputs give NaN.
    """
    return DELTA_C / sigma_M(c, M, z)
