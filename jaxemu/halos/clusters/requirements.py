"""How accurate a survey needs the mass function: Appendix B of McClintock et al. (2019)."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxemu._core.numerics import as_float
from jaxemu.cosmology.background import comoving_volume
from jaxemu.cosmology.constants import STERADIAN_PER_DEG2
from jaxemu.cosmology.parameters import Cosmology
from jaxemu.halos.mass_functions.base import MassFunction

_BIN_DEX, _SLICE = 0.2, 0.15
_SHAPE_NOISE = 0.7e22 * 6.3  # The paper's A, in (Msun/h)^1.5, times DES Y1's sources per arcmin^2.
_MASS_SCATTER = 0.4


class LensingDepth(NamedTuple):
    """What sets the error of a survey's weak-lensing masses."""

    area_deg2: float
    source_density: float
    """Per arcmin^2."""
    z_star: float
    """The density of sources behind a cluster falls as exp(-z^2 / 2 z_star^2)."""


LENSING_DEPTHS = {
    "DES Y1": LensingDepth(1514, 6.3, 0.5),
    "DES Y5": LensingDepth(5000, 8.4, 0.6),
    "LSST Y1": LensingDepth(18000, 10, 0.85),  # The paper prints 8.5.
}


def required_accuracy(
    hmf: MassFunction, c: Cosmology, M: ArrayLike, z: float, depth: LensingDepth
) -> Array:
    """Compute the error of `hmf` that would add 10% to the error from mass calibration.

    In the paper's Eq. 30 the shape noise falls with redshift. Here it rises as the source density
    of its Eq. 29 decreases.

    Args:
        hmf: The mass function.
        c: Cosmology with scalar parameters.
        M: Centres of mass bins of 0.2 dex, in Msun/h.
        z: Centre of a redshift bin of width 0.15.
        depth: The lensing survey, such as `LENSING_DEPTHS["LSST Y1"]`.

    Returns:
        The fractional error, with the shape of `M`.

    Raises:
        OutOfRangeError: A concrete input is out of range. Traced inputs give NaN.
    """
    M, half = as_float(M), 10 ** (_BIN_DEX / 2)
    edges = np.maximum(z + np.array([-0.5, 0.5]) * _SLICE, 0)
    sky = depth.area_deg2 * STERADIAN_PER_DEG2 / (4 * np.pi)
    clusters = (
        sky * jnp.diff(comoving_volume(c, edges))[0] * hmf.number_density(c, M / half, M * half, z)
    )
    sources = depth.source_density * np.exp(-((z / depth.z_star) ** 2) / 2)
    mass_error = jnp.sqrt((_SHAPE_NOISE / sources * M**-1.5 + _MASS_SCATTER**2) / clusters)
    slope = (hmf.log_dndlnM(c, M / half, z) - hmf.log_dndlnM(c, M * half, z)) / np.log(half**2)
    return np.sqrt(1.1**2 - 1) * jnp.abs(slope) * mass_error
