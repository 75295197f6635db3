"""Chi-squared in the few coordinates that span a model's predictions."""

from typing import NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxemu._core.numerics import Scalar, Values, matmul, multiply_matrices
from jaxemu._core.tracing import holds_tracers


class ProjectedData(NamedTuple):
    """What chi-squared needs of the data."""

    target: Values
    """The entries in use, or in a subspace their whitened components."""
    min_chi2: Scalar
    """The part outside the model's subspace."""
    max_log_likelihood: Scalar
    """ln L at chi^2 = `min_chi2`."""


class Projection(NamedTuple):
    """What chi-squared needs of the covariance and the model's basis. It does not hold data."""

    whitening: Values
    log_normalisation: Scalar
    triangle: Values
    """R, in the QR factorisation of the whitened basis vectors."""
    rotation: np.ndarray | None
    """Q in that factorisation, or None if the coordinates are the entries themselves."""

    @classmethod
    def from_basis(
        cls, whitening: Values, log_normalisation: Scalar, basis: np.ndarray | None
    ) -> Self:
        """Factorise `basis` (coordinate, entry), for which None stands for the identity."""
        if basis is None:
            return cls(whitening, log_normalisation, whitening, None)
        rotation, triangle = np.linalg.qr(whitening @ basis.T)
        return cls(whitening, log_normalisation, triangle, rotation)

    def project_data(self, data: Values) -> ProjectedData:
        """Project the entries in use. Traced `data` that are not finite give chi^2 = inf."""
        if holds_tracers(data):
            is_finite = jnp.isfinite(data).all()
            target, min_chi2 = jnp.where(is_finite, data, 0), jnp.where(is_finite, 0.0, jnp.inf)
        else:
            target, min_chi2 = np.asarray(data, float), 0.0
        if self.rotation is not None:
            # Solving for coordinates would amplify float32's errors by the condition number.
            whitened = multiply_matrices(self.whitening, target)
            target = multiply_matrices(whitened, self.rotation)
            min_chi2 += ((whitened - multiply_matrices(self.rotation, target)) ** 2).sum()
        return ProjectedData(target, min_chi2, self.log_normalisation - min_chi2 / 2)

    def compute_residuals(self, coordinates: Array, data: ProjectedData) -> Array:
        """The whitened residuals, whose squares sum to chi^2 - `data.min_chi2`."""
        if self.rotation is None:
            return matmul(self.whitening, coordinates - data.target)
        return matmul(self.triangle, coordinates) - data.target
