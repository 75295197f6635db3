"""Whitening by a covariance matrix, in NumPy float64 for constants and in JAX for JAX arrays."""

from typing import NamedTuple, Self

import jax.scipy.linalg
import numpy as np
import scipy

from jaxemu._core.numerics import Values, as_float, namespace

_MAX_NUMPY_INVERSE_SIZE = 1000  # Up to this, importing scipy.linalg costs more than it saves.


class Whitening(NamedTuple):
    """The linear map that gives vectors a unit covariance. It is a pytree with one leaf."""

    cholesky_factor: Values
    """The lower triangular L with L L^T = covariance, with shape (entries, entries)."""

    @classmethod
    def from_covariance(cls, covariance: Values, mask: np.ndarray | None = None) -> Self:
        """Factorise `covariance` (entries, entries), restricted to the entries in boolean `mask`.

        Raises:
            numpy.linalg.LinAlgError: A NumPy `covariance` is not positive definite. A JAX array
                gives NaN instead.
        """
        xp = namespace(covariance)
        selected = covariance if mask is None else covariance[np.ix_(mask, mask)]
        return cls(xp.linalg.cholesky(xp.asarray(selected, dtype=float)))

    def whiten(self, vectors: Values) -> Values:
        """Return L^-1 v for each v in `vectors` (..., entries), which are already masked."""
        factor, columns = self.cholesky_factor, vectors.reshape(-1, vectors.shape[-1]).T
        if namespace(factor, vectors) is np:
            solution = scipy.linalg.solve_triangular(
                factor, columns, lower=True, check_finite=False
            )
        else:
            solution = jax.scipy.linalg.solve_triangular(
                as_float(factor), as_float(columns), lower=True
            )
        return solution.T.reshape(vectors.shape)

    def compute_chi2(self, residuals: Values) -> Values:
        """Return r^T covariance^-1 r for each r in `residuals` (..., entries)."""
        return (self.whiten(residuals) ** 2).sum(axis=-1)

    def compute_matrix(self) -> Values:
        """Return L^-1. For a fixed covariance, a product with it is faster than `whiten`."""
        factor = self.cholesky_factor
        if namespace(factor) is np and len(factor) <= _MAX_NUMPY_INVERSE_SIZE:
            return np.linalg.inv(factor.T).T  # LU does not pivot an upper triangular matrix.
        return self.whiten(np.eye(len(factor))).T

    def compute_log_normalisation(self) -> Values:
        """Return ln N(0 | 0, covariance) = -ln det(2 pi covariance) / 2."""
        xp = namespace(self.cholesky_factor)
        return -xp.sum(xp.log(np.sqrt(2 * np.pi) * xp.diag(self.cholesky_factor)))
