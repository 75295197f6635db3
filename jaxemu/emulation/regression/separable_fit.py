"""Fitting a `Separable` by alternating least squares, adding terms as it goes."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve, solve_triangular
from scipy.sparse.linalg import LinearOperator, cg

from jaxemu._core.whitening import Whitening
from jaxemu.emulation.regression.polynomial import all_degrees, chebyshev_design
from jaxemu.emulation.regression.separable import Separable, create_unit_polynomial

_GROWTH_FRACTION = 0.25  # The fraction by which a sweep may raise the number of terms.
_FINAL_SWEEP_COUNT = 4
_SAMPLES_PER_UNKNOWN = 3
_BLOCK_ROWS = 512  # Samples at a time, so that their products stay in cache.
_DAMPING = 1e-5
_PRUNED_ERROR = 0.3  # Of the error, before refitting recovers most of it.


class Group(NamedTuple):
    """Inputs that share their factors."""

    columns: np.ndarray
    degree: int
    rank: int
    """The most factors that it may have."""


class _Basis:
    """A group's factors at the samples, kept orthonormal over them."""

    def __init__(self, x: np.ndarray, degrees: np.ndarray, rank: int) -> None:
        self.x = x
        # On a grid, n distinct values cannot tell a polynomial of degree n from a lower one.
        degrees = degrees[(degrees < [len(np.unique(column)) for column in x.T]).all(axis=1)]
        self._set_degrees(degrees[: len(x) // _SAMPLES_PER_UNKNOWN])
        self.set_mixing(np.eye(len(self.degrees), min(rank, len(self.degrees))))

    @property
    def coefficients(self) -> np.ndarray:
        """Of the Chebyshev terms, with shape (terms, factors)."""
        return solve_triangular(self.cholesky.T, self.mixing)

    def set_mixing(self, mixing: np.ndarray) -> None:
        self.mixing, self.values = mixing, mixing.T.astype(np.float32) @ self.design

    def prune(self, factor_norms: np.ndarray, error_budget: float) -> None:
        """Drop Chebyshev terms whose squared errors sum to `error_budget`."""
        coefficients = self.coefficients[:, : len(factor_norms)]
        importance = np.sum((coefficients * factor_norms) ** 2, axis=1) * np.sum(
            self.cholesky**2, axis=1
        )
        order = np.argsort(importance)
        dropped = min(
            np.searchsorted(np.cumsum(importance[order]), error_budget),
            len(order) - len(factor_norms),
        )
        kept = np.sort(order[dropped:])
        self._set_degrees(self.degrees[kept])
        self.set_mixing(np.linalg.qr(self.cholesky.T @ coefficients[kept])[0])

    def _set_degrees(self, degrees: np.ndarray) -> None:
        parts = [self.x[rows] for rows in _split_rows(self.x, 4 * _BLOCK_ROWS)]
        gram = sum((design := chebyshev_design(x, degrees)) @ design.T for x in parts) / len(self.x)
        whitening = Whitening.from_covariance(gram + 1e-10 * np.eye(len(degrees)))
        self.degrees, self.cholesky = degrees, np.asarray(whitening.cholesky_factor)
        inverse = whitening.compute_matrix()
        self.design = np.hstack(
            [(inverse @ chebyshev_design(x, degrees)).astype(np.float32) for x in parts]
        )


def fit_separable(
    inputs: np.ndarray, outputs: np.ndarray, groups: Sequence[Group], max_terms: int
) -> Iterator[Separable]:
    """Yield a fit after each sweep. The samples are rows, shuffled, with inputs in [-1, 1]."""
    bases = [
        _Basis(inputs[:, g.columns], all_degrees(len(g.columns), g.degree), g.rank) for g in groups
    ]
    max_terms = min(max_terms, len(inputs) // _SAMPLES_PER_UNKNOWN)
    terms = np.eye(len(bases) + 1, len(bases), -1, dtype=int)[:max_terms]
    min_sample_count = max(2000, 12 * max(len(basis.degrees) for basis in bases))
    final_sweep_count = 0
    while True:
        # Early sweeps are rough anyway, so they take only some of the samples.
        targets = (
            outputs
            if final_sweep_count
            else outputs[: max(min_sample_count, len(outputs) * len(terms) // max_terms)]
        )
        coefficients = _solve_coefficients(bases, terms, targets)
        factors = [
            create_unit_polynomial(basis.degrees, basis.coefficients[:, : last + 1])
            for basis, last in zip(bases, terms.max(axis=0), strict=True)
        ]
        yield Separable([group.columns for group in groups], factors, terms, coefficients)
        if final_sweep_count == _FINAL_SWEEP_COUNT:
            return

        new_terms = _select_new_terms(
            bases, terms, targets, coefficients, 0 if final_sweep_count else max_terms - len(terms)
        )
        errors = [
            _improve_factors(bases, g, terms, coefficients, targets) for g in range(len(bases))
        ]
        for basis, factor_indices in zip(bases, terms.T, strict=True):
            if not len(new_terms) and not final_sweep_count:
                factor_norms = np.sqrt(np.bincount(factor_indices, np.sum(coefficients**2, axis=1)))
                basis.prune(factor_norms, _PRUNED_ERROR * errors[-1] / len(bases))
            else:  # This mixes a factor only with earlier ones, whose terms are present.
                basis.set_mixing(np.linalg.qr(basis.mixing)[0])
        terms = np.vstack([terms, new_terms])
        final_sweep_count += not len(new_terms)


def _split_rows(samples: np.ndarray, size: int = _BLOCK_ROWS) -> list[slice]:
    return [slice(i, min(i + size, len(samples))) for i in range(0, len(samples), size)]


def _compute_products(
    bases: Sequence[_Basis], terms: np.ndarray, rows: slice, skip: int = -1
) -> np.ndarray:
    """The terms at some samples, without the factors of the group `skip`: (terms, samples)."""
    products = np.ones((len(terms), rows.stop - rows.start), np.float32)
    for group, (basis, factor_indices) in enumerate(zip(bases, terms.T, strict=True)):
        if group != skip:
            products *= basis.values[:, rows][factor_indices]
    return products


def _solve_coefficients(
    bases: Sequence[_Basis], terms: np.ndarray, outputs: np.ndarray
) -> np.ndarray:
    gram, moments = 1e-9 * np.eye(len(terms)), np.zeros((len(terms), outputs.shape[1]))
    for rows in _split_rows(outputs, 4 * _BLOCK_ROWS):
        products = _compute_products(bases, terms, rows).astype(float)
        gram += products @ products.T
        moments += products @ outputs[rows]
    return cho_solve(cho_factor(gram), moments)


def _select_new_terms(
    bases: Sequence[_Basis],
    terms: np.ndarray,
    outputs: np.ndarray,
    coefficients: np.ndarray,
    max_count: int,
) -> np.ndarray:
    """The most useful terms among those whose every lower neighbour is present."""
    steps, present = np.eye(len(bases), dtype=int), set(map(tuple, terms))
    neighbours = np.unique((terms[:, None] + steps).reshape(-1, len(bases)), axis=0)
    neighbours = neighbours[(neighbours < [len(b.values) for b in bases]).all(axis=1)]
    allowed = [
        tuple(t) not in present and all(tuple(lower) in present for lower in t - steps[t > 0])
        for t in neighbours
    ]
    candidates = neighbours[np.array(allowed, bool)]
    if max_count <= 0 or not len(candidates):
        return terms[:0]
    overlaps, coefficients = (
        np.zeros((len(candidates), outputs.shape[1])),
        coefficients.astype(np.float32),
    )
    for rows in _split_rows(outputs):
        residuals = outputs[rows] - _compute_products(bases, terms, rows).T @ coefficients
        overlaps += _compute_products(bases, candidates, rows) @ residuals
    # A new factor has not been learnt yet, so its importance cannot be judged: always admit it.
    importance = np.where((candidates > 0).sum(axis=1) == 1, np.inf, np.sum(overlaps**2, axis=1))
    count = (
        min(int(_GROWTH_FRACTION * len(terms)), int(0.6 * len(candidates)))
        + np.isinf(importance).sum()
    )
    return candidates[np.argsort(-importance, kind="stable")[: min(max(count, 1), max_count)]]


def _improve_factors(
    bases: Sequence[_Basis],
    group: int,
    terms: np.ndarray,
    coefficients: np.ndarray,
    outputs: np.ndarray,
) -> float:
    """Refit one group's polynomials with all else held. Returns the mean error before that."""
    order = np.argsort(terms[:, group], kind="stable")
    basis, terms, coefficients = bases[group], terms[order], coefficients[order]
    rank = terms[-1, group] + 1
    edges = np.searchsorted(terms[:, group], np.arange(rank + 1))
    factor_norms = np.sqrt(np.add.reduceat(np.sum(coefficients**2, axis=1), edges[:-1])) + 1e-30
    scaled = (coefficients / factor_norms[terms[:, group], None]).astype(np.float32)

    # At each sample the outputs are linear in the group's factors, with these normal equations.
    hessians = np.empty((len(outputs), rank, rank), np.float32)
    negative_gradients, error = np.empty((len(outputs), rank), np.float32), 0.0
    for rows in _split_rows(outputs, _BLOCK_ROWS // 4):
        other_products = _compute_products(bases, terms, rows, skip=group)
        jacobians = np.stack(
            [other_products[a:b].T @ scaled[a:b] for a, b in pairwise(edges)], axis=1
        )
        factors = basis.values[:rank, rows].T * factor_norms.astype(np.float32)
        residuals = outputs[rows, None] - factors[:, None] @ jacobians
        negative_gradients[rows], error = (
            (residuals @ jacobians.mT)[:, 0],
            error + float(np.sum(residuals**2)),
        )
        hessians[rows] = jacobians @ jacobians.mT

    shape, design = (len(basis.design), rank), basis.design[:, : len(outputs)]
    inverse = np.linalg.inv(hessians.mean(axis=0, dtype=float) + _DAMPING * np.eye(rank))

    def apply(step: np.ndarray) -> np.ndarray:
        change = design.T @ step.reshape(shape).astype(np.float32)
        return (design @ (hessians @ change[..., None])[..., 0]).ravel() / len(
            outputs
        ) + _DAMPING * step

    # Its constructor is a factory, whose signature is not that of its __init__.
    operator: Any = partial(LinearOperator, (shape[0] * rank,) * 2, dtype=float)
    step = cg(
        operator(apply),
        (design @ negative_gradients).ravel() / len(outputs),
        M=operator(lambda x: (x.reshape(shape) @ inverse).ravel()),
        rtol=0.01,
        maxiter=10,
    )[0]
    unused = len(basis.values) - rank
    basis.set_mixing(
        basis.mixing + np.pad(step.reshape(shape) / factor_norms, ((0, 0), (0, unused)))
    )
    return error / len(outputs)
