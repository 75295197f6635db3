"""The linear map from the spectra of pairs of bins to a data vector."""

from dataclasses import dataclass
from typing import Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxemu._core.numerics import matmul
from jaxemu._core.static import Tables
from jaxemu.lensing.layout import Layout
from jaxemu.lensing.projection.limber import select_rows
from jaxemu.lensing.projection.projection import Projection, Spectra

_MAX_SLICE_COUNT = 8  # With more observables, one gather is faster than a slice for each.


@dataclass(frozen=True, eq=False)
class VectorMap(Tables):
    """The matrices of a layout's observables. Columns that are equal are stored once."""

    layout: Layout
    pairs: np.ndarray
    """The distinct pairs of bins, with shape (pair, 2)."""
    matrix: np.ndarray
    """The distinct columns, with shape (E and B, node, column)."""
    rows: tuple[np.ndarray, ...]
    """For each observable, its indices into `pairs`."""
    columns: tuple[np.ndarray, ...]
    """For each observable, its columns of `matrix`."""

    @classmethod
    def from_layout(cls, layout: Layout, projection: Projection) -> Self:
        """Build the matrices on the multipole nodes of `projection`."""
        names = [name for name, count in layout.bin_counts.items() if count]
        tracers, grid = dict(zip(names, projection.tracers, strict=True)), projection.multipoles
        matrices = []
        for observable in layout.observables:
            first, second = (tracers[name] for name in observable.tracers)
            matrix = observable.statistic.build_projection_matrix(
                grid,
                (first.spin + second.spin) // 2,
                projection.convention.compute_shear_factor,
                projection.accuracy,
            )
            for tracer in (first, second):
                matrix = matrix * tracer.compute_angular_factor(np.exp(grid.nodes) - 0.5)
            matrices.append(matrix.transpose(1, 0, 2))
        pairs, rows = _deduplicate(layout.block_tracers, layout.pair_counts)
        distinct, columns = _deduplicate(np.concatenate(matrices), [*map(len, matrices)])
        return cls(layout, pairs, np.ascontiguousarray(distinct.transpose(1, 2, 0)), rows, columns)

    def apply(self, spectra: Spectra) -> Array:
        """Compute the data vector from the `spectra` of `pairs`."""
        (E_matrix, B_matrix), blocks = self.matrix, [*zip(self.rows, self.columns, strict=True)]
        node_count, column_count = E_matrix.shape
        if column_count > node_count:  # Each pair then needs only a few of the columns.
            modes = [x for x in (spectra.compute_E(), spectra.B) if x is not None]
            joined, matrix = jnp.hstack(modes), np.vstack([*self.matrix[: len(modes)]])
            parts = [matmul(select_rows(joined, x), matrix[:, y]) for x, y in blocks]
            return jnp.concatenate([part.ravel() for part in parts])
        points = spectra.compute_E(E_matrix)
        points = points if spectra.B is None else points + matmul(spectra.B, B_matrix)
        if len(blocks) > _MAX_SLICE_COUNT:
            indices = [np.add.outer(x * column_count, y).ravel() for x, y in blocks]
            return points.ravel()[np.concatenate(indices)]
        parts = [select_rows(select_rows(points.T, y).T, x) for x, y in blocks]
        return jnp.concatenate([part.ravel() for part in parts])

    def get_transforms(self) -> dict[str, np.ndarray]:
        """Return, for each probe, the E-mode matrices (point, node) of its observables, stacked."""
        blocks = list(zip(self.layout.observables, self.columns, strict=True))
        return {
            probe: np.vstack(
                [self.matrix[0][:, columns].T for x, columns in blocks if x.probe == probe]
            )
            for probe in self.layout.probes
        }


def _deduplicate(rows: np.ndarray, group_sizes: list[int]) -> tuple[np.ndarray, tuple]:
    """Return the distinct rows, and each group's indices into them.

    They are in order of appearance, so that a group's indices are usually a slice.
    """
    numbers: dict[bytes, int] = {}
    indices = np.array([numbers.setdefault(row.tobytes(), len(numbers)) for row in rows])
    first_indices = np.unique(indices, return_index=True)[1]
    return rows[first_indices], tuple(np.split(indices, np.cumsum(group_sizes)[:-1]))
