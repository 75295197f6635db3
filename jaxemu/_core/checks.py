"""Checking the data and covariances that users give."""

from typing import cast

import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike

from jaxemu._core.tracing import holds_tracers


def checked_data(name: str, values: ArrayLike, shape: tuple[int, ...]) -> np.ndarray:
    """`values` as a flat float64 vector. They may come flat or with `shape`.

    Traced values stay traced, and only their shape is checked.
    """
    data = _numbers(name, values)
    if data.shape not in (shape, (np.prod(shape),)):
        raise ValueError(f"{name} has shape {data.shape}, but the model predicts {shape}")
    if not holds_tracers(data) and not np.isfinite(data).all():
        raise ValueError(f"{name} is not finite at entry {np.argmin(np.isfinite(data.ravel()))}")
    return data.ravel()


def checked_mask(values: ArrayLike, shape: tuple[int, ...]) -> np.ndarray:
    """`values` as a flat boolean vector."""
    if holds_tracers(values):
        raise TypeError("mask sets the shapes of arrays, so it cannot be traced.")
    mask = checked_data("mask", values, shape)
    if not np.isin(mask, (0, 1)).all():
        raise ValueError("mask must hold only 0 and 1")
    return mask.astype(bool)


def checked_covariance(
    name: str, values: ArrayLike, size: int, asymmetry: float = 1e-5
) -> np.ndarray:
    """`values` as a symmetric, positive-definite float64 matrix.

    The two triangles are averaged if their correlations differ by no more than `asymmetry`.
    A traced matrix stays traced. It becomes NaN if it is asymmetric or lacks a positive variance,
    and its Cholesky factor is NaN if it is not positive definite.
    """
    matrix = _numbers(name, values)
    if matrix.shape != (size, size):
        raise ValueError(f"{name} has shape {matrix.shape}, but there are {size} data points")
    if holds_tracers(matrix):
        errors = jnp.sqrt(jnp.diag(matrix))
        is_symmetric = jnp.all(jnp.abs(matrix - matrix.T) < asymmetry * jnp.outer(errors, errors))
        return cast("np.ndarray", (matrix + matrix.T) * jnp.where(is_symmetric, 0.5, jnp.nan))
    if not np.isfinite(matrix).all():
        raise ValueError(f"{name} has entries that are not finite")
    if (np.diag(matrix) <= 0).any():
        raise ValueError(f"{name} has no positive variance at entry {np.argmin(np.diag(matrix))}")
    errors = np.sqrt(np.diag(matrix))
    correlation = matrix / np.outer(errors, errors)
    if np.abs(correlation - correlation.T).max() > asymmetry:
        raise ValueError(f"{name} is not symmetric")
    try:
        np.linalg.cholesky(correlation)
    except np.linalg.LinAlgError:
        raise ValueError(f"{name} is not positive definite") from None
    return (matrix + matrix.T) / 2


def _numbers(name: str, values: ArrayLike) -> np.ndarray:
    try:
        return cast("np.ndarray", (jnp if holds_tracers(values) else np).array(values, float))
    except TypeError, ValueError:
        raise ValueError(f"{name} must be numbers, in rows of equal length") from None


def get_shape(values: ArrayLike) -> tuple[int, ...]:
    """`np.shape`, which also takes a list of tracers."""
    return _numbers("data", values).shape
