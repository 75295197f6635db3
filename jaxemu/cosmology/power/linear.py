"""The linear power spectrum of a cosmology, with the growth-geometry split."""

from typing import Literal

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxemu._core.names import require_known
from jaxemu._core.numerics import Scalar, Values, as_float
from jaxemu._core.ranges import Limit, jit_with_range_checks
from jaxemu.cosmology import growth
from jaxemu.cosmology.parameters import Cosmology, PowerSpectrum
from jaxemu.cosmology.power.emulated_power import load_pretrained_power

Field = Literal["total", "cb"]
"""All matter, or CDM + baryons alone."""

K_RANGE = (1e-7, 1e6)


def is_cold(field: Field) -> bool:
    """Whether `field` leaves the neutrinos out."""
    require_known([field], ("total", "cb"), "field")
    return field == "cb"


def power_limits(c: Cosmology, z: Scalar | Values) -> list[Limit]:
    """What the linear spectrum requires of a cosmology and of redshifts."""
    general = c.limits()  # Also refuses a batch, so it comes first.
    if c.is_split or c.dark_energy is not None or c.growth is not None:
        general = growth.growth_limits(c, z)
    return _get_source(c).limits(c, z) + general


def spectrum_limits(c: Cosmology, k: Scalar | Values, z: Scalar | Values) -> list[Limit]:
    """`power_limits` and the range of wavenumbers."""
    return [*power_limits(c, z), Limit("k", k, *K_RANGE, "of power spectra, in h/Mpc.")]


def log_linear_power(c: Cosmology, log_k: Values, z: Values, cold: bool = False) -> Array:
    """ln P / (Mpc/h)^3 with shape (z, k) for 1-D arguments, unchecked."""
    if c.growth is None:
        log_power = _get_source(c).log_power(c, log_k, z, cold)
    else:
        log_power = _get_source(c).log_power(c.replace(growth=None), log_k, z, cold)
        log_power += 2 * growth.compute_log_modified_growth(c, z)[:, None]
    if c.is_split:
        log_power += 2 * compute_log_split_ratio(c, z)[:, None]
    return log_power


def compute_log_split_ratio(c: Cosmology, z: Values) -> Array:
    """ln R(z) = ln(G_growth / G_geo) of Zhong et al. (2024), which is 0 at z = 10."""
    return growth.log_growth_ratio(c.growth_side(), c, z, growth.SPLIT_MATCHING_Z)


@jit_with_range_checks(spectrum_limits)
def linear_power(c: Cosmology, k: ArrayLike, z: ArrayLike, *, field: Field = "total") -> Array:
    """Compute the linear matter power spectrum.

    Args:
        c: Cosmology with scalar parameters. Use `jax.vmap` for a batch.
        k: Wavenumbers in h/Mpc. Power laws extrapolate outside [1e-4, 100].
        z: Redshifts in [0, 10], or within a tabulated spectrum.
        field: "total" for all matter, or "cb" for CDM + baryons.

    Returns:
        P(k, z) in (Mpc/h)^3, with shape `z.shape + k.shape`.

    Raises:
        OutOfRangeError: A concrete input is out of range. Traced inputs give NaN.
    """
    k, z = as_float(k), as_float(z)
    log_power = log_linear_power(c, jnp.log(k).ravel(), z.ravel(), is_cold(field))
    return jnp.exp(log_power).reshape(z.shape + k.shape)


def _get_source(c: Cosmology) -> PowerSpectrum:
    return load_pretrained_power() if c.power is None else c.power
