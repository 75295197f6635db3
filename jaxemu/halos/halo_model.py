"""The halo model of matter, for covariances.

Tinker et al. (2010) abundance and linear bias, with NFW profiles. The terms are those of Takada &
Hu (2013). Callers check `get_halo_model_limits`.
"""

from typing import NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from jaxemu._core.numerics import as_float, matmul
from jaxemu._core.ranges import Limit
from jaxemu.cosmology.constants import RHO_CRITICAL
from jaxemu.cosmology.parameters import Cosmology
from jaxemu.cosmology.power.linear import log_linear_power
from jaxemu.halos.bias import tinker10_bias
from jaxemu.halos.mass_functions.base import log_jacobian
from jaxemu.halos.mass_functions.tinker import Tinker10
from jaxemu.halos.nfw import compute_nfw_transform, log_concentration_at
from jaxemu.halos.peaks import MASS_RANGE, peak_limits, peaks
from jaxemu.halos.perturbations import LOG_K_GRID, LogPowerSpline, compute_angle_averages

_MASSES = np.geomspace(*MASS_RANGE, 128)


class Trispectrum(NamedTuple):
    """Terms by how the four points are partitioned between halos."""

    one_halo: Float[Array, "k k"]
    two_plus_two: Float[Array, "k k"]
    one_plus_three: Float[Array, "k k"]
    three_halo: Float[Array, "k k"]
    four_halo: Float[Array, "k k"]


def get_halo_model_limits(c: Cosmology, z: np.ndarray) -> list[Limit]:
    """Return what the halo model requires of a cosmology at the redshifts `z`."""
    return peak_limits(c, _MASSES, z)


def compute_tree_level_response(slope: Array) -> Array:
    """Compute dln(P) / d(delta_b) from growth and dilation, where dln(P) / dln(k) is `slope`."""
    return 68 / 21 - (3 + slope) / 3


class HaloPopulation(NamedTuple):
    """Tables over halo mass. Their leading axis is the redshift, which `lax.map` removes."""

    log_linear_power: LogPowerSpline
    number_density: Float[Array, "*z M"]
    """Of the halos that each mass node stands for, in (h/Mpc)^3."""
    bias: Float[Array, "*z M"]
    concentration: Float[Array, "*z M"]
    Omega_cb: Float[Array, "*z"]

    @classmethod
    def from_cosmology(cls, c: Cosmology, z: Float[Array, " z"]) -> Self:
        """Tabulate the halos at the redshifts `z`."""
        log_M, z = np.log(_MASSES), jnp.append(z, 0.0)
        table = peaks(c, log_M, z)
        log_abundance = Tinker10().log_multiplicity(c, table, z[:, None])
        log_abundance += log_jacobian(c, log_M, table)
        return cls(
            LogPowerSpline.from_values(log_linear_power(c, LOG_K_GRID.nodes, z[:-1])),
            jnp.exp(log_abundance[:-1]) * np.gradient(log_M),
            tinker10_bias(c, table.height, z, "200m")[:-1],
            jnp.exp(log_concentration_at(table.log_sigma[:-1], table.log_sigma[-1])),
            jnp.full(len(z) - 1, c.Omega_cb),
        )


class HaloModel(NamedTuple):
    """The halos at one redshift, and their profiles at the wavenumbers exp(`log_k`) h/Mpc."""

    log_k: Float[Array, " k"]
    log_linear_power: LogPowerSpline
    number_density: Float[Array, " M"]
    bias: Float[Array, " M"]
    profile: Float[Array, "M k"]
    """(M / rho) u(k | M)."""
    unresolved_fraction: Float[Array, ""]
    """The bias-weighted fraction of matter below the lightest halo. It counts as point masses."""

    @classmethod
    def from_population(cls, halos: HaloPopulation, log_k: Float[Array, " k"]) -> Self:
        """Tabulate the profiles of a population at one redshift."""
        masses = as_float(_MASSES)
        volume = masses / (RHO_CRITICAL * halos.Omega_cb)
        u = compute_nfw_transform(jnp.exp(log_k), masses, halos.concentration, halos.Omega_cb)
        unresolved = 1 - matmul(halos.number_density * halos.bias, volume)
        return cls(log_k, *halos[:3], volume[:, None] * u, unresolved)

    def compute_power(self) -> Float[Array, " k"]:
        """Compute the one-halo plus the two-halo spectrum."""
        return matmul(self.number_density, self.profile**2) + self._compute_two_halo_power()

    def compute_response(self) -> Float[Array, " k"]:
        """Compute dln(P) / d(delta_b), to a background overdensity (Li, Hu & Takada 2014)."""
        tree_level = compute_tree_level_response(self.log_linear_power.evaluate(self.log_k)[1])
        one_halo = matmul(self.number_density * self.bias, self.profile**2)
        return (tree_level * self._compute_two_halo_power() + one_halo) / self.compute_power()

    def rescale_bias(self) -> Self:
        """Compensate for the unresolved matter by raising every halo's bias."""
        bias = self.bias / (1 - self.unresolved_fraction)
        return self._replace(bias=bias, unresolved_fraction=jnp.zeros(()))

    def compute_trispectrum(self, log_step: float) -> Trispectrum:
        """Compute T(k1, -k1, k2, -k2), averaged over the angle in a plane.

        Args:
            log_step: The spacing of `log_k`, which must be even.
        """
        tree, u = compute_angle_averages(self.log_linear_power, self.log_k, log_step), self.profile
        biased = ((self.number_density * self.bias)[:, None] * u).T
        mean_bias = self._compute_mean_bias()
        pair, singles = matmul(biased, u), mean_bias[:, None] * mean_bias
        one_plus_three = (self._compute_linear_power() * mean_bias)[:, None] * matmul(biased, u**2)
        return Trispectrum(
            one_halo=matmul((self.number_density[:, None] * u**2).T, u**2),
            two_plus_two=2 * tree.power * pair**2,
            one_plus_three=2 * (one_plus_three + one_plus_three.T),
            three_halo=4 * tree.bispectrum * pair * singles,
            four_halo=tree.trispectrum * singles**2,
        )

    def _compute_linear_power(self) -> Array:
        return jnp.exp(self.log_linear_power.evaluate(self.log_k)[0])

    def _compute_mean_bias(self) -> Array:
        return matmul(self.number_density * self.bias, self.profile) + self.unresolved_fraction

    def _compute_two_halo_power(self) -> Array:
        return self._compute_mean_bias() ** 2 * self._compute_linear_power()
