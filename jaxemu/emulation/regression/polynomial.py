"""Sparse Chebyshev polynomials: the regression for smooth outputs of a few parameters.

They fit in seconds, need few samples, are well conditioned in float32 and cost one product.
"""

import itertools
import math
from dataclasses import dataclass
from functools import reduce
from typing import Self

import jax.numpy as jnp
import numpy as np
import scipy
from jax import Array

from jaxemu._core.numerics import Values, einsum, matmul
from jaxemu._core.static import Tables, intern_constant

MAX_CANDIDATES = 50_000
_DIRECT_INPUTS = 4
_PENALTY_PER_DEGREE = 1.15  # Between terms that help alike, prefer the smoother.


@dataclass(frozen=True, eq=False)
class Polynomial(Tables):
    """A sum of products of Chebyshev polynomials on the box from `low` to `high`."""

    low: np.ndarray
    high: np.ndarray
    degrees: np.ndarray
    """Shape (terms, inputs)."""
    coefficients: np.ndarray
    """Shape (terms, outputs)."""

    @classmethod
    def fit(
        cls,
        inputs: np.ndarray,
        outputs: np.ndarray,
        *,
        max_degree: int,
        max_terms: int,
        weights: np.ndarray | None = None,
    ) -> Self:
        """Add terms greedily, and keep as many as give the least leave-one-out error.

        `inputs` and `outputs` have one row per sample; `weights` multiply each sample's error.
        """
        weights = np.ones(len(inputs)) if weights is None else weights
        low, high = inputs.min(axis=0), inputs.max(axis=0)
        if (low == high).any():
            raise ValueError(f"input {np.argmax(low == high)} has the same value in every sample")
        degrees = all_degrees(inputs.shape[1], max_degree)
        design = (
            weights[:, None] * chebyshev_design(2 * (inputs - low) / (high - low) - 1, degrees).T
        )
        targets = weights[:, None] * outputs
        preference = _PENALTY_PER_DEGREE ** -degrees.sum(axis=1, dtype=float)
        selected = _select_terms(design, targets, preference, min(max_terms, len(inputs) // 2))
        q, r = np.linalg.qr(design[:, selected])
        return cls(low, high, degrees[selected], scipy.linalg.solve_triangular(r, q.T @ targets))

    def __call__(self, inputs: Values) -> Array:
        """Outputs at one point of shape (inputs,)."""
        x = 2 * (inputs - self.low) / (self.high - self.low) - 1
        table = chebyshev_table(x, self.degrees.max(), axis=1)
        return matmul(_compute_products(table, self.degrees), self.coefficients)


def _compute_products(table: Array, degrees: np.ndarray) -> Array:
    """For each row of `degrees`, the product of one entry from each row of `table`."""
    if len(table) > _DIRECT_INPUTS:
        # Many terms share each half of their factors, so the halves are multiplied out once.
        halves = []
        for half in (slice(len(table) // 2), slice(len(table) // 2, None)):
            unique_degrees, index = np.unique(degrees[:, half], axis=0, return_inverse=True)
            products = _compute_products(table[half], unique_degrees)
            halves.append(products.at[intern_constant(index)].get(mode="promise_in_bounds"))
        return halves[0] * halves[1]
    selection = (degrees.T[:, None] == np.arange(table.shape[1])[:, None]).astype(float)
    # In this order `vmap` puts the batch last, so that the gathers above copy whole rows.
    return reduce(jnp.multiply, einsum("idt,id->it", selection, table))


def chebyshev_table(x: Values, degree: int, axis: int = 0) -> Array:
    """T_0(x) to T_degree(x), along a new `axis`."""
    table = [jnp.ones_like(x), x]
    while len(table) <= degree:
        table.append(2 * x * table[-1] - table[-2])
    return jnp.stack(table[: degree + 1], axis=axis)


def all_degrees(input_count: int, max_degree: int) -> np.ndarray:
    """Every term up to a total degree, lowest first, with shape (terms, inputs)."""
    if math.comb(input_count + max_degree, max_degree) > MAX_CANDIDATES:
        raise ValueError(
            f"{input_count} inputs up to degree {max_degree} make more than the limit of"
            f" {MAX_CANDIDATES} terms."
        )
    draws = itertools.combinations_with_replacement(range(input_count + 1), max_degree)
    degrees = np.array([np.bincount(draw, minlength=input_count + 1)[1:] for draw in draws])
    return degrees[np.argsort(degrees.sum(axis=1), kind="stable")]


def chebyshev_design(x: np.ndarray, degrees: np.ndarray) -> np.ndarray:
    """The terms at rows of `x` between -1 and 1, with shape (terms, samples)."""
    tables = np.polynomial.chebyshev.chebvander(x, degrees.max()).transpose(1, 2, 0).copy()
    design = np.ones((len(degrees), len(x)))
    for table, degree in zip(tables, degrees.T, strict=True):
        design *= table[degree]
    return design


def _select_terms(
    design: np.ndarray, targets: np.ndarray, preference: np.ndarray, max_terms: int
) -> list[int]:
    """Orthogonal least squares, with one set of terms for all outputs."""
    norms = np.einsum("st,st->t", design, design)
    negligible = 1e-9 * norms
    overlaps = design.T @ targets
    basis, residuals = np.zeros((max_terms, len(design))), targets.copy()
    leverage = np.zeros(len(design))
    selected, errors = [], []
    for step in range(max_terms):
        independent = norms > negligible
        if not independent.any():
            break
        gain = np.einsum("to,to->t", overlaps, overlaps) / np.maximum(norms, negligible)
        best = int(np.argmax(np.where(independent, gain * preference, -1)))
        direction = design[:, best]
        for _ in range(2):  # Gram-Schmidt loses orthogonality unless it is repeated.
            direction = direction - (basis[:step] @ direction) @ basis[:step]
        basis[step] = direction = direction / np.linalg.norm(direction)
        explained, projections = direction @ residuals, direction @ design
        residuals -= np.outer(direction, explained)
        overlaps -= np.outer(projections, explained)
        norms -= projections**2
        leverage += direction**2
        selected.append(best)
        errors.append(np.mean(np.linalg.norm(residuals, axis=1) / np.maximum(1 - leverage, 1e-12)))
    return selected[: int(np.argmin(errors)) + 1]
