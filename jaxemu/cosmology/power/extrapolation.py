"""The one rule for wavenumbers beyond a spectrum's table."""

from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxemu._core.numerics import Values, namespace
from jaxemu._core.splines import SplineGrid

_SLOPE_STEP = 0.02  # In ln k.


def with_power_law_ends(
    log_power: Callable[[Values], Array], log_k: Values, grid: SplineGrid
) -> Array:
    """`log_power(log_k)` of shape (z, k), continued past `grid` with its slope at each end."""
    xp, start, stop = namespace(log_k), grid.start, grid.stop
    inside = xp.where(log_k < start, start, xp.where(log_k > stop, stop, log_k))
    if xp is np and np.allclose(inside, log_k, rtol=0, atol=1e-9):
        return log_power(inside)
    ends = np.array([start, start + _SLOPE_STEP, stop - _SLOPE_STEP, stop])
    table = log_power(xp.concatenate([inside, ends]))
    low_slope = (table[:, -3] - table[:, -4])[:, None] / _SLOPE_STEP
    high_slope = (table[:, -1] - table[:, -2])[:, None] / _SLOPE_STEP
    return table[:, :-4] + jnp.where(log_k < start, low_slope, high_slope) * (log_k - inside)
