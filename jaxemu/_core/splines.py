"""Cubic splines on evenly spaced nodes, written as linear maps so that XLA runs them fast."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy
from jax import Array
from jax.lax import dynamic_slice_in_dim

from jaxemu._core.numerics import Values, as_float, matmul, namespace, sum_rows
from jaxemu._core.static import Tables

# Up to this many weights, a dense product beats a gather, and its transpose beats a scatter.
_DENSE_WEIGHTS = 1 << 16
# A slice or a concatenation that XLA fused into the arithmetic after it would not be vectorised.
_stored = jax.lax.optimization_barrier


@dataclass(frozen=True)
class SplineGrid(Tables):
    """`size` nodes from `start` to `stop`, with not-a-knot cubic splines through them.

    Callers keep to the grid.
    """

    start: float
    stop: float
    size: int

    @property
    def step(self) -> float:
        """Distance between nodes."""
        return (self.stop - self.start) / (self.size - 1)

    @property
    def nodes(self) -> np.ndarray:
        """The nodes."""
        return np.linspace(self.start, self.stop, self.size)

    @cached_property
    def prefilter(self) -> np.ndarray:
        """Matrix from values at the nodes to the `size + 2` B-spline coefficients."""
        system = np.zeros((self.size + 2, self.size + 2))
        system[: self.size] = self.basis(self.nodes)
        system[-2, :5] = system[-1, -5:] = [1, -4, 6, -4, 1]
        return np.linalg.inv(system)[:, : self.size]

    @cached_property
    def antiderivative(self) -> np.ndarray:
        """Matrix from values at the nodes to the spline's integral from `start` to each node."""
        cells = sum(
            weight * self.prefilter[shift : shift + self.size - 1]
            for shift, weight in enumerate(np.array([1, 11, 11, 1]) * self.step / 24)
        )
        return np.vstack([np.zeros(self.size), np.cumsum(cells, axis=0)])

    def basis(self, x: Values) -> Any:
        """Every B-spline at `x`, with shape `x.shape + (size + 2,)`."""
        xp = namespace(x)
        distance = xp.abs(((x - self.start) / self.step)[..., None] - np.arange(-1, self.size + 1))
        return (xp.maximum(2 - distance, 0) ** 3 - 4 * xp.maximum(1 - distance, 0) ** 3) / 6

    def local_coefficients(self, values: Values) -> Array:
        """Nearly the coefficients that `prefilter` gives, at a cost linear in `size`.

        The inverse of 1 + D/6, with D the second difference, is summed to third order. The values
        are continued as straight lines, so the spline is exact only some nodes in from each end.
        """
        steps = np.arange(1, 5)
        before = values[..., :1] + (values[..., :1] - values[..., 1:2]) * steps[::-1]
        after = values[..., -1:] + (values[..., -1:] - values[..., -2:-1]) * steps
        padded = _stored(jnp.concatenate([before, values, after], axis=-1))
        centre = padded[..., 3:-3]
        pairs = [
            padded[..., 3 - i : self.size + 5 - i]
            + padded[..., 3 + i : self.size + 5 + i]
            - 2 * centre
            for i in (1, 2, 3)
        ]
        return centre + (-75 * pairs[0] + 12 * pairs[1] - pairs[2]) / 216

    def matrix(self, x: np.ndarray) -> np.ndarray:
        """Matrix from values at the nodes to values at the constant points `x`."""
        return self.basis(x) @ self.prefilter

    def midpoints(self, samples: int) -> np.ndarray:
        """`samples` evenly spread points in every cell."""
        return np.linspace(self.start, self.stop, 2 * samples * (self.size - 1) + 1)[1::2]

    def project(self, function: Callable[[np.ndarray], Any], samples: int = 32) -> Any:
        """Node values of the least-squares spline to `function`, whose last axis is the coordinate.

        Sampling at the nodes would alias any noise finer than the grid; this averages over it.
        """
        x = self.midpoints(samples)
        design, values = self.sparse_basis(x), function(x)
        gram = design.T @ design
        bands = [np.pad(gram.diagonal(offset), (0, offset)) for offset in range(4)]

        def fit(moments: np.ndarray) -> np.ndarray:
            return (
                self.sparse_basis(self.nodes)
                @ scipy.linalg.solveh_banded(bands, moments, lower=True)
            ).T

        if isinstance(values, Array):
            return matmul(values, fit(design.T.toarray()))
        return fit(design.T @ values.reshape(-1, len(x)).T).reshape(*values.shape[:-1], self.size)

    def sparse_basis(self, x: np.ndarray) -> Any:
        """`basis` at many constant points, as a SciPy sparse array."""
        cell, weights = self._locate(x)
        columns, starts = (cell[:, None] + np.arange(4)).ravel(), 4 * np.arange(len(x) + 1)
        return scipy.sparse.csr_array(
            (np.stack(weights, 1).ravel(), columns, starts), (len(x), self.size + 2)
        )

    def evaluate(self, coefficients: Values, x: Values) -> Array:
        """Splines with `coefficients` on the last axis, at `x`: shape `leading + x.shape`."""
        if np.size(x) * self.size <= _DENSE_WEIGHTS:
            flat = matmul(coefficients, self.basis(x.reshape(-1)).T)
            return flat.reshape(coefficients.shape[:-1] + x.shape)
        return self.gather(coefficients, x)

    def gather(self, coefficients: Values, x: Values) -> Array:
        """`evaluate` by table look-up, whose cost does not grow with the number of nodes."""
        cell, weights = self._locate(x)
        cells = cell + np.arange(4).reshape(4, *(1,) * cell.ndim)
        terms = jnp.take(coefficients, cells, axis=-1, mode="clip") * jnp.stack(weights)
        return sum_rows(jnp.moveaxis(terms, coefficients.ndim - 1, 0))

    def interpolate(self, values: Values, x: Values) -> Array:
        """Splines through `values` (nodes on the last axis) at `x`: shape `leading + x.shape`."""
        if namespace(x) is np and x.size * self.size <= _DENSE_WEIGHTS:
            flat = matmul(values, self.matrix(np.ravel(x)).T)
            return flat.reshape(values.shape[:-1] + x.shape)
        return self.evaluate(matmul(values, self.prefilter.T), x)

    def with_slope(self, values: Values, x: Values) -> tuple[Array, Array]:
        """`interpolate`, and its derivative by `x`."""
        return jax.jvp(partial(self.interpolate, values), (as_float(x),), (jnp.ones(x.shape),))

    def shift(self, coefficients: Values, distance: Array, size: int) -> Array:
        """Splines at the first `size` nodes, each moved up by one `distance`.

        Every point shares the same four weights, which makes this the cheapest way to evaluate.
        """
        cell, weights = self._locate(self.start + distance)
        window = dynamic_slice_in_dim(coefficients, cell, size + 3, axis=-1)
        window, weights = _stored((window, weights))
        terms = [window[..., i : i + size] * w for i, w in enumerate(weights)]
        return terms[0] + terms[1] + terms[2] + terms[3]

    def _locate(self, x: Values) -> tuple[Values, list[Values]]:
        xp = namespace(x)
        position = (x - self.start) / self.step
        cell = xp.clip(xp.floor(position), 0, self.size - 2)
        t = position - cell
        s = 1 - t
        weights = [s**3 / 6, t * t * (t / 2 - 1) + 2 / 3, s * s * (s / 2 - 1) + 2 / 3, t**3 / 6]
        return cell.astype(np.int32), weights
