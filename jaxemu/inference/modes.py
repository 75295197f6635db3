"""The first stage of a sampler: a global search for the modes of a posterior."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy
from jax import Array

from jaxemu._core.batching import in_batches
from jaxemu._core.dynamic import Skeleton
from jaxemu._core.ranges import enforce_concrete
from jaxemu._core.static import jit_with_lru_cache
from jaxemu.inference.optimisation import (
    Objective,
    fit_laplace_approximations,
    get_min_width,
    maximise_batch,
)
from jaxemu.inference.posterior import Posterior
from jaxemu.inference.target import COMPILATION_CACHE_SIZE, LaplaceApproximation, Target

START_COUNT = 64
MAX_MODE_COUNT = 16

_MAX_ROUND_COUNT, _ROUGH_ROUND_COUNT = 4, 16
_ROUGH_FRACTION = 0.35  # Optimisers that stall account for up to about half of this.
_VALUE_RESOLUTION = 0.02
_MAX_MAXIMUM_COUNT, _MAX_UNRESOLVED_COUNT = 32, 1
_MAX_START_BATCH_COUNT = 16  # Of `START_COUNT` draws, in which to look for finite ones.
_NEGLIGIBLE_WEIGHT = 1e-4  # Of the heaviest mode's. It allows for an error of 100 in Laplace's.
_SIGNIFICANT_WEIGHT = 1e-2
_BARRIER = 1.0  # A drop of the log-density that separates two maxima.
_MAX_LOG_VOLUME_RATIO = 3.0  # A chain rarely passes between a spike and a plateau.
_SEGMENT_FRACTIONS = np.linspace(0, 1, 10)[1:-1]


class Mode(NamedTuple):
    """A local maximum of `Posterior.real_space_log_density`."""

    frame: LaplaceApproximation
    """Laplace's approximation, in the unbounded space."""
    log_density: float
    start_count: int
    """How many starts converged to it."""

    @property
    def log_volume(self) -> float:
        """ln of the integral of its Gaussian approximation over the density at the centre."""
        return np.linalg.slogdet(np.sqrt(2 * np.pi) * self.frame.axes)[1]

    @property
    def log_evidence(self) -> float:
        """ln of the integral of its Gaussian approximation."""
        return self.log_density + self.log_volume


class ModeSearch(NamedTuple):
    """What `find_modes` returns."""

    maxima: list[Mode]
    """The distinct maxima, the heaviest first. They include the highest, however light."""
    modes: list[Mode]
    """Those that hold enough of the posterior's mass to be sampled."""
    is_complete: bool
    """False if there are too many modes to keep, or if the search suggests unseen ones."""


@dataclass(frozen=True)
class _Density:
    """Equal for posteriors that differ only in data and priors, which share compiled code."""

    skeleton: Skeleton

    def __call__(self, arrays: Any, vector: Array) -> Array:
        posterior = self.skeleton.combine(arrays)
        return posterior.log_density(dict(zip(posterior.names, vector, strict=True)))


def create_target(posterior: Posterior) -> Target:
    """The posterior as a density of vectors of its parameters."""
    partitioned = posterior._partition()
    return Target(_Density(partitioned.skeleton), partitioned.arrays)


def create_objective(
    posterior: Posterior,
    *,
    with_jacobian: bool,
    held_values: Mapping[str, np.ndarray] | None = None,
) -> Objective:
    """The log-density as a function of positions in the unbounded space.

    Args:
        posterior: Its compiled gradient is the sampler's, to which the chain rule is applied.
        with_jacobian: Whether it is the density of the positions, or that of the parameters.
        held_values: Parameters that are held, with a value for each start.
    """

    def evaluate(positions: np.ndarray, start_indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        (vectors, log_jacobians), derivatives = transform_positions(posterior, positions)
        for name, values in (held_values or {}).items():
            index = posterior.names.index(name)
            vectors[:, index], derivatives[0][:, index] = values[start_indices], 0
        values, gradients = create_target(posterior).evaluate(vectors)
        gradients = np.vecmat(gradients, derivatives[0])
        if not with_jacobian:
            return values, gradients
        is_finite = np.isfinite(values) & np.isfinite(log_jacobians)
        return (
            np.where(is_finite, values, -np.inf) + np.where(is_finite, log_jacobians, 0),
            np.where(is_finite[:, None], gradients + derivatives[1], 0),
        )

    return evaluate


def transform_positions(posterior: Posterior, positions: np.ndarray) -> tuple[Any, Any]:
    """For each row, the parameters and ln |d parameters / d position|, and their derivatives."""
    return in_batches(partial(_transform_batch, posterior), positions, batch_size=START_COUNT)


def convert_approximation(
    posterior: Posterior, frame: LaplaceApproximation
) -> LaplaceApproximation:
    """A `frame` in the unbounded space, made linear in the parameters themselves."""
    (centres, _), (jacobians, _) = transform_positions(posterior, frame.centre[None])
    return LaplaceApproximation(centres[0].astype(float), jacobians[0] @ frame.axes)


def find_modes(posterior: Posterior, seed: int = 0) -> ModeSearch:
    """Maximise from `START_COUNT` points spread over the prior, and keep the distinct modes.

    A maximum that a single start found suggests others that none did. The search takes further
    starts while such maxima have any weight, and many more if most starts end at one.
    """
    objective = create_objective(posterior, with_jacobian=True)
    sequence, modes, is_rough = scipy.stats.qmc.Sobol(len(posterior.names), rng=seed), [], False
    for round_count in range(1, _ROUGH_ROUND_COUNT + 1):
        starts = draw_starts(posterior, sequence)
        positions, values, *_ = maximise_batch(objective, starts)
        modes = _add_modes(objective, modes, positions, values)
        modes.sort(key=lambda mode: -mode.log_evidence)
        if _are_degenerate(modes):
            return ModeSearch(modes, [_create_diffuse_mode(objective, starts)], is_complete=False)
        weights = np.exp([mode.log_evidence - modes[0].log_evidence for mode in modes])
        is_rare = np.array([mode.start_count == 1 for mode in modes])
        rare_weight = weights[is_rare].sum() / weights.sum()
        is_rough |= _compute_unique_fraction(values) > _ROUGH_FRACTION
        if not is_rough and (rare_weight < _SIGNIFICANT_WEIGHT or round_count == _MAX_ROUND_COUNT):
            break
    count = min(np.count_nonzero(weights > _NEGLIGIBLE_WEIGHT), MAX_MODE_COUNT)
    lost_weight = max(rare_weight, weights[count:].sum() / weights.sum())
    return ModeSearch(modes, modes[:count], bool(lost_weight < _SIGNIFICANT_WEIGHT))


def _compute_unique_fraction(values: np.ndarray) -> float:
    """The fraction of the starts that end far below the best, at a value that no other reaches.

    By the Good-Turing estimate, that is the chance that one more start finds a new maximum.
    """
    is_unique = np.sum(np.abs(values[:, None] - values) < _VALUE_RESOLUTION, axis=1) == 1
    return float(np.mean(is_unique & (values < values.max() + np.log(_NEGLIGIBLE_WEIGHT))))


def draw_starts(posterior: Posterior, sequence: Any) -> np.ndarray:
    """Up to `START_COUNT` points of the prior, by a Sobol `sequence`, where the density is finite.

    Raises:
        ValueError: It is finite at none of many points.
    """
    objective = create_objective(posterior, with_jacobian=True)
    starts = np.empty((0, len(posterior.names)))
    for _ in range(_MAX_START_BATCH_COUNT):
        draws = scipy.special.ndtri(sequence.random(START_COUNT).clip(1e-4, 1 - 1e-4))
        starts = np.vstack([starts, draws[objective(draws, np.arange(START_COUNT))[0] > -np.inf]])
        if len(starts) >= START_COUNT:
            break
    if not len(starts):
        enforce_concrete(posterior.limits, posterior.from_real_space(np.zeros(starts.shape[1]))[0])
        raise ValueError(
            "The log-likelihood or its gradient is not finite at any of"
            f" {_MAX_START_BATCH_COUNT * START_COUNT} points of the prior."
        )
    return starts[:START_COUNT]


def _are_degenerate(maxima: list[Mode]) -> bool:
    """Whether there are too many to list, or several that are too narrow to resolve."""
    widths = np.array([np.linalg.norm(mode.frame.axes, axis=0).min() for mode in maxima])
    unresolved_count = np.count_nonzero(widths < 10 * get_min_width())
    return len(maxima) > _MAX_MAXIMUM_COUNT or bool(unresolved_count > _MAX_UNRESOLVED_COUNT)


def _create_diffuse_mode(objective: Objective, starts: np.ndarray) -> Mode:
    """A wide frame at the best start, for a posterior whose maxima say nothing of its mass.

    In a funnel, for example, each start ends at a different point of the neck.
    """
    values = objective(starts, np.arange(len(starts)))[0]
    return Mode(
        LaplaceApproximation(starts[np.argmax(values)], 0.1 * np.eye(starts.shape[1])),
        values.max(),
        1,
    )


def _add_modes(
    objective: Objective, modes: list[Mode], positions: np.ndarray, values: np.ndarray
) -> list[Mode]:
    """`modes`, with each of the maxima at `positions` counted for its own mode or as a new one."""
    modes, log_prior_volume = list(modes), positions.shape[1] * np.log(2 * np.pi) / 2
    for index in np.argsort(-values):
        position, value = positions[index], values[index]
        heaviest = max((mode.log_evidence for mode in modes), default=-np.inf)
        if _are_degenerate(modes):
            break
        if value + log_prior_volume < heaviest + np.log(_NEGLIGIBLE_WEIGHT):
            break  # Not even the whole prior at this density would matter.
        if (owner := _find_nearby_mode(modes, position, value)) is None:
            # An optimiser can stall on a ridge, from which the true curvature takes it further.
            (frame,), (value,) = fit_laplace_approximations(objective, position[None])
            candidate = Mode(frame, float(value), 1)
            if (owner := _find_connected_mode(objective, modes, candidate)) is None:
                modes.append(candidate)
                continue
        modes[owner] = modes[owner]._replace(start_count=modes[owner].start_count + 1)
    return modes


def _find_nearby_mode(modes: list[Mode], position: np.ndarray, value: float) -> int | None:
    """The index of a mode within one standard deviation of `position`, and of about its `value`."""
    for index, mode in enumerate(modes):
        distance = np.linalg.norm(np.linalg.solve(mode.frame.axes, position - mode.frame.centre))
        if distance < 1 and abs(value - mode.log_density) < _BARRIER:
            return index
    return None


def _find_connected_mode(objective: Objective, modes: list[Mode], candidate: Mode) -> int | None:
    """The index of a mode of about the volume of `candidate`, with no barrier between the two."""
    position = candidate.frame.centre
    if (nearby := _find_nearby_mode(modes, position, candidate.log_density)) is not None:
        return nearby
    for index, mode in enumerate(modes):
        if abs(mode.log_volume - candidate.log_volume) < _MAX_LOG_VOLUME_RATIO:
            segment = position + np.outer(_SEGMENT_FRACTIONS, mode.frame.centre - position)
            lowest = objective(segment, np.zeros(len(segment), int))[0].min()
            if lowest > min(candidate.log_density, mode.log_density) - _BARRIER:
                return index
    return None


@jit_with_lru_cache(COMPILATION_CACHE_SIZE)
@partial(jax.vmap, in_axes=(None, 0))
def _transform_batch(posterior: Posterior, position: Array) -> tuple[Any, Any]:
    def transform(position: Array) -> tuple[Any, Any]:
        params, log_prior = posterior.from_real_space(position)
        result = jnp.array([*params.values()]), log_prior - posterior.log_prior(params)
        return result, result

    return jax.jacfwd(transform, has_aux=True)(position)[::-1]
