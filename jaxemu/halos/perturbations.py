"""Tree-level perturbation theory for parallelograms (k1, -k1, k2, -k2), as covariances need it.

With k the longer side and q the shorter, terms of order (k / q)^2 cancel in the trispectrum. They
are cancelled in float64 constants, so that the result is accurate in float32 too.
"""

from typing import NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from jaxemu._core.numerics import Values, einsum, matmul
from jaxemu._core.splines import SplineGrid
from jaxemu.cosmology.power.linear import K_RANGE

LOG_K_GRID = SplineGrid(np.log(K_RANGE[0]), np.log(K_RANGE[1]), 800)
_ANGLE_COUNT = 16


class LogPowerSpline(NamedTuple):
    """The cubic spline of ln P(ln k) on `LOG_K_GRID`. Leading axes are batch axes for `vmap`."""

    coefficients: Float[Array, "*batch 4 cell"]
    """Of 1, t, t^2 and t^3, where t runs from 0 to 1 across each cell."""

    @classmethod
    def from_values(cls, log_power: Float[Array, "*batch k"]) -> Self:
        """Interpolate ln P at the nodes of `LOG_K_GRID`."""
        b_splines = matmul(log_power, LOG_K_GRID.prefilter.T)
        first, second, third = (jnp.diff(b_splines, n=order) for order in (1, 2, 3))
        linear = (first[..., :-2] + first[..., 1:-1]) / 2
        return cls(jnp.stack([log_power[..., :-1], linear, second[..., :-1] / 2, third / 6], -2))

    def evaluate(self, log_k: Array) -> tuple[Array, Array]:
        """Return ln P and dln(P) / dln(k)."""
        cell, t = _split_position((log_k - LOG_K_GRID.start) / LOG_K_GRID.step)
        a, b, c, d = self.coefficients[:, cell]
        return a + t * (b + t * (c + t * d)), (b + t * (2 * c + 3 * t * d)) / LOG_K_GRID.step

    def compute_remainder(
        self, log_k: Float[Array, " k"], offsets: Float[np.ndarray, "ratio angle"]
    ) -> Float[Array, "k ratio angle"]:
        """Compute ln P at `log_k + offsets`, less its tangent at `log_k`.

        The largest magnitude in each row of `offsets` must decrease from row to row.
        """
        cell, t = _split_position((log_k[:, None, None] - LOG_K_GRID.start) / LOG_K_GRID.step)
        a, b, c, d = self.coefficients[:, cell]
        steps = offsets / LOG_K_GRID.step
        long, short = np.split(steps, [np.sum(np.abs(steps).max(axis=1) > 1)])

        end_cell, s = _split_position(t + long, cell)
        end = self.coefficients[:, end_cell]
        change = end[0] - a + s * (end[1] + s * (end[2] + s * end[3])) - t * (b + t * (c + t * d))
        far = change - (b + t * (2 * c + 3 * t * d)) * long

        # Within one cell of `log_k` that difference would cancel. Only the cubic term jumps there.
        padded = jnp.pad(self.coefficients[3], 1, mode="edge")
        near = short**2 * (c + d * (3 * t + short))
        near += (padded[cell + 2] - d) * jnp.maximum(short - (1 - t), 0) ** 3
        near += (padded[cell] - d) * jnp.minimum(short + t, 0) ** 3
        return jnp.concatenate([far, near], axis=1)


class AngleAverages(NamedTuple):
    """Means over the angle between k1 and k2 in a plane."""

    power: Float[Array, "k k"]
    """P(|k1 + k2|)."""
    bispectrum: Float[Array, "k k"]
    trispectrum: Float[Array, "k k"]


def compute_angle_averages(
    spline: LogPowerSpline, log_k: Float[Array, " k"], log_step: float
) -> AngleAverages:
    """Compute the tree-level spectra for every pair of `log_k`, which increases by `log_step`."""
    index = np.arange(len(log_k))
    offsets, weights, constants = _tabulate_kernels(np.exp(-log_step * index))
    log_power, slope = spline.evaluate(log_k)
    remainder = spline.compute_remainder(log_k, offsets)
    # P(|k + q|) / P(k) = 1 + slope * offsets + excess. Tables have the axes (k, k / q).
    excess = remainder + _compute_exp_remainder(slope[:, None, None] * offsets + remainder)
    moments = constants[:, None] + slope[:, None] * (weights * offsets).sum(axis=-1)[:, None]
    moments += einsum("mra,kra->mkr", weights, excess)

    power = jnp.exp(log_power)
    long, short = power[:, None], power[np.maximum(index[:, None] - index, 0)]
    tables = (
        moments[0],
        2 * (short * moments[1] + long * moments[2]),
        8 * (short**2 * moments[3] + 2 * short * long * moments[4] + long**2 * moments[5]),
    )
    pairs = np.maximum(index[:, None], index), np.abs(index[:, None] - index)
    return AngleAverages(*((long * table)[pairs] for table in tables))


def _tabulate_kernels(ratios: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Tabulate the mode coupling at q / k = `ratios`.

    Returns:
        ln(|k + q| / k) with shape (ratio, angle); the weights of P(|k + q|) / P(k) in six moments,
        with shape (6, ratio, angle); and those moments for a constant P, with shape (6, ratio).
    """
    # Vectors in the plane are complex numbers. Midpoints keep k + q from vanishing.
    q = ratios[:, None] * np.exp(1j * np.pi * (np.arange(_ANGLE_COUNT) + 0.5) / _ANGLE_COUNT)
    k = np.ones_like(q)
    short, long = _compute_F2(k + q, -q), _compute_F2(k + q, -k)
    weights = np.array([k.real, short, long, short**2, short * long, long**2]) / _ANGLE_COUNT
    constants = weights.sum(axis=-1)
    constants[1] += _compute_F2(k, q).mean(axis=-1)
    constants[3] += 1.5 * _compute_F3(q, k).mean(axis=-1)
    constants[4] += 0.75 * _compute_F3(k, q).mean(axis=-1)
    return np.log1p(2 * q.real + ratios[:, None] ** 2) / 2, weights, constants


def _split_position(position: Array, origin: Array | int = 0) -> tuple[Array, Array]:
    """The cell and the fraction of it at `position`, in cells from the node `origin`."""
    whole = jnp.clip(jnp.floor(position), -origin, LOG_K_GRID.size - 2 - origin)
    return origin + whole.astype(np.int32), position - whole


def _compute_exp_remainder(x: Values) -> Array:
    """e^x - 1 - x, with a small relative error near x = 0 too."""
    series = x**2 * (1 / 2 + x * (1 / 6 + x * (1 / 24 + x * (1 / 120 + x / 720))))
    return jnp.where(jnp.abs(x) < 0.02, series, jnp.expm1(x) - x)


def _compute_F3(q: np.ndarray, k: np.ndarray) -> np.ndarray:
    """The symmetrised F3(q, -q, k), from the recursion of Goroff et al. (1986)."""

    def compute_ordering(last: np.ndarray, first: np.ndarray) -> np.ndarray:
        pair = first + k
        velocity = 4 * _compute_beta(last, pair) + 7 * _compute_alpha(pair, last)
        density = 7 * _compute_alpha(last, pair)
        return density * _compute_F2(first, k) + velocity * _compute_G2(first, k)

    return (compute_ordering(q, -q) + compute_ordering(-q, q)) / 54


def _dot(p: np.ndarray, q: np.ndarray) -> np.ndarray:
    return (p * q.conj()).real


def _compute_alpha(p: np.ndarray, q: np.ndarray) -> np.ndarray:
    return _dot(p + q, p) / _dot(p, p)


def _compute_beta(p: np.ndarray, q: np.ndarray) -> np.ndarray:
    return _dot(p + q, p + q) * _dot(p, q) / (2 * _dot(p, p) * _dot(q, q))


def _compute_F2(p: np.ndarray, q: np.ndarray) -> np.ndarray:
    return (2.5 * (_compute_alpha(p, q) + _compute_alpha(q, p)) + 2 * _compute_beta(p, q)) / 7


def _compute_G2(p: np.ndarray, q: np.ndarray) -> np.ndarray:
    return (1.5 * (_compute_alpha(p, q) + _compute_alpha(q, p)) + 4 * _compute_beta(p, q)) / 7
