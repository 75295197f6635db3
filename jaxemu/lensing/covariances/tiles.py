"""Assembling a matrix over a data vector from tiles of one shape, in one compiled loop.

The Gaussian and the connected term both have the form

    matrix[e, f] = sum over s of coefficients[block(e), block(f), s] * kernel[row(e), row(f), s],

where a block is a pair of tracers and a row is one distinct linear map of C_l, such as one angular
bin of xi_plus. For blocks with the same rows, the sum is a matrix product.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import batched, product
from typing import NamedTuple, Self

import jax
import numpy as np
from jax import Array
from jaxtyping import Float, Int

from jaxemu._core.numerics import einsum

_MAX_TILE_BLOCKS, _MAX_TILE_ROWS = 32, 64
_MAX_PADDING = 1.15  # Of each tile axis, as a ratio of padded to real entries.


class Tiling(NamedTuple):
    """A partition of a data vector into tiles. Short tiles are padded with repeats."""

    blocks: Int[Array | np.ndarray, "tile tile_block"]
    rows: Int[Array | np.ndarray, "tile tile_row"]
    indices: Int[Array | np.ndarray, " entry"]
    """The index of each entry in the flattened (tile, tile_block, tile_row)."""

    @classmethod
    def from_block_rows(cls, block_rows: Sequence[Sequence[int]]) -> Self:
        """Tile a vector whose consecutive blocks have these rows."""
        groups = defaultdict(list)
        for block, rows in enumerate(block_rows):
            groups[tuple(rows)].append(block)
        block_counts, row_counts = np.array([(len(x), len(rows)) for rows, x in groups.items()]).T
        height = _choose_length(block_counts, row_counts, _MAX_TILE_BLOCKS)
        width = _choose_length(row_counts, block_counts, _MAX_TILE_ROWS)
        starts = np.cumsum([0, *map(len, block_rows)])
        tile_blocks, tile_rows, indices = [], [], np.empty(starts[-1], np.int32)
        for rows, members in groups.items():
            chunks = batched(members, height, strict=False), range(0, len(rows), width)
            for blocks, start in product(*chunks):
                columns = np.arange(min(width, len(rows) - start))
                offsets = width * (height * len(tile_blocks) + np.arange(len(blocks)))
                indices[starts[list(blocks), None] + start + columns] = offsets[:, None] + columns
                tile_blocks.append(np.resize(blocks, height))
                tile_rows.append(np.resize(rows[start : start + width], width))
        return cls(np.array(tile_blocks, np.int32), np.array(tile_rows, np.int32), indices)

    def assemble_matrix(
        self,
        compute_coefficients: Callable[[Array, Array], Float[Array, "left right s"]],
        kernel: Float[Array, "row row s"],
    ) -> Float[Array, "entry entry"]:
        """Sum over s, with `compute_coefficients` a function of two 1-D arrays of blocks."""
        tiles = self.blocks, self.rows

        @jax.checkpoint
        def compute_tile(left: tuple[Array, Array], right: tuple[Array, Array]) -> Array:
            coefficients = compute_coefficients(left[0], right[0])
            return einsum("abs,pqs->bqap", coefficients, kernel[left[1][:, None], right[1]])

        def compute_strip(left: tuple[Array, Array]) -> Array:
            strip = jax.lax.map(lambda right: compute_tile(left, right), tiles)
            return strip.reshape(-1, left[0].size * left[1].size)[self.indices].T

        matrix = jax.lax.map(compute_strip, tiles).reshape(-1, len(self.indices))[self.indices]
        return (matrix + matrix.T) / 2


def _choose_length(counts: np.ndarray, weights: np.ndarray, max_length: int) -> int:
    """The longest chunk that pads `counts` by at most `_MAX_PADDING` in the weighted mean."""
    lengths = np.arange(1, min(counts.max(), max_length) + 1)[:, None]
    padded = (-(-counts // lengths) * lengths) @ weights
    return int(lengths[padded <= _MAX_PADDING * (counts @ weights)].max())
