"""A log-density of vectors, evaluated in compiled batches."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from jaxemu._core.batching import in_batches
from jaxemu._core.static import jit_with_lru_cache

COMPILATION_CACHE_SIZE = 2
"""Posteriors for which each kernel stays compiled."""

# Rows per call. A CPU gains little from more, and would spend the time on padding.
_CPU_BATCH_SIZE, _ACCELERATOR_BATCH_SIZE = 8, 64


class Target(NamedTuple):
    """`log_density(data, position)`. Targets with the same function share compiled code."""

    log_density: Callable[[Any, Array], Array]
    data: Any

    def evaluate(self, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The log-density and its gradient at each row of `positions`, in float64 on the host.

        Where either is not finite, the log-density is -inf and the gradient is zero.
        """
        size = _CPU_BATCH_SIZE if jax.default_backend() == "cpu" else _ACCELERATOR_BATCH_SIZE
        values, gradients = in_batches(
            lambda rows: _evaluate_batch(self.log_density, self.data, rows),
            np.asarray(positions, float),
            batch_size=size,
        )
        is_finite = np.isfinite(values) & np.isfinite(gradients).all(axis=1)
        return (
            np.where(is_finite, values.astype(float), -np.inf),
            np.where(is_finite[:, None], gradients.astype(float), 0.0),
        )


class LaplaceApproximation(NamedTuple):
    """position = centre + axes @ y, chosen so that y is roughly unit normal."""

    centre: np.ndarray
    axes: np.ndarray


@jit_with_lru_cache(COMPILATION_CACHE_SIZE)
def _evaluate_batch(log_density: Callable[..., Array], data: Any, positions: Array) -> Any:
    return jax.vmap(jax.value_and_grad(log_density, argnums=1), (None, 0))(data, positions)
