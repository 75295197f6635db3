"""A posterior's global maximum, and its profiles."""

import warnings
from typing import NamedTuple

import numpy as np
import scipy
from numpy.typing import ArrayLike

from jaxemu._core.names import require_known
from jaxemu._core.ranges import Limit, enforce
from jaxemu.inference.modes import (
    create_objective,
    draw_starts,
    find_modes,
    transform_positions,
)
from jaxemu.inference.optimisation import maximise_batch
from jaxemu.inference.posterior import Posterior

_TOLERANCE = 1e-6  # A maximum on a bound is approached slowly in the unbounded space.
_PROFILE_START_COUNT = 16
_VALUE_RESOLUTION = 0.01  # A converged start confirms an unconverged one this close above it.
_ADVICE = (
    "The maximum may lie on the limit of a model's range, or the density may not be smooth."
    " Narrow the priors, or use float64."
)


class BestFit(NamedTuple):
    """A local maximum of likelihood times prior."""

    params: dict[str, float]
    log_density: float
    is_converged: bool

    def warn_unless_converged(self) -> None:
        """Issue a `RuntimeWarning` if the optimiser stopped short of a maximum."""
        if not self.is_converged:
            message = f"The optimiser did not converge, and stopped at {self.params}. {_ADVICE}"
            warnings.warn(message, RuntimeWarning, stacklevel=3)


def best_fit(posterior: Posterior, seed: int = 0) -> dict[str, float]:
    """Find the parameters with the highest likelihood times prior, among all modes.

    Args:
        posterior: The likelihoods and priors.
        seed: Of the starts of the global search.

    Returns:
        The varying parameters by name.

    Warns:
        RuntimeWarning: The optimiser did not converge at the highest point that it found.
    """
    search = find_modes(posterior, seed)
    # The search maximises the density of the unbounded space, which has no maximum on a bound.
    dispersed = draw_starts(posterior, scipy.stats.qmc.Sobol(len(posterior.names), rng=seed))
    fits = [maximise_posterior(posterior, dispersed)] + [
        maximise_posterior(posterior, centre[None], axes @ axes.T)
        for centre, axes in (mode.frame for mode in search.maxima)
    ]
    best = max(fits, key=lambda fit: fit.log_density)
    best.warn_unless_converged()
    return best.params


def maximise_posterior(
    posterior: Posterior, starts: np.ndarray, covariance: np.ndarray | None = None
) -> BestFit:
    """The highest maximum above `starts`, which like `covariance` are in the unbounded space."""
    objective = create_objective(posterior, with_jacobian=False)
    maxima = maximise_batch(objective, starts, covariance)
    best = [np.argmax(maxima.values)]
    positions, values, _, is_converged = maximise_batch(
        objective, maxima.positions[best], maxima.covariances[best], _TOLERANCE
    )
    vector = transform_positions(posterior, positions)[0][0][0].tolist()
    params = dict(zip(posterior.names, vector, strict=True))
    return BestFit(params, float(values[0]), bool(is_converged[0]))


def profile(posterior: Posterior, name: str, values: ArrayLike, seed: int = 0) -> np.ndarray:
    """Find the highest ln(likelihood times prior) at each of `values` of one parameter.

    Each value is maximised from every mode and from points spread over the prior, in one batch.

    Args:
        posterior: The likelihoods and priors.
        name: A varying parameter.
        values: Within its prior.
        seed: Of the starts.

    Returns:
        One log-density for each value, or -inf where it is out of a model's range.

    Warns:
        RuntimeWarning: The optimiser did not converge at some of `values`, which it names.
    """
    require_known([name], posterior.names, "varying parameter")
    prior, values = posterior.priors[name], np.array(values, float, ndmin=1)
    enforce([Limit(name, values, prior.low, prior.high, "of its prior.")])
    index, size = posterior.names.index(name), len(posterior.names)
    dispersed = draw_starts(posterior, scipy.stats.qmc.Sobol(size, rng=seed))
    starts = [np.tile(start, (len(values), 1)) for start in dispersed[:_PROFILE_START_COUNT]]
    for centre, axes in (mode.frame for mode in find_modes(posterior, seed).maxima):
        # Start on the ridge of the Gaussian approximation.
        ridge = axes @ axes[index] / np.sum(axes[index] ** 2)
        offsets = prior.to_real_line(values).clip(-5, 5) - centre[index]
        starts.append((centre + np.outer(offsets, ridge)).clip(-5, 5))
    held_values = {name: np.tile(values, len(starts))}
    objective = create_objective(posterior, with_jacobian=False, held_values=held_values)
    maxima = maximise_batch(objective, np.vstack(starts), tolerance=100 * _TOLERANCE)
    highest, highest_converged = (
        np.where(is_counted, maxima.values, -np.inf).reshape(len(starts), -1).max(axis=0)
        for is_counted in (True, maxima.is_converged)
    )
    if (has_failed := highest > highest_converged + _VALUE_RESOLUTION).any():
        message = f"The optimiser did not converge at {name} = {values[has_failed]}. {_ADVICE}"
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    return highest
