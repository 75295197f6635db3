"""Masses within 200 or 500 times the critical density, from M200m and the NFW profile."""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxemu._core.names import require_known
from jaxemu._core.numerics import Values, as_float, matmul
from jaxemu._core.ranges import Limit, jit_with_range_checks
from jaxemu._core.splines import SplineGrid
from jaxemu.cosmology.parameters import Cosmology
from jaxemu.halos.nfw import log_concentration_at
from jaxemu.halos.overdensity import MassDefinition
from jaxemu.halos.peaks import MASS_GRID, MASS_RANGE, peak_limits, sigma_table

MAX_MASS, MAX_Z = 1e16, 3.0

_GRID = SplineGrid(np.log(MASS_RANGE[0]), np.log(MAX_MASS), 48)  # In ln(M).
_MAX_LOG_RATIO = np.log(MASS_RANGE[1] / MAX_MASS)


def _get_limits(c: Cosmology, M: Values | float, z: Values | float) -> list[Limit]:
    context = "of the conversion between mass definitions."
    own = [Limit("M", M, MASS_RANGE[0], MAX_MASS, context), Limit("z", z, 0, MAX_Z, context)]
    return own + peak_limits(c, M, z)


class _HaloProfiles(NamedTuple):
    """The profiles of the halos at some redshifts. Masses have shape (z, M)."""

    splines: Array
    """Of ln(sigma) on `MASS_GRID`, at each redshift and today: shape (z, 2, coefficients)."""
    c: Cosmology
    z: Array
    """Shape (z, 1)."""

    @classmethod
    def from_cosmology(cls, c: Cosmology, z: Array) -> Self:
        table = sigma_table(c, jnp.append(z, 0.0))[0]
        splines = matmul(table, MASS_GRID.prefilter.T)
        pairs = jnp.stack(jnp.broadcast_arrays(splines[:-1], splines[-1]), axis=1)
        return cls(pairs, c, z[:, None])

    def log_sigmas(self, log_M200m: Values) -> Array:
        """At the halos' redshift and today, on a first axis."""
        return jax.vmap(MASS_GRID.gather, out_axes=1)(self.splines, log_M200m)

    def log_ratio(self, log_M200m: Values, definition: str) -> Array:
        """ln(M200m / M) of the halos with these M200m."""
        contrast = (
            MassDefinition.from_name(definition).compute_mean_overdensity(self.c, self.z) / 200
        )
        return _log_nfw_ratio(log_concentration_at(*self.log_sigmas(log_M200m)), jnp.log(contrast))

    def log_ratio_on_grid(self, definition: str) -> Array:
        """The same where M is a node of `_GRID`. It hardly changes with mass, so iterate on it."""
        ratio = jnp.zeros((len(self.splines), _GRID.size))
        for _ in range(4):
            # Only halos too rare for float32 to count can pass the end of the table of sigma(M).
            ratio = jnp.minimum(self.log_ratio(_GRID.nodes + ratio, definition), _MAX_LOG_RATIO)
        return ratio


def _log_nfw_ratio(log_c: Array, log_contrast: Array) -> Array:
    """ln of a halo's mass over that of its part which is denser by this contrast."""

    def log_mass(log_x: Array) -> Array:
        return jnp.log(jnp.log1p(jnp.exp(log_x)) - jax.nn.sigmoid(log_x))

    log_x, target = log_c - log_contrast / 2, log_contrast + log_mass(log_c) - 3 * log_c
    for _ in range(3):  # Newton's method, on a mean density that is nearly a power law.
        value, slope = jax.jvp(log_mass, (log_x,), (jnp.ones_like(log_x),))
        log_x -= (value - 3 * log_x - target) / (slope - 3)
    return log_mass(log_c) - log_mass(log_x)


@jit_with_range_checks(_get_limits)
def convert_mass(c: Cosmology, M: ArrayLike, z: ArrayLike, *, given: str, wanted: str) -> Array:
    """Convert halo masses between spherical-overdensity definitions.

    Every halo has the NFW profile with the mean `concentration`. That suits single halos. For
    abundances, give `mass_function` the `mass_definition` instead.

    Args:
        c: Cosmology with scalar parameters.
        M: Masses in Msun/h, in [1e6, 1e16].
        z: Redshifts in [0, 3].
        given: The definition of `M`: "200m", "200c" or "500c".
        wanted: The definition of the result, from the same three.

    Returns:
        Masses in Msun/h, with shape `z.shape + M.shape`.

    Raises:
        OutOfRangeError: A concrete input is out of range. Traced inputs give NaN.
        ValueError: A definition is unknown.
    """
    require_known([given, wanted], ["200m", "200c", "500c"], "mass definition")
    M, z = as_float(M), as_float(z)

    profiles = _HaloProfiles.from_cosmology(c, z.ravel())
    log_M = jnp.tile(jnp.log(M).ravel(), (z.size, 1))
    if given != "200m":
        log_M += _GRID.interpolate(profiles.log_ratio_on_grid(given), jnp.log(M).ravel())
    if wanted != "200m":
        log_M -= profiles.log_ratio(log_M, wanted)
    return jnp.exp(log_M).reshape(z.shape + M.shape)
