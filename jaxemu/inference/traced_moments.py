"""Differentiable moments of a truncated Gaussian, by expectation propagation."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.linalg import solve_triangular

from jaxemu._core.numerics import matmul
from jaxemu._core.ranges import nan_unless
from jaxemu.inference.truncated_gaussian import Constraints, compute_interval_moments

_SWEEP_COUNT = 12
_MIN_PIVOT = 1e-5  # Its square is the least eigenvalue that a concrete matrix may have.


@jax.jit
def approximate_truncated_moments(
    root: Array, linear_term: Array, constraints: Constraints
) -> tuple[Array, Array]:
    """Approximate the moments of exp(linear_term @ x - |root @ x|^2 / 2) within `constraints`.

    The precision matrix is never formed in the units of x, where float32 would lose degeneracies.

    Returns:
        The mean, and S such that S @ S.T is the covariance. They are NaN if the distribution
        cannot be normalised.
    """
    triangle = factorise_columns(regularise_root(root, constraints))
    basis = solve_triangular(triangle, jnp.eye(len(triangle)))
    whitened, linear_term = matmul(root, basis), matmul(linear_term, basis)
    if not len(constraints.low):
        return matmul(basis, linear_term), basis
    rows = matmul(constraints.coefficients, basis)
    # `Fisher.fix` can leave a constraint without any variable.
    is_empty = ~rows.any(axis=1)
    rows = jnp.where(is_empty[:, None], 1, rows)
    stds = jax.lax.stop_gradient(jnp.linalg.norm(rows, axis=1))
    standardised = Constraints(
        rows / stds[:, None],
        jnp.where(is_empty, -jnp.inf, constraints.low * (1 / stds)),
        jnp.where(is_empty, jnp.inf, constraints.high * (1 / stds)),
    )
    precision = matmul(whitened.T, whitened)
    mean, covariance_root = _propagate_expectations(precision, linear_term, standardised)
    return matmul(basis, mean), matmul(basis, covariance_root)


def regularise_root(root: Array, constraints: Constraints) -> Array:
    """`root` with a row for each constraint: a Gaussian with the variance of its interval."""
    inverse_stds = np.sqrt(12) / (constraints.high - constraints.low)
    return jnp.vstack([root, inverse_stds[:, None] * constraints.coefficients])


def factorise_columns(matrix: Array) -> Array:
    """The triangular R with R.T @ R = matrix.T @ matrix, or NaN if the columns are dependent."""
    if len(matrix) < matrix.shape[1]:
        return jnp.full((matrix.shape[1],) * 2, jnp.nan)
    norms = jax.lax.stop_gradient(jnp.linalg.norm(matrix, axis=0))
    triangle = jnp.linalg.qr(matrix / norms, mode="r")
    return triangle * norms * nan_unless(jnp.abs(jnp.diag(triangle)).min() > _MIN_PIVOT)


def _propagate_expectations(
    precision: Array, linear_term: Array, constraints: Constraints
) -> tuple[Array, Array]:
    """The mean and the covariance root after a fixed number of sweeps over the constraints."""
    coefficients, low, high = constraints

    def solve(sites: Array) -> tuple[Array, Array]:
        factor = jnp.linalg.cholesky(precision + matmul(coefficients.T * sites[:, 0], coefficients))
        root = solve_triangular(factor, jnp.eye(len(factor)), lower=True).T
        return matmul(root, matmul(linear_term + matmul(sites[:, 1], coefficients), root)), root

    def update_site(
        moments: tuple[Array, Array], constraint: tuple[Array, ...]
    ) -> tuple[tuple[Array, Array], Array]:
        (mean, covariance), (row, site, low, high) = moments, constraint
        column = matmul(covariance, row)
        old_mean, old_variance = matmul(row, mean), matmul(row, column)
        cavity = jnp.stack([1.0, old_mean]) / old_variance - site
        new_mean, new_variance = compute_interval_moments(cavity[0], cavity[1], low, high)
        gain = column / old_variance
        mean += gain * (new_mean - old_mean)
        covariance += jnp.outer(gain, gain) * (new_variance - old_variance)
        return (mean, covariance), jnp.stack([1.0, new_mean]) / new_variance - cavity

    def sweep(sites: Array, _: None) -> tuple[Array, None]:
        mean, root = solve(sites)
        moments = mean, matmul(root, root.T)
        return jax.lax.scan(update_site, moments, (coefficients, sites, low, high))[1], None

    # The start does not change the fixed point, and its derivative is undefined at infinite bounds.
    precisions = jax.lax.stop_gradient(12 / (high - low) ** 2)
    initial = jnp.stack([precisions, jnp.zeros_like(precisions)], axis=1)
    return solve(jax.lax.scan(sweep, initial, length=_SWEEP_COUNT)[0])
