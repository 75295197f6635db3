"""The distinct linear maps of C_l in a data vector, and the sums of their products over l."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from jaxemu._core.frozen import cache_frozen
from jaxemu._core.splines import SplineGrid
from jaxemu.lensing.layout import Layout, Observable
from jaxemu.lensing.statistics.bandpowers import LinearStatistic
from jaxemu.lensing.statistics.base import ShearFactor, compute_shear_factor
from jaxemu.lensing.statistics.correlation_function import (
    ARCMIN,
    B_MODE_SIGNS,
    SPIN_COUNTS,
    CorrelationFunction,
    iterate_bin_kernels,
)

MAX_ROWS = 600


class AngularRow(NamedTuple):
    """One bin of a correlation function."""

    spin_count: int
    theta_edges: tuple[float, ...]
    kind: str
    bin_index: int


class HarmonicRow(NamedTuple):
    """One point of any other statistic."""

    spin_count: int
    first_ell: int
    weights: bytes
    """Float64 with shape (E and B, ell), at consecutive multipoles. Bytes are hashable."""


type Row = AngularRow | HarmonicRow


def index_rows(layout: Layout, accuracy: float) -> tuple[tuple[Row, ...], list[list[int]]]:
    """Return the distinct rows of source and lens blocks, and each observable's indices into them.

    Raises:
        ValueError: There are more than `MAX_ROWS`, or a statistic has no defined covariance.
    """
    rows: dict[Row, int] = {}
    indices = [
        [rows.setdefault(row, len(rows)) for row in _iterate_rows(observable, accuracy)]
        for observable in layout.observables
    ]
    if len(rows) > MAX_ROWS:
        raise ValueError(
            f"The survey's probes have {len(rows)} distinct angular bins and bands in all, but a"
            f" covariance is limited to {MAX_ROWS}."
        )
    return tuple(rows), indices


@cache_frozen(1)
def build_overlaps(
    rows: tuple[Row, ...], grid: SplineGrid, shear_factor: ShearFactor, accuracy: float
) -> Float[np.ndarray, "row row node+1"]:
    """Sum 4 pi K(l) K'(l) / (2l + 1) over l, for the weights K and K' of each pair of `rows`.

    The sum is weighted by the spline through each node of `grid`. The last element on that axis is
    for white noise alone, so it includes the B modes.
    """
    weights = _tabulate_weights(rows, accuracy)
    first_ells = np.array([row.first_ell if isinstance(row, HarmonicRow) else 1 for row in rows])
    stops = first_ells + [table.shape[1] for table in weights]
    ell = np.arange(1, stops.max())
    # The spectra have the textbook shear factor, which is 0 at l = 1. A convention may add to it.
    ratio = np.append(0, shear_factor(1.0 * ell[1:]) / compute_shear_factor(ell[1:]))
    spin_counts = np.array([row.spin_count for row in rows])
    is_harmonic = np.array([isinstance(row, HarmonicRow) for row in rows])

    sums, noise = np.zeros((len(rows), len(rows), grid.size + 2)), np.zeros((len(rows),) * 2)
    edges = np.append(1 + np.searchsorted(np.log(ell + 0.5), grid.nodes[:-1] - 1e-12), stops.max())
    for cell, (start, stop) in enumerate(pairwise(edges.tolist())):
        active = np.flatnonzero((first_ells < stop) & (stops > start))
        if start == stop or not len(active):
            continue
        table, own_ell = np.zeros((2, len(active), stop - start)), np.arange(start, stop)
        for position, index in enumerate(active):
            offset = first_ells[index] - start
            part = weights[index][:, max(-offset, 0) : stop - first_ells[index]]
            table[:, position, max(offset, 0) :][:, : part.shape[1]] = part
        table *= (ratio[own_ell - 1] ** np.arange(3)[:, None])[spin_counts[active]]
        table *= np.sqrt(4 * np.pi / (2 * own_ell + 1))
        block = np.ix_(active, active)
        splines = grid.sparse_basis(np.log(own_ell + 0.5))[:, cell : cell + 4].toarray()
        for offset, spline in enumerate(splines.T):
            sums[..., cell + offset][block] += (table[0] * spline) @ table[0].T
        if is_harmonic.any():
            noise[block] += (table @ table.mT).sum(axis=0)
    angular = [row for row in rows if isinstance(row, AngularRow)]
    noise[np.ix_(~is_harmonic, ~is_harmonic)] = _compute_pair_noise(angular)
    at_nodes = sums.reshape(-1, grid.size + 2) @ grid.prefilter
    return np.dstack([at_nodes.reshape(len(rows), len(rows), -1), noise])


def _iterate_rows(observable: Observable, accuracy: float) -> Iterator[Row]:
    statistic, spin_count = observable.statistic, observable.tracers.count("source")
    if isinstance(statistic, CorrelationFunction):
        for index in statistic.bins:
            yield AngularRow(spin_count, statistic.theta_edges, statistic.kind, index)
        return
    points = statistic.iterate_weights(accuracy)
    if isinstance(statistic, LinearStatistic):  # Its points omit the multipoles of weight 0.
        order = np.argsort(statistic.ell)[np.sum(statistic.ell == 0) :]
        points = ((statistic.ell[order], x[:, order]) for x in statistic.weights.swapaxes(0, 1))
    for ell, weights in points:
        if not np.array_equal(ell, int(ell[0]) + np.arange(len(ell))):
            raise ValueError(
                f"The covariance of {observable.probe} counts the modes at each multipole, so its"
                " weights must be tabulated at consecutive integers."
            )
        if spin_count < 2 and weights[1].any():
            raise ValueError(f"{observable.probe} has B-mode weights, which need two source bins.")
        yield HarmonicRow(spin_count, int(ell[0]), np.asarray(weights, float).tobytes())


def _tabulate_weights(rows: Sequence[Row], accuracy: float) -> list[np.ndarray]:
    """Each row's weights with shape (E and B, ell), from its first multipole."""
    all_edges = {row.theta_edges for row in rows if isinstance(row, AngularRow)}
    kernels = {edges: list(iterate_bin_kernels(edges, accuracy)) for edges in all_edges}

    def tabulate_row(row: Row) -> np.ndarray:
        if isinstance(row, HarmonicRow):
            return np.frombuffer(row.weights).reshape(2, -1)
        kernel = kernels[row.theta_edges][row.bin_index][[*SPIN_COUNTS].index(row.kind)]
        return np.outer([1, B_MODE_SIGNS[row.kind]], kernel)

    return [tabulate_row(row) for row in rows]


def _compute_pair_noise(rows: Sequence[AngularRow]) -> np.ndarray:
    """The sum for white noise in closed form, since it converges slowly in l.

    It counts the pairs of galaxies that two angular bins share, on a sky without edges.
    """
    limits = np.reshape([row.theta_edges[row.bin_index :][:2] for row in rows], (-1, 2))
    inner, outer = 4 * np.pi * np.sin(ARCMIN * limits.T / 2) ** 2  # Areas of discs.
    shared = np.maximum(np.minimum.outer(outer, outer) - np.maximum.outer(inner, inner), 0)
    kinds = np.array([row.kind for row in rows], str)
    # B modes double the shape noise of xi_plus and xi_minus, and cancel it between them.
    mode_counts = (kinds[:, None] == kinds) * [1 + B_MODE_SIGNS[row.kind] ** 2 for row in rows]
    return mode_counts * shared / np.outer(outer - inner, outer - inner)
