"""What every two-point statistic is: a linear map of the E- and B-mode spectra."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from typing import cast

import equinox as eqx
import numpy as np
from jaxtyping import Float

from jaxemu._core.numerics import Values
from jaxemu._core.splines import SplineGrid

ShearFactor = Callable[[np.ndarray], np.ndarray]
"""What each tracer of spin 2 adds to a spectrum, as a function of the multipole."""


class TwoPointStatistic(eqx.Module):
    """Each point is a weighted sum over multipoles of a pair's spectra."""

    @property
    @abstractmethod
    def coordinates(self) -> Float[np.ndarray, " point"]:
        """The angle in arcmin, or the multipole, at which each point is plotted."""

    @abstractmethod
    def iterate_weights(self, accuracy: float = 1.0) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield each point's multipoles, from 1 up, and their weights of shape (E and B, ell)."""

    def get_max_multipole(self, accuracy: float = 1.0) -> float:
        """Return the highest multipole that has any weight."""
        return max(ell.max() for ell, _ in self.iterate_weights(accuracy))

    def check_spins(self, spin_count: int) -> None:
        """Raise a `ValueError` unless it applies to a pair with `spin_count` tracers of spin 2."""

    def build_projection_matrix(
        self, ell_grid: SplineGrid, spin_count: int, shear_factor: ShearFactor, accuracy: float
    ) -> Float[np.ndarray, "2 point node"]:
        """Build the map from E- and B-mode spectra at the nodes of `ell_grid`, in ln(l + 1/2).

        The spectra lack the `shear_factor` of their `spin_count` tracers of spin 2, which is not
        smooth enough for a spline.
        """
        rows = [
            (weights * shear_factor(ell) ** spin_count) @ ell_grid.sparse_basis(np.log(ell + 0.5))
            for ell, weights in self.iterate_weights(accuracy)
        ]
        return np.stack(rows, axis=1) @ ell_grid.prefilter


def build_multipole_grid(max_multipole: float, accuracy: float) -> SplineGrid:
    """Build nodes in ln(l + 1/2), from l = 1 to at least `max_multipole`."""
    start, step = np.log(1.5), 0.06 / accuracy
    cell_count = int(np.ceil((np.log(max(max_multipole, 30) + 0.5) - start) / step))
    return SplineGrid(start, start + step * cell_count, cell_count + 1)


def compute_shear_factor[T: Values](ell: T) -> T:
    """Compute what a tracer of spin 2 adds to a Limber spectrum of the convergence."""
    inverse_square = (ell + 0.5) ** -2
    return cast("T", ((1 - inverse_square / 4) * (1 - 9 * inverse_square / 4)).clip(min=0) ** 0.5)
