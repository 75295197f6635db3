"""Linear halo bias of Tinker et al. (2010), Eq. 6 and Table 2."""

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxemu._core.numerics import Values, as_float, namespace
from jaxemu._core.ranges import Limit, jit_with_range_checks
from jaxemu.cosmology.parameters import Cosmology
from jaxemu.halos.overdensity import MassDefinition
from jaxemu.halos.peaks import DELTA_C, peak_limits, peaks


def tinker10_bias(c: Cosmology, nu: Array, z: Values, mass_definition: str) -> Array:
    """Bias at the peak heights `nu` (z, M) of masses with this definition, for 1-D `z`."""
    overdensity = MassDefinition.from_name(mass_definition).compute_mean_overdensity(c, z[:, None])
    xp = namespace(overdensity)
    y = xp.log10(overdensity)
    cutoff = xp.exp(-((4 / y) ** 4))
    A, a, C = 1 + 0.24 * y * cutoff, 0.44 * y - 0.88, 0.019 + 0.107 * y + 0.19 * cutoff
    return 1 - A / (1 + (DELTA_C / nu) ** a) + 0.183 * nu**1.5 + C * nu**2.4


def _get_limits(
    c: Cosmology, M: Values | float, z: Values | float, mass_definition: str = "200m"
) -> list[Limit]:
    return peak_limits(c, M, z) + MassDefinition.from_name(mass_definition).get_limits(c, z)


@jit_with_range_checks(_get_limits)
def halo_bias(c: Cosmology, M: ArrayLike, z: ArrayLike, *, mass_definition: str = "200m") -> Array:
    """Compute the linear bias of halos against CDM + baryons, from Tinker et al. (2010).

    Args:
        c: Cosmology with scalar parameters.
        M: Masses in Msun/h.
        z: Redshifts.
        mass_definition: The definition of `M`, as in `mass_function`.

    Returns:
        The bias, with shape `z.shape + M.shape`.

    Raises:
        OutOfRangeError: A concrete input is out of range. Traced inputs give NaN.
    """
    M, z = as_float(M), as_float(z)
    nu = peaks(c, jnp.log(M).ravel(), z.ravel()).height
    return tinker10_bias(c, nu, z.ravel(), mass_definition).reshape(z.shape + M.shape)
