"""The Tinker fitting functions, good to about 5% at z = 0 and worse above z = 1."""

import math
from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
import scipy
from jax import Array

from jaxemu._core.frozen import cache_frozen
from jaxemu._core.numerics import Values, namespace, softplus
from jaxemu._core.ranges import Limit
from jaxemu._core.static import create_array_view
from jaxemu.cosmology.parameters import Cosmology
from jaxemu.halos.mass_functions.base import MassFunction
from jaxemu.halos.overdensity import MassDefinition
from jaxemu.halos.peaks import DELTA_C, Peaks

# Table 2 of Tinker et al. (2008): the overdensity relative to the mean density, then A, a, b and c.
_TINKER08_TABLE = (
    (200, 0.186, 1.47, 2.57, 1.19),
    (300, 0.200, 1.52, 2.25, 1.27),
    (400, 0.212, 1.56, 2.05, 1.34),
    (600, 0.218, 1.61, 1.87, 1.45),
    (800, 0.248, 1.87, 1.59, 1.58),
    (1200, 0.255, 2.13, 1.51, 1.80),
    (1600, 0.260, 2.30, 1.46, 1.97),
    (2400, 0.260, 2.53, 1.44, 2.24),
    (3200, 0.260, 2.66, 1.41, 2.44),
)


@dataclass(frozen=True)
class Tinker08(MassFunction):
    """Tinker et al. (2008), Eq. 3 and 5 to 8, fitted to 1e11 < M < 1e15 Msun/h and z <= 2.5."""

    name = "tinker08"

    mass_definition: str = "200m"

    def limits(self, c: Cosmology, M: Values | float, z: Values | float) -> list[Limit]:
        """What a prediction requires."""
        definition = MassDefinition.from_name(self.mass_definition)
        return super().limits(c, M, z) + definition.get_limits(c, z)

    def log_multiplicity(self, c: Cosmology, table: Peaks, z: Values) -> Array:
        """ln f(sigma)."""
        overdensity = MassDefinition.from_name(self.mass_definition).compute_mean_overdensity(c, z)
        xp, log_sigma, time = namespace(overdensity), table.log_sigma, jnp.log1p(z)
        A0, a0, b0, cutoff = _interpolate_parameters(xp.log10(overdensity))
        alpha = 10 ** -((0.75 / xp.log10(overdensity / 75)) ** 1.2)
        log_A = xp.log(A0) - 0.14 * time
        a = a0 * jnp.exp(-0.06 * time)
        log_b = xp.log(b0) - alpha * time
        return log_A + softplus(a * (log_b - log_sigma)) - cutoff * jnp.exp(-2 * log_sigma)


def _interpolate_parameters(log10_overdensity: Values) -> Values:
    """A, a, b and c at z = 0 on a first axis, by natural cubic splines."""
    xp, (knots, weights) = (
        namespace(log10_overdensity),
        map(create_array_view, _fit_parameter_splines()),
    )
    offsets = log10_overdensity[..., None] - knots
    cubic_terms = xp.sum(xp.maximum(offsets, 0)[..., None] ** 3 * weights[2:], axis=-2)
    return xp.moveaxis(weights[0] + weights[1] * offsets[..., :1] + cubic_terms, -1, 0)


@cache_frozen()
def _fit_parameter_splines() -> tuple[np.ndarray, np.ndarray]:
    """Knots, and the weights of 1, x - knots[0] and each max(x - knot, 0)^3."""
    table = np.array(_TINKER08_TABLE)
    spline = scipy.interpolate.CubicSpline(np.log10(table[:, 0]), table[:, 1:], bc_type="natural")
    cubic, _, linear, constant = spline.c
    return spline.x[:-1], np.vstack([constant[0], linear[0], np.diff(cubic, axis=0, prepend=0)])


@dataclass(frozen=True)
class Tinker10(MassFunction):
    """Tinker et al. (2010), Eq. 8 to 12 and Table 4, with the evolution frozen above z = 3.

    As in CCL's default, the amplitude keeps its z = 0 value.
    """

    name = "tinker10"

    def log_multiplicity(self, c: Cosmology, table: Peaks, z: Values) -> Array:
        """ln(nu f(nu))."""
        stretch = 1 + jnp.minimum(z, 3.0)
        beta, gamma = 0.589 * stretch**0.2, 0.864 * stretch**-0.01
        phi, eta = -0.729 * stretch**-0.08, -0.243 * stretch**0.27
        log_nu = math.log(DELTA_C) - table.log_sigma
        power_laws = softplus(-2 * phi * (jnp.log(beta) + log_nu)) + (2 * eta + 1) * log_nu
        return math.log(0.368) + power_laws - gamma * jnp.exp(2 * log_nu) / 2
