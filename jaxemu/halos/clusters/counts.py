"""Cluster counts and mean masses, with a log-normal mass-observable relation."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import erfc

from jaxemu._core.checked_methods import add_range_checks
from jaxemu._core.numerics import Values, einsum
from jaxemu._core.ranges import Limit, Ranges, are_constraints_satisfied, jit_with_range_checks
from jaxemu._core.tracing import holds_tracers
from jaxemu.cosmology import named
from jaxemu.cosmology.background import (
    comoving_distance,
    compute_unchecked_comoving_distance,
    compute_unchecked_volume_element,
)
from jaxemu.cosmology.model import CosmologicalModel
from jaxemu.cosmology.parameters import Cosmology
from jaxemu.cosmology.power.linear import log_linear_power
from jaxemu.halos.bias import tinker10_bias
from jaxemu.halos.clusters.sample_variance import ShellWindows
from jaxemu.halos.clusters.survey import ClusterSurvey
from jaxemu.halos.mass_functions.base import MassFunction
from jaxemu.halos.mass_functions.error_field import ErrorField
from jaxemu.halos.mass_functions.registry import mass_function
from jaxemu.halos.peaks import Peaks
from jaxemu.model import Params, require_present

RELATION_RANGES = {
    "mor_ln_amplitude": (-100.0, 100.0),
    "mor_slope": (0.05, 5.0),
    "mor_scatter": (0.001, 2.0),
    "mor_z_slope": (-10.0, 10.0),
}

_EMPTY_BIN = 1e-12  # Added to every count, so that logs and ratios stay finite in float32.
_REFERENCE = Cosmology(Omega_m=0.3, Omega_b=0.05, h=0.7, n_s=0.96, ln10As=3.0)
_GROWTH_K = 0.02


class _Integrand(NamedTuple):
    clusters: Array
    """Expected number at each node, with shape (redshift bin, z node, observable bin, M)."""
    peaks: Peaks
    """With shape (redshift bin and z node, M)."""

    def compute_total(self, weight: Values | float = 1.0) -> Array:
        """Sum of a weight (redshift bin and z node, M) over the clusters of each bin."""
        weight = jnp.broadcast_to(weight, self.peaks.log_sigma.shape)
        weight = weight.reshape(*self.clusters.shape[:2], 1, -1)
        return jnp.sum(self.clusters * weight, axis=(1, 3))


def _get_limits(model: ClusterCounts, params: Params) -> list[Limit]:
    return model.limits(params)


@dataclass(frozen=True, eq=False)
class ClusterCounts(CosmologicalModel):
    """Predicts the counts, then log10 of the mean mass in Msun/h, each flattened with z slowest.

    Masses have the mass function's definition.
    The observable is log-normal at fixed mass, with rms `mor_scatter` in its natural log and mean
    exp(mor_ln_amplitude) (M / pivot_mass)^mor_slope ((1 + z) / (1 + pivot_z))^mor_z_slope.

    Args:
        survey: The area, bins and selection.
        mass_function: By default the Aemulus emulator.
        pivot_mass: In Msun/h.
        pivot_z: The redshift at which the relation has its amplitude.
        mass_range: Limits of the integral over mass in Msun/h. Halos at the lower one must not
            reach any bin. The upper one is lowered to the mass function's largest mass.
        n_masses: The number of nodes of that integral, from 16 to 16384.
        cosmology: A `CosmologyModifier`. The mass function follows it through sigma(M, z).

    Raises:
        ValueError: `pivot_mass`, `mass_range` or `n_masses` is invalid.
    """

    survey: ClusterSurvey
    mass_function: MassFunction = field(default_factory=mass_function)
    pivot_mass: float = 3e14
    pivot_z: float = 0.0
    mass_range: tuple[float, float] = (1e11, 10**16.5)
    n_masses: int = 256

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 < self.mass_range[0] < self.mass_range[1] or self.pivot_mass <= 0:
            raise ValueError(
                f"pivot_mass = {self.pivot_mass:g} must be positive, and"
                f" mass_range = {self.mass_range} positive and increasing"
            )
        max_mass = min(self.mass_range[1], self.mass_function.max_mass)
        vars(self)["mass_range"] = (float(self.mass_range[0]), float(max_mass))
        if not 16 <= self.n_masses <= 16384:
            raise ValueError(f"n_masses = {self.n_masses} must be from 16 to 16384")

    @property
    def defaults(self) -> dict[str, float]:
        """No evolution of the relation, and the defaults of the modifier."""
        return {**super().defaults, "mor_z_slope": 0.0}

    @cached_property
    def error_field(self) -> ErrorField | None:
        """The mass function's uncertainty over the survey's redshifts."""
        whole, edges = self.mass_function.error_field, self.survey.z_edges
        return None if whole is None else whole.restricted(edges[0], edges[-1])

    def joint_limits(self, params: Params) -> list[Limit]:
        """The mass function's range, and a relation that the mass grid covers and resolves."""
        require_present(RELATION_RANGES, params)
        z = np.array(self.survey.z_edges)
        scatter = params["mor_scatter"]
        min_median = self._compute_median_log_observable(params, self._log_M[0], z)
        return [
            *self.mass_function.limits(self._build_cosmology(params), np.array(self.mass_range), z),
            Limit(
                "mor_scatter / mor_slope",
                scatter / params["mor_slope"],
                low=0.7 * (self._log_M[1] - self._log_M[0]),
                context="that the mass grid resolves. Raise n_masses.",
            ),
            Limit(
                "The gap from the lightest halos to the first bin, in units of the scatter,",
                (np.log(self.survey.observable_edges[0]) - min_median) / scatter,
                low=5,
                context="in which the integral over mass is complete. Lower mass_range.",
            ),
            *self._get_selection_limits(),
        ]

    def extrapolations(self, params: Params) -> dict[str, Array]:
        """Whether the cosmology lies outside the mass function's simulations."""
        limits = self.mass_function.calibration_limits(self._build_cosmology(params))
        return {self.mass_function.name: ~are_constraints_satisfied(limits)} if limits else {}

    def predict(self, params: Params) -> Array:
        """The prediction from `complete` parameters."""
        counts, masses = self._sum_counts_and_masses(self._compute_integrand(params))
        log10_mean = jnp.log10(masses) - jnp.log10(counts) + np.log10(self.pivot_mass)
        return jnp.concatenate([counts.ravel(), log10_mean.ravel()])

    def counts(self, params: Params) -> Array:
        """Expected number of clusters, with shape (redshift bin, observable bin)."""
        return self._predict_part(params, 0)

    def mean_masses(self, params: Params) -> Array:
        """Mean mass in Msun/h, with shape (redshift bin, observable bin)."""
        return 10 ** self._predict_part(params, 1)

    @jit_with_range_checks(_get_limits)
    def count_covariance(self, params: Params) -> Array:
        """Poisson noise plus sample variance of the flattened counts."""
        params = self.complete(params)
        counts = self._sum_counts_and_masses(self._compute_integrand(params))[0].ravel()
        return jnp.diag(counts) + jnp.outer(counts, counts) * self.sample_variance(params)

    def sample_variance(self, params: Params) -> Array:
        """Covariance of ln(counts) from large-scale structure, with Tinker bias."""
        params = self.complete(params)
        c, integrand = self._build_cosmology(params), self._compute_integrand(params)
        log_power = log_linear_power(c, np.log([_GROWTH_K]), np.append(self._z, 0.0), cold=True)
        bias = tinker10_bias(c, integrand.peaks.height, self._z, self.mass_function.mass_definition)
        response = bias * jnp.exp((log_power[:-1] - log_power[-1]) / 2)
        mean = integrand.compute_total(response) / self._sum_counts_and_masses(integrand)[0]
        shells = self._windows.covariance(
            c, compute_unchecked_comoving_distance(c, np.array(self.survey.z_edges[-1]))
        )
        return (mean[:, :, None, None] * shells[:, None, :, None] * mean).reshape(mean.size, -1)

    def error_response(self, params: Params) -> Array:
        """Response of ln(counts), then log10(mean mass), to each mode of the error field.

        Has shape (entries, rank).
        """
        params = self.complete(params)
        if self.error_field is None:
            return jnp.zeros((2 * np.prod(self.survey.shape), 0))
        integrand = self._compute_integrand(params)
        scale = self.mass_function._compute_error_scale(
            self._build_cosmology(params), self._log_M, self._z
        )
        along_nu, along_z = self.error_field.factors(*scale, self._z)
        bins, nodes = integrand.clusters.shape[:2]
        moments = jnp.concatenate([integrand.clusters, integrand.clusters * self._mass], axis=2)
        per_node = einsum(
            "bnom,ibnm->bnoi", moments, along_nu.reshape(-1, bins, nodes, self.n_masses)
        )
        change = einsum("bnoi,jbn->boij", per_node, along_z.reshape(-1, bins, nodes))
        counts, masses = (
            part.reshape(total.size, -1) / total.reshape(-1, 1)
            for part, total in zip(
                jnp.split(change, 2, axis=1), self._sum_counts_and_masses(integrand), strict=True
            )
        )
        return jnp.concatenate([counts, (masses - counts) / np.log(10)])

    def _get_own_ranges(self) -> Ranges:
        return named.RANGES | RELATION_RANGES

    def _get_selection_limits(self) -> list[Limit]:
        """A concrete selection has been checked. An invalid traced one is NaN."""
        if not holds_tracers(self.survey.selection):
            return []
        return [Limit("selection", jnp.mean(self._slices[1]), 0, 1, "of a fraction.")]

    def _predict_part(self, params: Params, index: int) -> Array:
        part = jnp.split(self(params), 2, axis=-1)[index]
        return part.reshape(part.shape[:-1] + self.survey.shape)

    def _compute_integrand(self, params: Params) -> _Integrand:
        c, (z, z_weights) = self._build_cosmology(params), self.survey.redshift_quadrature()
        log_abundance, peaks = self.mass_function._compute_log_abundance(c, self._log_M, self._z)
        volumes = (
            self.survey.solid_angle
            * z_weights.ravel()
            * compute_unchecked_volume_element(c, self._z)
        )
        halos = jnp.exp(log_abundance) * volumes[:, None] * np.gradient(self._log_M)

        log_edges, selection = self._slices
        median = self._compute_median_log_observable(params, self._log_M, z[..., None, None])
        above = erfc((log_edges[:, None] - median) / (np.sqrt(2) * params["mor_scatter"])) / 2
        in_slice = (above[:, :, :-1] - above[:, :, 1:]).reshape(*selection.shape, -1)
        in_bin = jnp.sum(selection[..., None] * in_slice, axis=3)
        return _Integrand(in_bin * halos.reshape(*z.shape, 1, -1), peaks)

    def _sum_counts_and_masses(self, integrand: _Integrand) -> tuple[Array, Array]:
        return integrand.compute_total() + _EMPTY_BIN, integrand.compute_total(
            self._mass
        ) + _EMPTY_BIN

    def _compute_median_log_observable(self, params: Params, log_M: Values, z: np.ndarray) -> Array:
        return jnp.asarray(
            params["mor_ln_amplitude"]
            - params["mor_scatter"] ** 2 / 2
            + params["mor_slope"] * (log_M - np.log(self.pivot_mass))
            + params["mor_z_slope"] * np.log((1 + z) / (1 + self.pivot_z))
        )

    @cached_property
    def _log_M(self) -> np.ndarray:
        return np.log(np.geomspace(*self.mass_range, self.n_masses))

    @cached_property
    def _mass(self) -> np.ndarray:
        return np.exp(self._log_M) / self.pivot_mass

    @cached_property
    def _z(self) -> np.ndarray:
        return self.survey.redshift_quadrature()[0].ravel()

    @cached_property
    def _slices(self) -> tuple[np.ndarray, Values]:
        return self.survey.slices()

    @cached_property
    def _windows(self) -> ShellWindows:
        with jax.ensure_compile_time_eval():
            distances = np.array(
                comoving_distance(_REFERENCE, np.array(self.survey.z_edges)), np.float64
            )
        return ShellWindows.build(distances, min(self.survey.solid_angle, 4 * np.pi))


add_range_checks(ClusterCounts, "sample_variance")
add_range_checks(ClusterCounts, "error_response")
