"""Fisher matrices and parameter biases of a posterior, by automatic differentiation."""

from collections.abc import Sequence
from typing import Any, NamedTuple, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from jaxemu._core.checked_methods import call_unchecked
from jaxemu._core.numerics import Scalar, Values, as_float, multiply_matrices, namespace
from jaxemu._core.ranges import are_constraints_satisfied, enforce_concrete, nan_unless
from jaxemu._core.static import jit_with_lru_cache
from jaxemu._core.tracing import holds_tracers
from jaxemu.inference.fisher_matrix import Fisher
from jaxemu.inference.posterior import Posterior
from jaxemu.inference.target import COMPILATION_CACHE_SIZE
from jaxemu.inference.traced_fisher import TracedFisher
from jaxemu.inference.truncated_gaussian import Constraints
from jaxemu.model import Params
from jaxemu.priors import is_unbounded


class _Linearisation(NamedTuple):
    jacobians: Sequence[Values]
    """For each likelihood, with shape (entry in use, parameter)."""
    covariances: Sequence[Values]
    derived: dict[str, tuple[Any, Values]]
    outside_simulations: dict[str, Any]
    is_valid: Any


def fisher(posterior: Posterior, at: Params) -> Fisher:
    """Compute J^T C^-1 J, summed over the likelihoods, plus the precision of the Gaussian priors.

    The covariance is held at its value at `at`: its own dependence on the parameters is not
    counted as information.

    Args:
        posterior: Its models, covariances and priors may be built from traced values.
        at: The varying parameters. Those that are left out take their defaults.

    Returns:
        The forecast, truncated at the bounds of the priors. Under `jit`, `grad` or `vmap` its
        members are JAX arrays, the bounds count by expectation propagation alone, and it has no
        `summary` or `to_getdist`.

    Raises:
        OutOfRangeError: A concrete value in `at` is out of range. Traced values give NaN.
    """
    return cast("Fisher", _compute_forecast(posterior, at)[0])


def parameter_bias(
    posterior: Posterior, at: Params, systematics: Sequence[ArrayLike | None]
) -> dict[str, Scalar]:
    """Compute the shift of each posterior mean by an unmodelled systematic.

    Args:
        posterior: As for `fisher`.
        at: Where the models are linearised.
        systematics: For each likelihood, what is added to its whole data vector, or None.

    Returns:
        The shifts by name, with the derived parameters. The means stay within the priors' bounds.

    Raises:
        ValueError: `systematics` does not match the likelihoods in number or in shape.
        OutOfRangeError: A concrete value in `at` is out of range. Traced values give NaN.
    """
    if len(systematics) != len(posterior.likelihoods):
        raise ValueError("Give one systematic, or None, for each likelihood.")
    result, linearised = _compute_forecast(posterior, at)
    pull = zero = np.zeros(len(result.names))
    for likelihood, jacobian, covariance, systematic in zip(
        posterior.likelihoods, *linearised[:2], systematics, strict=True
    ):
        if systematic is not None:
            vector = likelihood.entries_in_use(systematic, len(jacobian))
            columns = namespace(vector, jacobian).column_stack([vector, jacobian])
            whitened = likelihood._whiten_columns(columns, covariance)
            pull = pull + multiply_matrices(whitened[:, 0], whitened[:, 1:])
    if is_traced := holds_tracers(pull, result):
        result = result._to_traced()
    shift = result._compute_moments(pull)[0] - result._compute_moments(zero)[0]
    derived = {n: multiply_matrices(gradient, shift) for n, (_, gradient) in result.derived.items()}
    shifts = dict(zip(result.names, shift, strict=True)) | derived
    return {name: as_float(value) if is_traced else float(value) for name, value in shifts.items()}


def _compute_forecast(
    posterior: Posterior, at: Params
) -> tuple[Fisher | TracedFisher, _Linearisation]:
    at = posterior.fill_defaults(at)
    centre = namespace(*at.values()).array([*at.values()])
    linearised = _linearise(posterior._without_data, centre)
    is_traced = holds_tracers(linearised, posterior.priors, posterior.correlated)
    if is_traced or not linearised.is_valid:
        enforce_concrete(posterior.limits, at)
    if not is_traced:  # float64 keeps degenerate directions that float32 would lose.
        linearised = jax.tree.map(lambda x: np.asarray(x, float), linearised)
    parts = zip(posterior.likelihoods, linearised.jacobians, linearised.covariances, strict=True)
    rows = [likelihood._whiten_columns(*arrays) for likelihood, *arrays in parts]
    rows.append(posterior._prior_table.compute_precision_root())
    pairs = {name: (prior.low, prior.high) for name, prior in posterior.priors.items()}
    bounds = {name: pair for name, pair in pairs.items() if not all(map(is_unbounded, pair))}
    names, derived, outside = posterior.names, linearised.derived, linearised.outside_simulations
    if is_traced:
        low, high = as_float(posterior.bounds)
        root = jnp.vstack(rows) * nan_unless(linearised.is_valid & jnp.all(low < high))
        constraints = Constraints.create_empty(len(names))
        return TracedFisher(names, centre, root, derived, outside, bounds, constraints), linearised
    derived = {name: (float(value), gradient) for name, (value, gradient) in derived.items()}
    root, outside = np.vstack(rows), jax.tree.map(bool, outside)
    forecast = Fisher(
        names, centre, root.T @ root, derived, outside, bounds, labels=posterior.labels
    )
    return forecast, linearised


@jit_with_lru_cache(COMPILATION_CACHE_SIZE)
def _linearise(posterior: Posterior, centre: Values) -> _Linearisation:
    def evaluate(vector: Array) -> tuple[Any, Any]:
        params = dict(zip(posterior.names, vector, strict=True))
        moments = [
            call_unchecked(x.moments, x.complete(posterior.inputs(x, params)))
            for x in posterior.likelihoods
        ]
        means, covariances = zip(*moments, strict=True)
        derived = call_unchecked(posterior.derived, params)
        outside = posterior._ask_models("extrapolations", params)
        is_valid = are_constraints_satisfied(posterior.limits(params))
        return (means, derived), (covariances, derived, outside, is_valid)

    (jacobians, gradients), auxiliary = jax.jacfwd(evaluate, has_aux=True)(as_float(centre))
    covariances, values, outside, is_valid = auxiliary
    derived = {name: (value, gradients[name]) for name, value in values.items()}
    return _Linearisation(jacobians, covariances, derived, outside, is_valid)
