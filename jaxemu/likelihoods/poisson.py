"""Poisson counts whose log-rates carry correlated Gaussian errors."""

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.linalg import cho_solve
from jax.scipy.special import gammaln, xlogy

from jaxemu._core.numerics import Values, as_float, matmul

_NEWTON_STEPS = 3
_STIRLING_COUNT = 16  # From here the series is exact to 1e-11.


def compute_poisson_lognormal_terms(
    counts: Values, log_expected: Array, gaussian_residual: Values, covariance: Values
) -> tuple[Array, Array]:
    """The deviance and the normalisation in ln L = normalisation - deviance / 2.

    L is the likelihood of `counts`, jointly with other data that are Gaussian.
    `covariance` is that of the errors of the log-rates followed by the other data. The log-rates
    are integrated out by Laplace's method, which holds for empty bins as for full ones, and is
    exact where their errors vanish.
    """
    n, n_gaussian = len(counts), len(gaussian_residual)
    counts = as_float(counts)
    log_anchor = jnp.log(counts + 0.5)
    offset = log_expected - log_anchor  # Log-rates are relative to the anchor, to suit float32.
    shift = jnp.zeros(n)
    for _ in range(_NEWTON_STEPS):
        # Scale rows by sqrt(rate): the matrix is then well conditioned however small the rate.
        rate = (counts + 0.5) * jnp.exp(shift)
        scale = jnp.concatenate([jnp.sqrt(rate), jnp.ones(n_gaussian)])
        system = scale[:, None] * covariance * scale + np.diag(np.arange(len(scale)) < n)
        factor = jnp.linalg.cholesky(system)
        target = jnp.concatenate([shift - offset + counts / rate - 1, gaussian_residual])
        pull = scale * cho_solve((factor, True), scale * target)
        error = matmul(covariance, pull)
        shift = offset + error[:n]
    anchor_deviance = 0.5 - counts * jnp.log1p(0.5 / jnp.where(counts > 0, counts, 1))
    deviance = 2 * jnp.sum((counts + 0.5) * jnp.expm1(shift) - counts * shift + anchor_deviance)
    log_norm = jnp.sum(jnp.log(jnp.diag(factor))) + n_gaussian * np.log(2 * np.pi) / 2
    return deviance + jnp.sum(pull * error), compute_saturated_log_likelihood(counts) - log_norm


def compute_saturated_log_likelihood(counts: Values) -> Array:
    """The Poisson ln L at rates that equal `counts`."""
    counts = as_float(counts)
    # The direct form cancels in float32 for large counts.
    is_large = counts >= _STIRLING_COUNT
    small, large = jnp.where(is_large, 1, counts), jnp.where(is_large, counts, 1)
    direct = xlogy(small, small) - small - gammaln(small + 1)
    series = (1 / 12 - (1 / 360 - large**-2 / 1260) / large**2) / large
    return jnp.sum(jnp.where(is_large, -jnp.log(2 * np.pi * large) / 2 - series, direct))
