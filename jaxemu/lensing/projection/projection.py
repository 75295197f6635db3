"""The angular spectra of a list of tracers."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxemu._core.numerics import Values, matmul
from jaxemu._core.ranges import Limit
from jaxemu._core.splines import SplineGrid
from jaxemu._core.static import Tables
from jaxemu._core.tracing import holds_tracers
from jaxemu.cosmology.background import compute_unchecked_comoving_distance, expansion_rate
from jaxemu.cosmology.constants import HUBBLE_DISTANCE
from jaxemu.cosmology.parameters import Cosmology
from jaxemu.cosmology.power.baryons import Baryons
from jaxemu.cosmology.power.linear import log_linear_power, power_limits
from jaxemu.cosmology.power.nonlinear import NonlinearPower
from jaxemu.lensing.feedback import PowerRatio
from jaxemu.lensing.projection import beyond_limber, distant, jump_corrections, limber
from jaxemu.lensing.projection.convention import Convention
from jaxemu.lensing.projection.cosmolike_convention import CosmoLikeConvention
from jaxemu.lensing.projection.grids import LimberGrids
from jaxemu.lensing.projection.kernels import (
    compute_kernels,
    get_distribution_limits,
    get_roughness_limit,
    get_shifts,
)
from jaxemu.lensing.projection.limber import CosmologyTables, Kernels, select_rows
from jaxemu.lensing.projection.loop_terms import compute_loop_spectra
from jaxemu.lensing.redshifts import MAX_Z
from jaxemu.lensing.tracers.base import Tracer
from jaxemu.lensing.tracers.galaxies import GalaxyTracer
from jaxemu.model import Params
from jaxemu.parameters import Parameter, merge_parameters

CONVENTIONS = {"textbook": Convention(), "cosmolike": CosmoLikeConvention()}


class Spectra(NamedTuple):
    """Spectra of pairs of bins at the multipole nodes, without their shear and angular factors.

    The Limber term of matter stays factorised, so that a statistic can transform each shell before
    the sum over redshift, which shares that work between the pairs.
    """

    weights: Array
    """Shape (pair, shell)."""
    shell_power: Array
    """Shape (shell, node)."""
    corrections: Array | None
    """The rest of the E mode, with shape (pair, node)."""
    B: Array | None

    def compute_E(self, matrix: np.ndarray | None = None) -> Array:
        """Compute the E mode, times `matrix` (node, point) if one is given."""
        if matrix is None:
            spectra = matmul(self.weights, self.shell_power)
            return spectra if self.corrections is None else spectra + self.corrections
        points = matmul(self.weights, matmul(self.shell_power, matrix))
        return points if self.corrections is None else points + matmul(self.corrections, matrix)


@dataclass(frozen=True, eq=False)
class Projection(Tables):
    """Tracers, whose bins are numbered consecutively, and the P(k, z) that they trace.

    Its methods take complete parameters, and leave the checks of `get_limits` to their callers.
    """

    tracers: Sequence[Tracer]
    multipoles: SplineGrid
    nonlinear: NonlinearPower
    ratios: Sequence[Baryons | PowerRatio] = ()
    limber: bool = True
    """If False, the density and velocity terms of two `GalaxyTracer` of spin 0 are exact."""
    convention: Convention = CONVENTIONS["textbook"]
    accuracy: float = 1.0
    has_shear_distortions: bool = False
    """Whether, without `limber`, velocities enter the pairs with a tracer of spin 2."""

    def __post_init__(self) -> None:
        if not 0.5 <= self.accuracy <= 4:
            raise ValueError(f"accuracy = {self.accuracy} must be from 0.5 to 4")
        for tracer in self.tracers:
            if not isinstance(tracer, Tracer):
                raise TypeError(f"Expected an instance of a subclass of Tracer, not {tracer!r}.")
            name, highest = type(tracer).__name__, 1500 if tracer.is_distant else MAX_Z
            if holds_tracers(tracer.max_redshift):
                raise TypeError(
                    f"max_redshift of {name} sets the grids, so it must be concrete. Declare it"
                    " with equinox.field(static=True)."
                )
            if tracer.spin not in (0, 2) or not 0 < tracer.max_redshift <= highest:
                raise ValueError(
                    f"{name} has spin = {tracer.spin} and max_redshift = {tracer.max_redshift}, but"
                    f" needs 0 or 2, and 0 to {highest}. Only `is_distant` allows over {MAX_Z}."
                )
        names = [tracer.name for tracer in self.tracers if isinstance(tracer, GalaxyTracer)]
        for name in (name for name in names if names.count(name) > 1):
            raise ValueError(
                f"Two tracers have the name {name!r}, so they would share their parameters. Give"
                " one of them another `name`."
            )

    @cached_property
    def grids(self) -> LimberGrids:
        """The grids of the integral."""
        return LimberGrids.from_tracers(self.tracers, self.multipoles, self.accuracy)

    @cached_property
    def parameters(self) -> dict[str, Parameter]:
        """The parameters of all components."""
        components = (*self.tracers, self.nonlinear, *self.ratios)
        return merge_parameters(x for component in components for x in component.get_parameters())

    def get_limits(self, c: Cosmology, params: Params) -> list[Limit]:
        """Return what the spectra require, over the tracers' redshifts."""
        z = np.append(self.grids.power_z, np.minimum(self.grids.distant_z, distant.MAX_POWER_Z))
        own = [x for part in (self.nonlinear, *self.ratios) for x in part.get_limits(c, z, params)]
        return power_limits(c, z) + own + self._get_resolution_limits(c, params)

    def tabulate_cosmology(self, c: Cosmology, params: Params) -> CosmologyTables:
        """Compute distances and spectra on the grids."""
        grids, z = self.grids, self.grids.kernel_redshifts.nodes
        chi = compute_unchecked_comoving_distance(c, np.concatenate([z, grids.shell_z]))
        log_growth_k = self.convention.compute_log_growth_k(c)
        large_scale = log_linear_power(c, log_growth_k, grids.power_z)[:, 0]
        return CosmologyTables(
            chi[: len(z)],
            HUBBLE_DISTANCE / expansion_rate(c, 1 / (1 + z)),
            chi[len(z) :],
            self._compute_log_power(c, params, grids.power_z),
            (large_scale - large_scale[0]) / 2,
            c,
        )

    def compute_kernels(self, tables: CosmologyTables, params: Params) -> Kernels:
        """Compute the terms of every bin, at the kernels' redshifts."""
        return compute_kernels(self.tracers, tables, self.grids, params)

    def compute_spectra(
        self, tables: CosmologyTables, params: Params, pairs: np.ndarray
    ) -> Spectra:
        """Compute the spectra of `pairs` (pair, 2) of bins."""
        grids, kernels = self.grids, self.compute_kernels(tables, params)
        steps = None
        if len(grids.jumps):
            factors = compute_kernels(self.tracers, tables, grids, params, per_galaxy=True)
            steps = jump_corrections.Steps(factors, get_shifts(self.tracers, params))

        def compute_weights(*terms: int | None) -> Array:
            first, second = (kernels.matter if x is None else kernels.loops[x][0] for x in terms)
            weights = limber.compute_pair_weights(tables, grids, first, second, pairs)
            if steps is None:
                return weights
            return weights + jump_corrections.compute_jump_weights(
                tables, grids, steps, terms, pairs
            )

        corrections, B = [], None
        if kernels.loops:
            fields = [coefficients for _, coefficients in kernels.loops]
            E, B = compute_loop_spectra(tables, grids, fields, compute_weights)
            corrections.append(E)
        if kernels.has_velocity and (rows := self._find_limber_velocity_pairs(pairs)).any():
            change = limber.compute_limber_distortions(tables, grids, kernels, pairs[rows])
            corrections.append(matmul(np.eye(len(pairs))[:, rows], change))
        if self._find_exact_pairs(pairs).any():
            corrections.append(self._compute_exact_correction(tables, kernels, steps, pairs))
        depths = self._repeat_for_bins([tracer.max_redshift for tracer in self.tracers])
        if (depths[pairs] > MAX_Z).all(axis=1).any():
            c = tables.cosmology
            corrections.append(
                distant.compute_distant_spectra(
                    c,
                    params,
                    grids,
                    self.tracers,
                    pairs,
                    lambda z: self._compute_log_power(c, params, z),
                )
            )
        return Spectra(
            compute_weights(None, None),
            limber.compute_shell_power(tables, grids),
            sum(corrections[1:], corrections[0]) if corrections else None,
            B,
        )

    def _get_resolution_limits(self, c: Cosmology, params: Params) -> list[Limit]:
        limits, stop = get_distribution_limits(self.tracers, self.grids), 0
        for tracer in self.tracers:
            start, stop = stop, stop + tracer.bin_count
            if isinstance(tracer, GalaxyTracer):
                if tracer.redshifts.is_traced and tracer.spin == 0 and not self.limber:
                    limits.append(beyond_limber.get_resolution_limit(tracer, self.accuracy))
            elif not tracer.is_distant:
                kernels = self.compute_kernels(self.tabulate_cosmology(c, params), params)
                terms = [kernels.matter, kernels.velocity, *(x for x, _ in kernels.loops)]
                limits.append(get_roughness_limit(tracer, jnp.stack(terms)[:, start:stop]))
        return limits

    def _find_exact_pairs(self, pairs: np.ndarray) -> np.ndarray:
        """Whether each pair's density and velocity terms are integrated beyond Limber."""
        return np.isin(pairs, self._exact_bins).all(axis=1) & (not self.limber)

    def _find_limber_velocity_pairs(self, pairs: np.ndarray) -> np.ndarray:
        """Whether each pair takes its redshift-space distortions in Limber's approximation."""
        if self.limber:
            return np.ones(len(pairs), bool)
        has_shear = self._repeat_for_bins([x.spin for x in self.tracers])[pairs].any(axis=1)
        return ~self._find_exact_pairs(pairs) & (~has_shear | self.has_shear_distortions)

    def _compute_log_power(self, c: Cosmology, params: Params, z: np.ndarray) -> Values:
        log_k = self.grids.log_k
        log_ratios = (ratio.compute_log_ratio(c, log_k, z, params) for ratio in self.ratios)
        return sum(log_ratios, self.nonlinear.compute_log_power(c, log_k, z, params))

    def _compute_exact_correction(
        self,
        tables: CosmologyTables,
        kernels: Kernels,
        steps: jump_corrections.Steps | None,
        pairs: np.ndarray,
    ) -> Array:
        """The exact minus the Limber spectra of `pairs`, which is 0 outside `_exact_bins`."""
        bins, grids = self._exact_bins, self.grids
        is_exact = self._find_exact_pairs(pairs)
        first, second = np.searchsorted(bins, pairs[is_exact]).T
        kernels, has_cross = kernels.select(bins), bool((first != second).any())
        change = beyond_limber.compute_exact_minus_limber(
            tables, grids, self._bessel_grids, kernels, cross=has_cross
        )
        autos = np.diag_indices(len(bins)) if has_cross else ...
        adjusted = self.convention.adjust_auto_spectra(change[autos], tables, grids, kernels)
        change = change.at[autos].set(adjusted)
        if steps is not None and np.isin(grids.jumps.bin_index, bins).any():
            unresolved = jump_corrections.compute_jump_clustering(tables, grids, steps, bins)
            change += unresolved if has_cross else jnp.diagonal(unresolved).T
        rows = first * len(bins) + second if has_cross else first
        change = select_rows(change.reshape(-1, grids.multipoles.size), rows)
        return matmul(np.eye(len(pairs))[:, is_exact], change)

    def _repeat_for_bins(self, values: list) -> np.ndarray:
        return np.repeat(values, [tracer.bin_count for tracer in self.tracers])

    @cached_property
    def _exact_bins(self) -> np.ndarray:
        is_exact = [isinstance(x, GalaxyTracer) and x.spin == 0 for x in self.tracers]
        return np.flatnonzero(self._repeat_for_bins(is_exact))

    @cached_property
    def _bessel_grids(self) -> beyond_limber.BesselGrids:
        samples = [x for x in self.tracers if isinstance(x, GalaxyTracer) and x.spin == 0]
        return beyond_limber.BesselGrids.from_samples(
            samples, self.grids, self.accuracy, self.convention.max_exact_multipole
        )
