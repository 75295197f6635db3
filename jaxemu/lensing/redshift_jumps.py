"""Discontinuities of n(z), such as the edges of top-hat bins."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, Self

import jax
import numpy as np
import scipy

from jaxemu._core.numerics import Values, namespace
from jaxemu._core.static import Tables

_GAUSSIAN_MIXTURE = ((2.0, 1.0), (-1.0, 2.0))
"""The smoothing kernel: the weight of each Gaussian, and its variance in units of sigma^2.

The mixture has zero variance, so it changes integrals of smooth functions at fourth order in sigma.
"""

_MIN_SQUARED_HEIGHT = 0.05  # Over the integral of n(z)^2. A grid resolves smaller steps unaided.
# In z, for the edge of a bin and for a step inside it. Wider cells are part of the spline.
_MAX_EDGE_WIDTH, _MAX_STEP_WIDTH = 0.0126, 0.0051
_MIN_SLOPE_RATIO = 10.0
_MIN_SIGMA = 1e-6  # In z. It keeps the overlap of two coincident steps differentiable.
_RAMP_SIGMA = 9 / 70 * np.sqrt(np.pi)  # Gives a Gaussian step the L2 norm of the cubic ramp.


@dataclass(frozen=True, eq=False)
class RedshiftJumps(Tables):
    """The steps of several n(z). Each array has one entry for each step."""

    bin_index: np.ndarray
    z: np.ndarray
    height: np.ndarray
    width: np.ndarray
    """The width in z of the table's cell that holds the step, or 0 at an end of the table."""

    @classmethod
    def create_empty(cls) -> Self:
        """Create a list of no steps."""
        return cls(np.empty(0, int), *np.empty((3, 0)))

    @classmethod
    def from_table(cls, z: np.ndarray, n: np.ndarray) -> Self:
        """Detect the steps of `n`, which has shape (bin, z) and is zero outside the table."""
        # Cell 0 ends at the first node, and the last cell starts at the last node.
        edges = np.pad(z, 1, mode="edge")
        width, height = np.diff(edges), np.diff(np.pad(n, ((0, 0), (1, 1))))
        slope = np.abs(height) / np.where(width > 0, width, np.inf)

        def find_neighbour_maximum(values: np.ndarray, *offsets: int) -> np.ndarray:
            padded = np.pad(values, ((0, 0), (3, 3)))
            shifted = [np.roll(padded, sign * offset, 1) for offset in offsets for sign in (-1, 1)]
            return np.max(shifted, axis=0)[:, 3:-3]

        is_large = height**2 > _MIN_SQUARED_HEIGHT * np.trapezoid(n**2, z)[:, None]
        reversal = np.where(
            height > 0, find_neighbour_maximum(-height, 1), find_neighbour_maximum(height, 1)
        )
        is_spike = reversal > np.abs(height) / 2
        # An edge that falls inside a histogram's cell takes two adjacent steps.
        is_isolated = slope > _MIN_SLOPE_RATIO * find_neighbour_maximum(slope, 2, 3)
        level = np.abs(np.pad(n, ((0, 0), (2, 2))))  # One node further out than the cell's own.
        is_from_zero = np.minimum(level[:, :-3], level[:, 3:]) < np.abs(height) / _MIN_SLOPE_RATIO
        is_narrow = width < np.where(is_from_zero, _MAX_EDGE_WIDTH, _MAX_STEP_WIDTH)
        is_step = (width == 0) | (is_isolated & is_narrow)
        # Two nearly coincident nodes state a step of any height. A spline would overshoot there.
        is_explicit = (slope > _MIN_SLOPE_RATIO * find_neighbour_maximum(slope, 1)) & (
            width < 0.02 * find_neighbour_maximum(width[None], 1)
        )
        is_jump = (is_large & is_step & ~is_spike) | is_explicit
        is_jump |= is_isolated & (width < _MAX_EDGE_WIDTH) & find_neighbour_maximum(is_jump, 1)
        # The spline keeps the mean slope of the cells on either side, so that it has no notch.
        smooth_slope = np.where(is_jump, 0, np.sign(height) * slope)
        height = height - width * (np.roll(smooth_slope, 1, 1) + np.roll(smooth_slope, -1, 1)) / 2
        bin_index, cell = np.nonzero(is_jump)
        return cls(bin_index, edges[cell] + width[cell] / 2, height[bin_index, cell], width[cell])

    @classmethod
    def concatenate(cls, parts: Sequence[Self], bin_counts: Sequence[int]) -> Self:
        """Join the steps of several samples, and number their bins consecutively."""
        offsets = np.cumsum([0, *bin_counts[:-1]])
        columns = [
            (part.bin_index + offset, part.z, part.height, part.width)
            for part, offset in zip(parts, offsets, strict=True)
        ]
        return cls(*map(np.concatenate, zip(*columns, strict=True)))

    def __len__(self) -> int:
        return len(self.z)

    def evaluate(self, z: np.ndarray, bin_count: int) -> np.ndarray:
        """Sum each bin's steps, as cubic ramps across their cells: shape `(bin,) + z.shape`."""
        total = np.zeros((bin_count, *np.shape(z)))
        for index, centre, height, width in zip(
            self.bin_index, self.z, self.height, self.width, strict=True
        ):
            if width > 0:
                t = np.clip((z - centre) / width + 0.5, 0, 1)
                total[index] += height * t**2 * (3 - 2 * t)
            else:  # Both ends belong to the table.
                total[index] += height * (z >= centre if height > 0 else z > centre)
        return total

    def compute_smoothing_change(
        self, z: np.ndarray, bin_count: int, sigma: np.ndarray
    ) -> np.ndarray:
        """Compute what smoothing each step by its `sigma` adds to n(z): shape (bin, z)."""
        change = -self.evaluate(z, bin_count)
        for weight, variance in self._get_mixture(sigma):
            for index, centre, height, scale in zip(
                self.bin_index, self.z, self.height, np.sqrt(variance), strict=True
            ):
                change[index] += weight * height * scipy.special.ndtr((z - centre) / scale)
        return change

    def compute_lost_power(self, bin_count: int, sigma: np.ndarray) -> np.ndarray:
        """Compute what smoothing by `sigma` removes from each bin's integral of n(z)^2."""
        membership = np.eye(bin_count)[:, self.bin_index]
        deficit = self.compute_overlap_deficit(np.zeros(bin_count), sigma)
        return np.sum(membership @ deficit * membership, axis=1)

    def compute_separations(self, shifts: Values) -> Any:
        """Compute the distance in z between any two steps, after each bin's photo-z shift."""
        shift = shifts[self.bin_index]
        # Masking pairs within a bin keeps rounding errors out of their zero derivatives.
        is_cross = self.bin_index[:, None] != self.bin_index
        return self.z[:, None] - self.z + is_cross * (shift[:, None] - shift)

    def compute_overlap_deficit(self, shifts: Values, sigma: np.ndarray) -> Any:
        """Compute what smoothing removes from the integral of the product of any two steps.

        Steps at a and b, blurred by random errors x and y, overlap from E[max(a + x, b + y)]
        upwards. For Gaussian errors that is (a + b + E|a + x - b - y|) / 2, a folded normal's mean.

        Args:
            shifts: The photo-z shift of each bin.
            sigma: The smoothing scale of each step, in z.

        Returns:
            An array of shape (step, step).
        """
        xp, (weights, variances) = namespace(shifts), self.get_pair_mixture(sigma)
        erf = scipy.special.erf if xp is np else jax.lax.erf
        scale = np.sqrt(2 * variances)
        x = self.compute_separations(shifts) / scale
        folded_mean = scale * (x * erf(x) + xp.exp(-(x**2)) / np.pi**0.5)
        return -xp.sum(weights * folded_mean, axis=0) / 2

    def get_pair_mixture(self, sigma: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Get the Gaussians that blur the separation of two steps, as given minus as smoothed.

        Returns:
            Weights, which include both heights, and variances in z. Both have shape
            (Gaussian, step, step).
        """
        weights, variances = [1.0], [np.add.outer(self._ramp_variance, self._ramp_variance)]
        for first, second in product(self._get_mixture(sigma), repeat=2):
            weights.append(-first[0] * second[0])
            variances.append(np.add.outer(first[1], second[1]))
        return np.multiply.outer(weights, np.outer(self.height, self.height)), np.array(variances)

    @property
    def _ramp_variance(self) -> np.ndarray:
        return np.maximum(_RAMP_SIGMA * self.width, _MIN_SIGMA) ** 2

    def _get_mixture(self, sigma: np.ndarray) -> list[tuple[float, np.ndarray]]:
        """The weight and the variances of each Gaussian in the smoothed steps."""
        return [(weight, self._ramp_variance + x * sigma**2) for weight, x in _GAUSSIAN_MIXTURE]
