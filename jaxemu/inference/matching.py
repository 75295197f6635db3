"""Least-squares fits that compile, for many data vectors at once."""

from collections.abc import Mapping
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from jaxemu._core.batching import in_chunks
from jaxemu._core.checked_methods import call_unchecked
from jaxemu._core.dynamic import convert_leaves
from jaxemu._core.names import require_known
from jaxemu._core.numerics import as_float, matmul
from jaxemu._core.ranges import are_constraints_satisfied, enforce_concrete, nan_unless
from jaxemu._core.static import jit_with_lru_cache
from jaxemu.inference.posterior import Posterior
from jaxemu.inference.target import COMPILATION_CACHE_SIZE
from jaxemu.likelihoods.base import Likelihood
from jaxemu.likelihoods.gaussian import GaussianLikelihood
from jaxemu.model import Params

# Up to this many rows, XLA's optimisation of CPU code takes about as long as it saves, or longer.
_MAX_UNOPTIMISED_ROW_COUNT = 1000


class LeastSquaresFit(NamedTuple):
    """A local maximum of likelihood times prior. `params` and `chi2` are NaN unless `converged`."""

    params: dict[str, Array]
    chi2: Array
    """Of the data, without the priors."""
    converged: Array
    """Whether the solver met its tolerance, at a point within the models' ranges."""
    at_bound: Array
    """Whether a parameter lies on a bound."""


class Matches(NamedTuple):
    """Each array has an entry for each vector: NaN if its fit is out of range or not converged."""

    params: dict[str, np.ndarray]
    chi2: np.ndarray


def fit_least_squares(posterior: Posterior, start: Params) -> LeastSquaresFit:
    """Maximise likelihood times prior by Levenberg-Marquardt, within the bounds of the priors.

    Unlike `best_fit` it is a local search, and works under `jit`, `vmap` and `grad`:
    `jax.vmap(lambda data: fit_least_squares(posterior.with_data(data), start))(mock_vectors)`.

    Args:
        posterior: Of Gaussian likelihoods. Its data and priors may be traced.
        start: The varying parameters. Those that are left out take their defaults.

    Returns:
        The fit, with the solver's report.

    Raises:
        TypeError: A likelihood is not Gaussian.
        OutOfRangeError: A concrete value in `start` is out of range.
    """
    for likelihood in posterior.likelihoods:
        if type(likelihood).log_likelihood is not GaussianLikelihood.log_likelihood:
            raise TypeError(
                f"{type(likelihood).__name__} is not a sum of squares. Use best_fit instead."
            )
    start = posterior.fill_defaults(start)
    enforce_concrete(posterior.limits, start)
    return _fit_posterior(posterior, as_float([*start.values()]))


def match_vectors(
    likelihood: GaussianLikelihood,
    vectors: ArrayLike,
    start: Mapping[str, ArrayLike],
    fixed: Mapping[str, ArrayLike],
) -> Matches:
    """Fit the parameters in `start` to each row of `vectors`, within the model's ranges.

    It is `fit_least_squares` of `likelihood.with_data(row)` without priors.

    Args:
        likelihood: Gives the model, the covariance and the mask.
        vectors: Shape (row, entry).
        start: The first guess of each free parameter: a number, or an array with one for each row.
        fixed: The values of other parameters, likewise.

    Returns:
        The best fits and their chi-squared.

    Raises:
        ValueError: A name is unknown, or the rows do not have the size of the data.
    """
    require_known([*start, *fixed], likelihood.ranges, "parameter")
    rows = np.array(vectors, float, ndmin=2)
    if rows.shape[1:] != likelihood.data.shape:
        raise ValueError(
            f"vectors has shape {rows.shape}, but the data have {likelihood.data.shape}"
        )
    # The free parameters come first, and their values override those in `fixed`.
    columns = {n: np.asarray(x, float) for n, x in {**start, **fixed, **start}.items()}
    shape = np.broadcast_shapes(rows.shape[:1], *(column.shape for column in columns.values()))
    table = np.stack([np.broadcast_to(x, shape).ravel() for x in columns.values()], axis=1)
    rows = np.broadcast_to(rows, (*shape, rows.shape[1])).reshape(-1, rows.shape[1])
    # Without its data, the likelihood skips the model's subspace, which takes a second to build.
    is_small_batch = len(rows) <= _MAX_UNOPTIMISED_ROW_COUNT and jax.default_backend() == "cpu"
    fits = (_fit_rows_unoptimised if is_small_batch else _fit_rows_optimised)(
        likelihood._drop_data(),
        rows[:, likelihood.mask],
        table,
        names=tuple(columns),
        free_count=len(start),
    )
    *values, chi2 = (column.reshape(shape) for column in np.array(fits).T)
    return Matches(dict(zip(start, values, strict=True)), chi2)


@jit_with_lru_cache(COMPILATION_CACHE_SIZE)
def _fit_posterior(posterior: Posterior, start: Array) -> LeastSquaresFit:
    from jaxemu.inference.bounded_solver import solve_bounded_least_squares  # Slow to import.

    def fit(arguments: tuple[Posterior, Array]) -> LeastSquaresFit:
        posterior, start = arguments
        priors = convert_leaves(posterior._prior_table)

        def get_params(vector: Array) -> dict[str, Array]:
            return dict(zip(posterior.names, vector, strict=True))

        def compute_residuals(vector: Array) -> Array:
            params = get_params(vector)
            parts = [
                _compute_residuals(x, posterior.inputs(x, params)) for x in posterior.likelihoods
            ]
            return jnp.concatenate([*parts, priors.compute_residuals(vector)])

        bounds = as_float(priors.bounds)
        scales = _compute_scales(bounds, as_float(priors.gaussians[1]))
        solution = solve_bounded_least_squares(compute_residuals, start, bounds, scales)
        chi2 = posterior.compute_chi2(get_params(solution.position))
        is_converged = solution.is_converged & jnp.isfinite(chi2)
        nan_mask = nan_unless(is_converged)
        params = get_params(solution.position * nan_mask)
        return LeastSquaresFit(params, chi2 * nan_mask, is_converged, solution.is_at_bound)

    return in_chunks(fit)((posterior, start))


def _fit_rows(
    likelihood: GaussianLikelihood,
    rows: Array,
    table: Array,
    names: tuple[str, ...],
    free_count: int,
) -> Array:
    """For each of `rows` of the entries in use, the first `free_count` parameters and chi-squared.

    `table` (row, name) holds their first guesses, followed by the fixed values. The program holds
    the model once: chi-squared comes from the solver, not from a further evaluation.
    """
    from jaxemu.inference.bounded_solver import solve_bounded_least_squares

    @jax.jit  # `in_chunks` calls it several times.
    def fit(arguments: tuple[Array, Array]) -> Array:
        data, values = arguments

        def get_params(vector: Array) -> dict[str, Array]:
            return dict(zip(names, [*vector, *values[free_count:]], strict=True))

        def compute_residuals(vector: Array) -> Array:
            mean = call_unchecked(likelihood.moments, likelihood.complete(get_params(vector)))[0]
            return matmul(likelihood.whitening, mean - data)

        bounds = as_float([likelihood.ranges[name] for name in names[:free_count]]).T
        position, is_converged, is_at_bound, chi2 = solve_bounded_least_squares(
            compute_residuals,
            values[:free_count],
            bounds,
            _compute_scales(bounds),
            is_differentiable=False,
        )
        is_in_range = are_constraints_satisfied(likelihood.limits(get_params(position)))
        nan_mask = nan_unless(is_converged & is_in_range & ~is_at_bound & jnp.isfinite(chi2))
        return jnp.append(position, chi2) * nan_mask

    return jax.vmap(in_chunks(fit))((rows, table))


_fit_rows_optimised, _fit_rows_unoptimised = (
    jit_with_lru_cache(
        COMPILATION_CACHE_SIZE, static_argnames=("names", "free_count"), compiler_options=options
    )(_fit_rows)
    for options in (None, {"xla_backend_optimization_level": 0})
)


def _compute_residuals(likelihood: Likelihood, params: Params) -> Array:
    assert isinstance(likelihood, GaussianLikelihood)
    return call_unchecked(likelihood._compute_residuals, likelihood.complete(params))[0]


def _compute_scales(bounds: Array, inverse_stds: Array | float = 0.0) -> Array:
    """For each parameter, the lesser of its range and its prior's std, or 1 if it has neither."""
    inverse_scales = jnp.maximum(inverse_stds, 1 / (bounds[1] - bounds[0]))
    return jnp.where((inverse_scales > 0) & (inverse_scales < jnp.inf), 1 / inverse_scales, 1)
