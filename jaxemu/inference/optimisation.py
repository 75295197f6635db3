"""Local maxima of a log-density from many starts at once, and its curvature there.

The iteration runs on the host, so that it shares the sampler's compiled gradient, keeps its own
algebra in float64, and evaluates only the rows that have not converged.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from jaxemu.inference.target import LaplaceApproximation

Objective = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]
"""From positions, and the index of the start that each belongs to, to values and gradients."""

_MAX_STEP = 1.0  # In any coordinate. Longer steps would jump to where a bounded prior is flat.
_VALUE_NOISE = 0.05  # Below this change, the gradients judge a step: float32 values cannot.
_STALLED_STEP_COUNT = 4
_MAX_REMAINING_GAIN = 0.05  # Of the log-density, by the quadratic model at a converged maximum.
_REFINEMENT_STEP_COUNT = 30  # After each measurement of the curvature.
_HESSIAN_STEP = 0.3  # Of the finite differences, in standard deviations.


class Maxima(NamedTuple):
    """Each array has a leading axis of starts."""

    positions: np.ndarray
    values: np.ndarray
    covariances: np.ndarray
    """Estimates of minus the inverse Hessian."""
    is_converged: np.ndarray
    """False if the steps ran out, or shrank to nothing while the gradient promised a gain."""


def maximise_batch(
    objective: Objective,
    starts: np.ndarray,
    covariances: np.ndarray | None = None,
    tolerance: float = 1e-3,
    max_step_count: int | None = None,
) -> Maxima:
    """Run BFGS with backtracking from each row of `starts`, all in the same batched evaluations.

    Args:
        objective: The log-density, in coordinates in which the prior's width is about 1.
        starts: Shape (start, coordinate). One whose value is -inf stays where it is.
        covariances: The first estimate of minus the inverse Hessian. The default is the identity.
        tolerance: A row stops once several steps in a row gain less than this.
        max_step_count: The default grows with the number of coordinates.
    """
    count, size = starts.shape
    positions = np.array(starts, float)
    values, gradients = objective(positions, np.arange(count))
    initial = np.eye(size) if covariances is None else covariances
    covariances = np.array(np.broadcast_to(initial, (count, size, size)))
    fractions, stalled_counts = np.ones(count), np.where(values > -np.inf, 0, _STALLED_STEP_COUNT)
    for _ in range(max_step_count or 200 + 20 * size):
        if not len(active := np.flatnonzero(stalled_counts < _STALLED_STEP_COUNT)):
            break
        steps = np.matvec(covariances[active], gradients[active])
        longest = np.maximum(np.abs(steps).max(axis=1) / _MAX_STEP, 1)
        steps *= (fractions[active] / longest)[:, None]
        new_values, new_gradients = objective(positions[active] + steps, active)
        linear_gains, gains = np.vecdot(gradients[active], steps), new_values - values[active]
        trapezoid_gains = (linear_gains + np.vecdot(new_gradients, steps)) / 2
        gains = np.where(np.abs(gains) < _VALUE_NOISE, trapezoid_gains, gains)
        is_accepted = gains > 1e-4 * linear_gains
        stalled_counts[active] = np.where(linear_gains < tolerance, stalled_counts[active] + 1, 0)
        # After a rejection, go to the maximum of the parabola along the step.
        shortfalls = np.maximum(linear_gains - gains, 1e-300)
        shrinkage = (linear_gains / (2 * shortfalls)).clip(0.1, 0.5)
        fractions[active] = np.where(is_accepted, 1, fractions[active] * shrinkage)
        moved, steps = active[is_accepted], steps[is_accepted]
        covariances[moved] = _update_covariances(
            covariances[moved], steps, gradients[moved] - new_gradients[is_accepted]
        )
        positions[moved] += steps
        values[moved], gradients[moved] = new_values[is_accepted], new_gradients[is_accepted]
    remaining_gains = np.vecdot(gradients, np.matvec(covariances, gradients)) / 2
    is_converged = (stalled_counts >= _STALLED_STEP_COUNT) & (remaining_gains < _MAX_REMAINING_GAIN)
    return Maxima(positions, values, covariances, is_converged)


def fit_laplace_approximations(
    objective: Objective, starts: np.ndarray, max_width: float = 1.0
) -> tuple[list[LaplaceApproximation], np.ndarray]:
    """The Gaussian approximation at the maximum above each of `starts`, and the values there.

    No direction is wider than `max_width`, which is the prior's width for a `Posterior`, or
    narrower than `get_min_width()`.
    """
    count, size = starts.shape
    positions, axes = starts, np.broadcast_to(0.01 * max_width * np.eye(size), (count, size, size))
    for _ in range(3):
        axes = _measure_axes(objective, positions, axes, max_width)
        positions, values, *_ = maximise_batch(
            objective, positions, axes @ axes.mT, max_step_count=_REFINEMENT_STEP_COUNT
        )
    return [LaplaceApproximation(*pair) for pair in zip(positions, axes, strict=True)], values


def get_min_width() -> float:
    """The narrowest mode that finite differences resolve in the current precision."""
    return 8 * float(jnp.finfo(jnp.result_type(float)).eps)


def _measure_axes(
    objective: Objective, positions: np.ndarray, axes: np.ndarray, max_width: float
) -> np.ndarray:
    """From differences of the gradient along `axes`, which average over float32's noise."""
    count, size = positions.shape
    offsets = _HESSIAN_STEP * np.stack([-axes.mT, axes.mT], axis=1)
    rows = (positions[:, None, None] + offsets).reshape(-1, size)
    gradients = objective(rows, np.repeat(np.arange(count), 2 * size))[1].reshape(offsets.shape)
    hessians = np.linalg.solve(axes.mT, gradients[:, 0] - gradients[:, 1]) / (2 * _HESSIAN_STEP)
    curvatures, directions = np.linalg.eigh((hessians + hessians.mT) / 2)
    return directions / np.sqrt(curvatures.clip(max_width**-2, get_min_width() ** -2))[:, None]


def _update_covariances(
    covariances: np.ndarray, steps: np.ndarray, gradient_drops: np.ndarray
) -> np.ndarray:
    """The BFGS update. Where the density is convex along a step, the next may be longer."""
    curvatures = np.vecdot(steps, gradient_drops)[:, None, None]
    is_concave = curvatures > 1e-12
    weighted_steps = steps[:, :, None] / np.where(is_concave, curvatures, np.inf)
    projectors = np.eye(steps.shape[1]) - weighted_steps * gradient_drops[:, None]
    updated = projectors @ covariances @ projectors.mT + weighted_steps * steps[:, None]
    return np.where(is_concave, updated, 2 * covariances)
