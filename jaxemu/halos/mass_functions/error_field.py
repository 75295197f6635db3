"""A mass function's fractional error as a Gaussian field in peak height and redshift.

McClintock et al. (2019): Eq. 14 gives its rms and Eq. 18 its correlation, exp(-dnu^2 - dz^2).
The field is a sum of modes with independent unit-normal amplitudes.
"""

from dataclasses import dataclass, replace
from typing import Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxemu._core.frozen import cache_frozen
from jaxemu._core.numerics import Scalar, Values, einsum, fix_signs, namespace
from jaxemu._core.principal_components import PrincipalComponents
from jaxemu._core.static import Tables

NU_RANGE = (0.0, 7.0)
"""The simulated bins of over 20 halos reach 5. Beyond 7, the field is constant in nu."""

_MAX_RESIDUAL_VARIANCE = 2e-3  # Along each axis, at the worst point.
_GAUSSIAN_SPACING = 0.5
_EXTRAPOLATION_ERROR = 0.025  # At a distance of about 1, for low peaks.


@dataclass(frozen=True, eq=False)
class ErrorField(Tables):
    """delta(nu, z) in dn/dlnM (1 + delta)."""

    coefficients: np.ndarray
    """A_R, b_R, c_R and d_R of Eq. 14."""
    z_range: tuple[float, float]
    """The field is constant in z beyond it."""

    def restricted(self, z_low: float, z_high: float) -> Self:
        """The same field over fewer redshifts, which takes fewer modes."""
        return replace(self, z_range=(z_low, z_high))

    @property
    def rank(self) -> int:
        """The number of modes."""
        return len(_compute_eigenmodes(*NU_RANGE)[1]) * len(_compute_eigenmodes(*self.z_range)[1])

    def rms(self, nu: Values, z: Values) -> Array:
        """Eq. 14, for arguments that broadcast."""
        return residual_rms(self.coefficients, jnp.minimum(nu, NU_RANGE[1]), z)

    def compute_extrapolated_rms(self, nu: Array, z: Values, squared_distance: Scalar) -> Array:
        """`rms`, plus a term in quadrature that grows with the distance beyond the simulations."""
        scale = _EXTRAPOLATION_ERROR * (1 + jnp.minimum(nu, NU_RANGE[1]) ** 2 / 10)
        return jnp.sqrt(self.rms(nu, z) ** 2 + scale**2 * jnp.log1p(squared_distance))

    def factors(self, nu: Array, rms: Array, z: Values) -> tuple[Array, Array]:
        """For `nu` and `rms` (z, M) and `z` (z,), the modes' factors (i, z, M) and (j, z)."""
        return _evaluate_modes(NU_RANGE, nu) * rms, _evaluate_modes(self.z_range, z)

    def modes(self, nu: Array, rms: Array, z: Values) -> Array:
        """The modes for the same arguments, with shape (z, M, rank)."""
        return einsum("izm,jz->zmij", *self.factors(nu, rms, z)).reshape(*nu.shape, self.rank)


def residual_rms(coefficients: Values, nu: Values, z: Values) -> Array:
    """Eq. 14."""
    floor, offset, nu_slope, a_slope = coefficients
    exponent = offset + nu_slope * (nu - 3) + a_slope * (1 / (1 + z) - 0.5)
    return floor + jnp.exp(np.log(10) * exponent)


def _evaluate_modes(bounds: tuple[float, float], x: Values) -> Array:
    centres, projection = _compute_eigenmodes(*bounds)
    clipped = namespace(x).where(x > bounds[1], bounds[1], x)
    return einsum("ic,c...->i...", projection, _evaluate_gaussians(centres, clipped))


def _evaluate_gaussians(centres: np.ndarray, x: Values) -> Values:
    """Gaussians whose products, summed over `centres`, give exp(-dx^2) to 1e-4."""
    distance = x - centres.reshape(-1, *(1,) * x.ndim)
    return (4 / np.pi) ** 0.25 * np.sqrt(_GAUSSIAN_SPACING) * namespace(x).exp(-2 * distance**2)


@cache_frozen()
def _compute_eigenmodes(low: float, high: float) -> tuple[np.ndarray, np.ndarray]:
    """Centres of the Gaussians, and their principal combinations from `low` to `high`."""
    centres = np.arange(low - 1, high + 1.25, _GAUSSIAN_SPACING)
    gaussians = _evaluate_gaussians(centres, np.linspace(low, high, 200))
    projection = fix_signs(np.asarray(PrincipalComponents.from_samples(gaussians).scores)).T
    residual_variance = 1 - np.cumsum((projection @ gaussians) ** 2, axis=0).min(axis=1)
    return centres, projection[: np.flatnonzero(residual_variance < _MAX_RESIDUAL_VARIANCE)[0] + 1]
