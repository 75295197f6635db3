"""Sums of products of learnt polynomials, one factor for each group of inputs.

A smooth function of many parameters has far too many polynomial terms, but it usually depends on
each group of them through a few combinations. Learning those leaves a short, sparse sum: a Tucker
decomposition. Least squares fits it to a precision that gradient descent does not reach.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxemu._core.numerics import Values, matmul
from jaxemu._core.static import Tables
from jaxemu.emulation.regression.polynomial import Polynomial, chebyshev_design


@dataclass(frozen=True, eq=False)
class Separable(Tables):
    """outputs = sum over terms of (one factor from each group) times the term's coefficients."""

    columns: Sequence[np.ndarray]
    """The inputs of each group."""
    factors: Sequence[Polynomial]
    terms: np.ndarray
    """Shape (terms, groups): which factor of each group."""
    coefficients: np.ndarray

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        """The inverse of `arrays`."""
        groups = range(arrays["terms"].shape[1])
        factors = [
            create_unit_polynomial(arrays[f"{g}/degrees"], arrays[f"{g}/mixing"]) for g in groups
        ]
        columns = [arrays[f"{g}/columns"] for g in groups]
        return cls(columns, factors, arrays["terms"], arrays["coefficients"])

    def arrays(self) -> dict[str, np.ndarray]:
        """What a model file stores."""
        arrays = {"terms": self.terms, "coefficients": self.coefficients.astype(np.float32)}
        for g, (columns, factors) in enumerate(zip(self.columns, self.factors, strict=True)):
            arrays[f"{g}/columns"], arrays[f"{g}/degrees"] = columns, factors.degrees
            arrays[f"{g}/mixing"] = factors.coefficients.astype(np.float32)
        return arrays

    def __call__(self, inputs: Values) -> Array:
        """Outputs at one point of shape (inputs,), with each input from -1 to 1."""
        groups = zip(self.columns, self.factors, self.terms.T, strict=True)
        values = [factors(inputs[np.array(columns)])[index] for columns, factors, index in groups]
        return matmul(reduce(jnp.multiply, values), self.coefficients)

    def predict_rows(self, inputs: np.ndarray) -> np.ndarray:
        """Outputs at many points, in NumPy float64."""
        products = np.ones((len(inputs), len(self.terms)))
        for columns, factors, factor_indices in zip(
            self.columns, self.factors, self.terms.T, strict=True
        ):
            values = chebyshev_design(inputs[:, columns], factors.degrees).T @ factors.coefficients
            products *= values[:, factor_indices]
        return products @ self.coefficients


def create_unit_polynomial(degrees: np.ndarray, coefficients: np.ndarray) -> Polynomial:
    """A polynomial of inputs from -1 to 1."""
    edge = np.ones(degrees.shape[1])
    return Polynomial(-edge, edge, degrees, coefficients)
