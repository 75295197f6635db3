"""Statistics that are given by their weights in harmonic space."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Literal

import equinox as eqx
import numpy as np
from jaxtyping import ArrayLike, Float

from jaxemu._core.frozen import freeze
from jaxemu._core.names import require_known
from jaxemu._core.tracing import holds_tracers
from jaxemu.lensing.statistics.base import TwoPointStatistic

MAX_MULTIPOLE = 10**6

Mode = Literal["E", "B"]


class LinearStatistic(TwoPointStatistic):
    """Any linear map of the spectra: `weights @ C_E(ell) + b_weights @ C_B(ell)`.

    Args:
        ell: Multipoles from 0 to a million. The monopole counts as 0.
        weights: Shape (point, ell). They are used as they are, with no normalisation.
        b_weights: Those of the B mode, with the same shape. The default is 0.
    """

    ell: np.ndarray
    weights: np.ndarray
    """Shape (E and B, point, ell)."""

    def __init__(
        self, ell: ArrayLike, weights: ArrayLike, b_weights: ArrayLike | None = None
    ) -> None:
        ell, weights = _convert_table("ell", ell), np.atleast_2d(_convert_table("weights", weights))
        if ell.ndim != 1 or not ((ell == 0) | ((ell >= 1) & (ell <= MAX_MULTIPOLE))).all():
            raise ValueError(f"ell must be a 1-D array of multipoles from 0 to {MAX_MULTIPOLE}.")
        b_weights = 0 * weights if b_weights is None else _convert_table("b_weights", b_weights)
        for name, table in {"weights": weights, "b_weights": b_weights}.items():
            if np.atleast_2d(table).shape != (expected := (len(weights), len(ell))):
                raise ValueError(f"{name} has shape {table.shape}, but (point, ell) is {expected}.")
        stacked = np.stack([weights, np.atleast_2d(b_weights)]) * (ell > 0)
        if not (has_weight := stacked.any(axis=(0, 2))).all():
            raise ValueError(f"Point {np.argmin(has_weight)} has no weight at any multipole.")
        self.ell, self.weights = freeze((ell, stacked))

    @property
    def coordinates(self) -> Float[np.ndarray, " point"]:
        """The mean multipole of each point, weighted by the magnitude of its weights."""
        magnitudes = np.abs(self.weights).sum(axis=0)
        return magnitudes @ self.ell / magnitudes.sum(axis=1)

    def iterate_weights(self, accuracy: float = 1.0) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield the multipoles at which each point has any weight, and those weights."""
        for weights in self.weights.swapaxes(0, 1):
            yield self.ell[weights.any(axis=0)], weights[:, weights.any(axis=0)]


class Bandpowers(TwoPointStatistic):
    """The unweighted mean of C_ell over the integers from each edge up to, but not at, the next.

    Args:
        ell_edges: Increasing multipoles, from 2 to a million.
        mode: "E", or "B" for two tracers of spin 2.
    """

    ell_edges: np.ndarray
    mode: Mode = eqx.field(static=True)

    def __init__(self, ell_edges: ArrayLike, mode: Mode = "E") -> None:
        require_known([mode], ("E", "B"), "mode")
        edges = _convert_table("ell_edges", ell_edges)
        if edges.ndim != 1 or len(edges) < 2 or edges.min() < 2 or edges.max() > MAX_MULTIPOLE:
            raise ValueError(f"ell_edges must be two or more multipoles from 2 to {MAX_MULTIPOLE}.")
        edges = edges.round(6)  # np.geomspace gives 100.00000000000001 for 100.
        if (counts := np.diff(np.ceil(edges))).min() < 1:
            low, high = edges[np.argmin(counts) :][:2]
            raise ValueError(f"The band from {low:g} to {high:g} in ell_edges holds no multipole.")
        self.ell_edges, self.mode = freeze(edges), mode

    @staticmethod
    def from_windows(ell: ArrayLike, windows: ArrayLike, mode: Mode = "E") -> LinearStatistic:
        """Create bandpowers with tabulated windows.

        Args:
            ell: Multipoles from 0 to a million.
            windows: Shape (band, ell). A band is `window @ C(ell)`, with no normalisation.
            mode: "E" or "B". For windows that mix them, use `LinearStatistic`.
        """
        require_known([mode], ("E", "B"), "mode")
        windows = _convert_table("windows", windows)
        return LinearStatistic(ell, windows * (mode == "E"), windows * (mode == "B"))

    @property
    def coordinates(self) -> Float[np.ndarray, " point"]:
        """The mean multipole of each band."""
        return np.array([ell.mean() for ell, _ in self.iterate_weights()])

    def check_spins(self, spin_count: int) -> None:
        """Refuse B modes unless both tracers have spin 2."""
        if self.mode == "B" and spin_count != 2:
            raise ValueError('Bandpowers with mode="B" need two tracers of spin 2.')

    def iterate_weights(self, accuracy: float = 1.0) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield each band's multipoles and their equal weights."""
        for low, high in pairwise(np.ceil(self.ell_edges)):
            ell = np.arange(low, high)
            yield ell, np.outer([self.mode == "E", self.mode == "B"], np.ones(len(ell)) / len(ell))


def _convert_table(name: str, values: ArrayLike) -> np.ndarray:
    if holds_tracers(values):
        raise TypeError(f"{name} must be concrete. Create it with NumPy, or outside jax.jit.")
    if not np.isfinite(table := np.array(values, float)).all():
        raise ValueError(f"{name} must be finite.")
    return table
