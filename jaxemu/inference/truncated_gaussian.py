"""The mean and covariance of a Gaussian that linear inequalities truncate.

Expectation propagation (Cunningham, Hennig & Lacoste-Julien 2011) replaces each inequality by a
Gaussian factor. It counts redundant inequalities more than once, so it serves only as the proposal
for quasi-Monte Carlo importance sampling by separation of variables (Genz 1992).
"""

from typing import Any, NamedTuple, Self

import jax
import numpy as np
import scipy

from jaxemu._core.numerics import Scalar, Values, gauss_legendre, multiply_matrices, namespace
from jaxemu._core.static import create_array_view
from jaxemu._core.whitening import Whitening

_NODES, _WEIGHTS = gauss_legendre(64)
_LOG_DENSITY_RANGE = 40.0  # The quadrature ends where the log-density has fallen by this much.
_MAX_SWEEPS, _SWEEP_TOLERANCE = 100, 1e-9
_INACTIVE_SIGMAS = 12.0  # A bound this far from the mean removes no probability.
_MAX_SIGMAS = 40.0  # A sample this far from the mean has no weight.
_RANK_TOLERANCE = 1e-9
_BATCH_SIZE, _MAX_BATCH_COUNT = 2**15, 32
_TARGET_ESS, _MIN_ESS = 2**14, 2**10


class Constraints(NamedTuple):
    """`low <= coefficients @ x <= high`, row by row. Any bound may be infinite."""

    coefficients: Any
    """NumPy arrays in this module, and JAX arrays in a traced forecast."""
    low: Any
    high: Any

    @classmethod
    def create_empty(cls, variable_count: int) -> Self:
        """No constraint at all."""
        return cls(np.empty((0, variable_count)), np.empty(0), np.empty(0))

    def select_rows(self, rows: np.ndarray) -> Constraints:
        """The constraints at the indices or boolean mask `rows`."""
        return Constraints(self.coefficients[rows], self.low[rows], self.high[rows])

    def transform(self, basis: Values) -> Constraints:
        """The constraints on y, where x = `basis` @ y."""
        return self._replace(coefficients=multiply_matrices(self.coefficients, basis))

    def concatenate(self, other: Constraints) -> Constraints:
        """The rows of both."""
        return Constraints(
            *map(namespace(*self, *other).concatenate, zip(self, other, strict=True))
        )

    def compute_uniform_precision(self) -> np.ndarray:
        """The precision matrix of Gaussians with the variance of each interval, width^2 / 12."""
        return self.coefficients.T * (12 / (self.high - self.low) ** 2) @ self.coefficients


def compute_truncated_moments(
    precision: np.ndarray, linear_term: np.ndarray, constraints: Constraints
) -> tuple[np.ndarray, np.ndarray]:
    """Compute the moments of exp(linear_term @ x - x @ precision @ x / 2) within `constraints`.

    The result is deterministic, and exact if no bound is near the mean.

    Args:
        precision: A positive semi-definite matrix. Finite intervals must bound its null space.
        linear_term: A vector in the range of `precision`.
        constraints: The region.

    Returns:
        The mean and the covariance.

    Raises:
        ValueError: The region is empty, or too thin to integrate over.
    """
    constraints = constraints.select_rows(constraints.coefficients.any(axis=1))
    # In these variables every matrix is well conditioned, whatever the units of x.
    basis = _compute_covariance_root(precision + constraints.compute_uniform_precision())
    constraints = constraints.transform(basis)
    precision, linear_term = basis.T @ precision @ basis, linear_term @ basis
    _require_feasible(constraints)
    mean, root, sites = _propagate_expectations(precision, linear_term, constraints)

    # The variables z, with x = mean + root @ z, are unit normal in the approximation.
    offsets = constraints.coefficients @ mean
    coefficients = constraints.coefficients @ root
    stds = np.linalg.norm(coefficients, axis=1)
    low, high = (constraints.low - offsets) / stds, (constraints.high - offsets) / stds
    active = np.minimum(-low, high) < _INACTIVE_SIGMAS
    covariance = np.eye(len(mean))
    if active.any():
        standardised = Constraints(coefficients / stds[:, None], low, high).select_rows(active)
        sites = np.array([sites[0] * stds**2, (sites[1] - sites[0] * offsets) * stds])
        shift, correction = _estimate_correction(standardised, sites[:, active])
        mean, covariance = mean + root @ shift, covariance + correction
    covariance = basis @ root @ covariance @ root.T @ basis.T
    return basis @ mean, (covariance + covariance.T) / 2


def compute_interval_moments(
    precision: Scalar, linear_term: Scalar, low: Scalar, high: Scalar
) -> tuple[Scalar, Scalar]:
    """The mean and variance of exp(linear_term x - precision x^2 / 2) on [`low`, `high`].

    Closed forms cancel in far tails and narrow intervals. Quadrature about the mode does not.
    """
    xp = namespace(precision, linear_term, low, high)
    # The result does not depend on the origin and the extent of the quadrature.
    detach = (lambda x: x) if xp is np else jax.lax.stop_gradient
    precision = xp.maximum(precision, 1e-100 if xp is np else 1e-20)
    mode = detach(xp.minimum(xp.maximum(linear_term / precision, low), high))
    slope, drop = linear_term - precision * mode, 2 * _LOG_DENSITY_RANGE
    reach = detach(drop / (abs(slope) + xp.sqrt(slope**2 + drop * precision)))
    start, end = xp.maximum(low - mode, -reach), xp.minimum(high - mode, reach)
    offsets = start + (end - start) * create_array_view(_NODES)
    weights = create_array_view(_WEIGHTS) * xp.exp(offsets * (slope - precision * offsets / 2))
    shift = (weights * offsets).sum() / weights.sum()
    return mode + shift, (weights * (offsets - shift) ** 2).sum() / weights.sum()


def _require_feasible(constraints: Constraints) -> None:
    if (constraints.low <= 0).all() and (constraints.high >= 0).all():
        return
    objective = np.zeros(constraints.coefficients.shape[1])
    program = scipy.optimize.milp(objective, bounds=(-np.inf, np.inf), constraints=[constraints])
    if not program.success:
        raise ValueError("No point satisfies all the bounds. Check that the priors overlap.")


def _compute_covariance_root(precision: np.ndarray) -> np.ndarray:
    """R, such that R @ R.T is the inverse of `precision`."""
    return np.asarray(Whitening.from_covariance(precision).compute_matrix()).T


def _propagate_expectations(
    precision: np.ndarray, linear_term: np.ndarray, constraints: Constraints
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The approximation's mean and covariance root, and its sites' precisions and linear terms."""
    coefficients, low, high = constraints
    sites = np.array([12 / (high - low) ** 2, np.zeros(len(low))])
    change = np.inf
    for sweep in range(_MAX_SWEEPS + 1):
        root = _compute_covariance_root(precision + coefficients.T * sites[0] @ coefficients)
        covariance = root @ root.T
        mean = covariance @ (linear_term + sites[1] @ coefficients)
        if change < _SWEEP_TOLERANCE or sweep == _MAX_SWEEPS:
            break
        change = 0.0
        for index, row in enumerate(coefficients):
            column = covariance @ row
            old_mean, old_variance = row @ mean, row @ column
            cavity = np.array([1, old_mean]) / old_variance - sites[:, index]
            new_mean, new_variance = compute_interval_moments(*cavity, low[index], high[index])
            sites[:, index] = np.array([1, new_mean]) / new_variance - cavity
            mean += column * (new_mean - old_mean) / old_variance
            covariance += np.outer(column, column) * (new_variance - old_variance) / old_variance**2
            shift = abs(new_mean - old_mean) / np.sqrt(old_variance)
            change = max(change, shift, abs(new_variance / old_variance - 1))
    return mean, root, sites


def _estimate_correction(
    constraints: Constraints, sites: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """What replacing `sites` by `constraints` adds to the mean and covariance of a unit normal."""
    # Pivoting puts the tightest constraints first, and makes the result independent of the basis.
    priorities = np.maximum(sites[0], 0) + 1e-3
    rotation, triangle, _ = scipy.linalg.qr(
        constraints.coefficients.T * priorities, mode="economic", pivoting=True
    )
    rotation = rotation * np.where(np.diag(triangle) < 0, -1, 1)
    rotation = rotation[:, np.abs(constraints.coefficients @ rotation).max(0) > _RANK_TOLERANCE]
    constraints = constraints.transform(rotation)

    sobol = scipy.stats.qmc.Sobol(rotation.shape[1], rng=0)
    batches, ess = [], 0.0
    while ess < _TARGET_ESS and len(batches) < _MAX_BATCH_COUNT:
        quantiles = sobol.random(_BATCH_SIZE) + 2.0 ** -(sobol.bits + 1)  # Never 0 or 1.
        batches.append((quantiles, *_sample_sequentially(quantiles, constraints, sites)))
        log_weights = np.concatenate([batch[2] for batch in batches])
        weights = np.exp(log_weights - log_weights.max(initial=-1e300))
        ess = weights.sum() ** 2 / max(weights @ weights, 1)
    if ess < _MIN_ESS:
        raise ValueError(
            f"The bounds leave too thin a region to integrate over: the effective sample size is"
            f" {ess:.0f}, below {_MIN_ESS}. Check that the priors overlap, or fix a parameter."
        )
    quantiles, samples, _ = map(np.concatenate, zip(*batches, strict=True))
    # The untruncated samples are a control variate, so the noise vanishes as the bounds widen.
    controls = scipy.special.ndtri(quantiles)
    shift = weights @ samples / weights.sum() - controls.mean(axis=0)
    correction = np.cov(samples.T, aweights=weights, bias=True) - np.cov(controls.T, bias=True)
    return rotation @ shift, rotation @ np.atleast_2d(correction) @ rotation.T


def _sample_sequentially(
    quantiles: np.ndarray, constraints: Constraints, sites: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Samples within `constraints`, one variable after another, and their log importance weights.

    Each constraint bounds the last variable that it involves, and its site is divided out there.
    """
    involved = np.abs(constraints.coefficients) > _RANK_TOLERANCE
    last_variable = involved.shape[1] - 1 - involved[:, ::-1].argmax(axis=1)
    samples, log_weights = np.zeros(quantiles.shape, order="F"), np.zeros(len(quantiles))
    for index, quantile in enumerate(quantiles.T):
        rows = last_variable == index
        coefficients, low, high = constraints.select_rows(rows)
        (site_precisions, site_terms), slopes = sites[:, rows], coefficients[:, index]
        offsets = samples[:, :index] @ coefficients[:, :index].T
        ends = np.array([low - offsets, high - offsets]) / slopes
        start = ends.min(axis=0).max(axis=1, initial=-_MAX_SIGMAS)
        end = ends.max(axis=0).min(axis=1, initial=_MAX_SIGMAS)
        is_empty = end - start < 1e-9
        start, end = np.where(is_empty, -1, start), np.where(is_empty, 1, end)

        std = max(1 - site_precisions @ slopes**2, 1e-6) ** -0.5
        mean = std**2 * ((site_precisions * offsets - site_terms) @ slopes)
        scores, log_mass = _invert_truncated_cdf(quantile, (start - mean) / std, (end - mean) / std)
        samples[:, index] = np.clip(mean + std * scores, start, end)
        values = offsets + np.outer(samples[:, index], slopes)
        log_sites = values @ site_terms - values**2 @ site_precisions / 2
        log_weights += (scores**2 - samples[:, index] ** 2) / 2 + log_mass - log_sites
        log_weights[is_empty] = -np.inf
    return samples, log_weights


def _invert_truncated_cdf(
    quantile: np.ndarray, low: np.ndarray, high: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The `quantile` of a unit normal on [`low`, `high`], and the log of that interval's mass."""
    is_mirrored = low + high > 0  # The CDF keeps its precision only in the lower tail.
    low, high = np.where(is_mirrored, -high, low), np.where(is_mirrored, -low, high)
    log_upper = scipy.special.log_ndtr(high)
    fraction = -np.expm1(scipy.special.log_ndtr(low) - log_upper)
    above = np.where(is_mirrored, quantile, 1 - quantile)
    scores = scipy.special.ndtri_exp(log_upper + np.log1p(-above * fraction))
    return np.where(is_mirrored, -scores, scores), log_upper + np.log(fraction)
