"""A bijection from a unit Gaussian to a curved posterior that its priors truncate.

A few conditioning variables, the conditioners, are set in turn, and each shifts all later ones by a
cubic and rescales them, which removes funnels. A soft clip then keeps every parameter within its
prior's bounds. The map is exact, so a poor fit costs only speed.
"""

import itertools
from functools import partial
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxemu._core.batching import in_batches
from jaxemu._core.frozen import cache_frozen
from jaxemu._core.numerics import Values, as_float, matmul, namespace
from jaxemu.inference.target import LaplaceApproximation

MAX_CONDITIONER_COUNT = 8

_INFINITE_BOUND = 1e6  # Stands for no bound, in widths.
_MIN_BOUND_DISTANCE = 1e-7  # To a bound, in units of the softness: float32 resolves no less.


class SoftClipBijector(NamedTuple):
    """x = t well within `low` and `high`, which it approaches exponentially beyond them."""

    low: np.ndarray
    high: np.ndarray
    softness: np.ndarray

    @classmethod
    def none(cls, size: int) -> Self:
        """Too far away to matter."""
        return cls(np.full(size, -_INFINITE_BOUND), np.full(size, _INFINITE_BOUND), np.ones(size))

    def of(self, chosen: Any) -> SoftClipBijector:
        """Those of some coordinates."""
        return SoftClipBijector(*(part[chosen] for part in self))

    def forward(self, t: Values) -> tuple[Any, Any]:
        """x, and ln(dx/dt)."""
        xp = namespace(t)
        below = xp.logaddexp((self.low - t) / self.softness, 0)
        above = xp.logaddexp((t - self.high) / self.softness, 0)
        peak = xp.log(-xp.expm1((self.low - self.high) / self.softness))
        return t + self.softness * (below - above), peak - below - above

    def inverse(self, x: np.ndarray) -> np.ndarray:
        """The inverse of `forward`."""
        below, above = (
            np.log(-np.expm1(-np.maximum(gap / self.softness, _MIN_BOUND_DISTANCE)))
            for gap in (x - self.low, self.high - x)
        )
        return x + self.softness * (below - above)


class TransportMap(NamedTuple):
    """From y, which is roughly unit normal, through residuals, t and x, to a position."""

    centre: np.ndarray
    widths: np.ndarray
    """position = centre + widths * x."""
    bounds: np.ndarray
    """Of the position, with shape (2, coordinates)."""
    bijector: SoftClipBijector
    """From t to x."""
    axes: np.ndarray
    """Orthonormal rows, the conditioners' first.

    axes @ t = shift @ monomials + exp(stretch @ conditioners) * residuals.
    """
    conditioner_bijector: SoftClipBijector
    """The conditioners enter that sum as these clip them."""
    shift: np.ndarray
    stretch: np.ndarray
    """In this and in `shift`, a conditioner's row has only earlier conditioners."""
    scale: np.ndarray
    """residuals = scale @ y."""

    @classmethod
    def linear(cls, approximation: LaplaceApproximation, bounds: np.ndarray) -> Self:
        """The approximation itself, within `bounds`."""
        widths = np.linalg.norm(approximation.axes, axis=1)
        scale, size = approximation.axes / widths[:, None], len(widths)
        # Between the marginal width, which would bend a ridge, and the conditional one.
        softness = 0.5 / np.sqrt(np.linalg.norm(np.linalg.inv(scale), axis=0))
        low, high = ((bounds - approximation.centre) / widths).clip(
            -_INFINITE_BOUND, _INFINITE_BOUND
        )
        bijector = SoftClipBijector(low, high, softness)
        count = min(size - 1, MAX_CONDITIONER_COUNT)
        shift = np.outer(bijector.inverse(np.zeros(size)), ~factors(count).any(axis=1))
        identity_layers = np.eye(size), SoftClipBijector.none(count), shift, np.zeros((size, count))
        return cls(approximation.centre, widths, bounds, bijector, *identity_layers, scale)

    @property
    def conditioner_count(self) -> int:
        """How many of the `axes` are conditioners."""
        return len(self.conditioner_bijector.low)

    @property
    def log_volume(self) -> float:
        """The part of ln |d position / dy| that is constant."""
        return np.log(self.widths).sum() + np.linalg.slogdet(self.scale)[1]

    def position(self, y: Values) -> tuple[Array, Array]:
        """The position at `y`, and ln |d position / dy| less `log_volume`."""
        residuals, count = matmul(self.scale, y), self.conditioner_count
        # A product with a 0/1 matrix picks each monomial's factors, faster than a gather.
        selectors = np.eye(count + 1)[factors(count).T]

        def apply_layers(conditioners: Array, rows: slice) -> tuple[Array, Array]:
            conditioners = self.conditioner_bijector.forward(conditioners)[0]
            first, second, third = matmul(selectors, jnp.append(1.0, conditioners))
            log_widths = matmul(self.stretch[rows], conditioners)
            centres = matmul(self.shift[rows], first * second * third)
            return centres + jnp.exp(log_widths) * residuals[rows], log_widths

        # Each pass computes one more conditioner. Until then it is held, to prevent overflow.
        def apply_next_layer(index: Array, conditioners: Array) -> Array:
            return jnp.where(
                np.arange(count) == index, apply_layers(conditioners, slice(count))[0], conditioners
            )

        conditioners = jax.lax.fori_loop(
            0, count, apply_next_layer, jnp.zeros(count, residuals.dtype)
        )
        rotated, log_widths = apply_layers(conditioners, slice(None))
        x, log_slopes = self.bijector.forward(matmul(rotated, self.axes))
        position = jnp.clip(self.centre + self.widths * x, *as_float(self.bounds))  # Of rounding.
        return position, jnp.sum(log_slopes + log_widths)

    def pull_back(self, y: Array, gradient: Array) -> tuple[Array, Array]:
        """The log-slope at `y`, and the `gradient` of the log-density as one of `y`."""
        (_, log_slope), transpose = jax.vjp(self.position, y)
        return log_slope, transpose((gradient, jnp.ones_like(log_slope)))[0]

    def invert_outer_layers(self, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """`axes @ t` and the clipped conditioners, for rows of `positions`."""
        rotated = self.bijector.inverse((positions - self.centre) / self.widths) @ self.axes.T
        return rotated, self.conditioner_bijector.forward(rotated[:, : self.conditioner_count])[0]

    def residuals(self, positions: np.ndarray) -> np.ndarray:
        """`scale @ y` for rows of `positions`."""
        rotated, conditioners = self.invert_outer_layers(positions)
        return (rotated - monomials(conditioners) @ self.shift.T) / np.exp(
            conditioners @ self.stretch.T
        )

    def coordinates(self, positions: np.ndarray) -> np.ndarray:
        """The inverse of `position`, for rows of `positions`."""
        return np.linalg.solve(self.scale, self.residuals(positions).T).T


def pull_back_rows(transport_map: TransportMap, y: np.ndarray, gradients: np.ndarray) -> Any:
    """`TransportMap.pull_back` for any number of rows, with one compilation."""
    return in_batches(partial(_pull_back_batch, jax.device_put(transport_map)), y, gradients)


_pull_back_batch = jax.jit(jax.vmap(TransportMap.pull_back, (None, 0, 0)))


@cache_frozen()
def factors(conditioners: int) -> np.ndarray:
    """The three of each monomial, in order of layer: 0 for none, or a conditioner from 1."""
    return np.array(
        sorted(itertools.combinations_with_replacement(range(conditioners + 1), 3), key=max)
    )


def monomials(conditioners: np.ndarray) -> np.ndarray:
    """Up to the third degree, for each row of `conditioners`."""
    variables = np.column_stack([np.ones(len(conditioners)), conditioners])
    first, second, third = (variables[:, i] for i in factors(conditioners.shape[1]).T)
    return first * second * third
