"""Marginalising a truncated Gaussian without losing the bounds of the removed parameters."""

from typing import NamedTuple

import numpy as np
import scipy

from jaxemu.inference.truncated_gaussian import Constraints

_ROUNDING = 1e-13


class MarginalisedBounds(NamedTuple):
    """The bounds of the parameters that `Fisher.marginal` has integrated out."""

    precision: np.ndarray
    """Of the latent variables that replace them. Before truncation they are independent of the
    remaining parameters."""
    constraints: Constraints
    """On the remaining parameters' offsets from the centre, followed by the latent variables."""


def change_variables(
    precision: np.ndarray, constraints: Constraints, jacobian: np.ndarray, scale: np.ndarray
) -> tuple[np.ndarray, MarginalisedBounds]:
    """Rewrite a truncated Gaussian of x in terms of y = `jacobian` @ x and latent variables.

    Args:
        precision: Of x before truncation. It may be singular.
        constraints: On x.
        jacobian: Its rows are linearly independent.
        scale: A typical standard deviation of each x, which conditions the algebra.

    Returns:
        The precision of y before truncation, and the constraints with their latent variables.
    """
    precision, rows = precision * np.outer(scale, scale), jacobian * scale
    norms = np.linalg.norm(rows, axis=1)
    rows = rows / norms[:, None]
    # x / scale = kept @ (y / norms) + latent @ (latent variables)
    kept, latent = np.linalg.pinv(rows), scipy.linalg.null_space(rows)
    latent_precision = latent.T @ precision @ latent
    inverse = scipy.linalg.pinvh(latent_precision, atol=_ROUNDING)
    kept -= latent @ inverse @ latent.T @ precision @ kept
    matrix = kept.T @ precision @ kept / np.outer(norms, norms)

    basis = np.hstack([kept, latent])
    basis[np.abs(basis) < _ROUNDING] = 0  # Rounding errors must not become constraints.
    basis[:, : len(norms)] /= norms
    constraints = constraints.transform(scale[:, None] * basis)
    return (matrix + matrix.T) / 2, MarginalisedBounds(latent_precision, constraints)
