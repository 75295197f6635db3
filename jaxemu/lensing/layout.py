"""The order of a two-point data vector."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from jaxemu._core.names import require_known
from jaxemu._core.static import Tables
from jaxemu.lensing.statistics.base import TwoPointStatistic
from jaxemu.lensing.statistics.correlation_function import CorrelationFunction

PROBE_TRACERS = {
    "xi_plus": ("source", "source"),
    "xi_minus": ("source", "source"),
    "gamma_t": ("lens", "source"),
    "w": ("lens", "lens"),
}
"""The probes of a survey that has only `theta_edges`, in order."""
MAX_TOMOGRAPHIC_BINS = 50


@dataclass(frozen=True, eq=False)
class Observable(Tables):
    """One statistic of some pairs of bins of two tracers.

    Args:
        probe: Its name, for `Survey.select`. Observables with different pairs may share one, so
            that the binning differs by pair.
        statistic: Such as `CorrelationFunction` or `Bandpowers`.
        tracers: Two of "source", "lens" and the keys of the survey's `tracers`.
        pairs: Bins counted from 1. The default is all, or those with i <= j of a single tracer.
    """

    probe: str
    statistic: TwoPointStatistic
    tracers: tuple[str, str]
    pairs: Sequence[tuple[int, int]] | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.statistic, TwoPointStatistic):
            raise TypeError(f"statistic must be a TwoPointStatistic, not {self.statistic!r}.")
        if isinstance(self.tracers, str) or len(self.tracers) != 2:
            raise ValueError(
                f"tracers = {self.tracers!r} must be two names, such as (lens, source)."
            )
        vars(self)["tracers"] = tuple(self.tracers)
        if self.pairs is not None:
            pairs = np.asarray(self.pairs)
            if pairs.ndim != 2 or pairs.shape[1] != 2 or pairs.dtype.kind not in "iu":
                raise ValueError(
                    f"pairs = {self.pairs} of {self.probe} must be like [(1, 1), (1, 2)]."
                )
            vars(self)["pairs"] = tuple(map(tuple, pairs.tolist()))


class Block(NamedTuple):
    """One probe and pair of bins, counted from 1."""

    probe: str
    first: int
    second: int


@dataclass(frozen=True, eq=False)
class Layout(Tables):
    """The order of a vector: by observable, then by bin pair, with the points fastest."""

    bin_counts: Mapping[str, int]
    """Of "source", "lens" and any other tracers, whose bins are numbered in this order."""
    observables: Sequence[Observable]
    """Each with its `pairs` filled in."""

    def __post_init__(self) -> None:
        if max(self.bin_counts.values()) > MAX_TOMOGRAPHIC_BINS:
            raise ValueError(
                f"The limit is {MAX_TOMOGRAPHIC_BINS} source bins, and as many lens bins"
            )
        if not self.observables:
            raise ValueError("A survey needs at least one probe")
        vars(self)["observables"] = tuple(map(self._fill_pairs, self.observables))
        tracers, seen = {}, set()
        for observable in self.observables:
            if (
                tracers.setdefault(probe := observable.probe, observable.tracers)
                != observable.tracers
            ):
                raise ValueError(
                    f"The probe {probe} names both {tracers[probe]} and {observable.tracers}."
                )
            for pair in observable.pairs or ():
                if (key := (probe, *self._sort_pair(observable, pair))) in seen:
                    raise ValueError(f"The probe {probe} has the bin pair {pair} twice.")
                seen.add(key)

    @classmethod
    def from_probes(
        cls, n_source: int, n_lens: int, theta_edges: Sequence[float], probes: Sequence[str]
    ) -> Self:
        """Build CosmoLike's order, in which w has only each lens bin with itself."""
        return cls(
            {"source": n_source, "lens": n_lens},
            create_observables(n_source, n_lens, theta_edges, probes),
        )

    @property
    def n_source(self) -> int:
        """The number of source bins."""
        return self.bin_counts["source"]

    @property
    def n_lens(self) -> int:
        """The number of lens bins."""
        return self.bin_counts["lens"]

    @cached_property
    def probes(self) -> tuple[str, ...]:
        """The distinct names of the observables, in order."""
        return tuple(dict.fromkeys(observable.probe for observable in self.observables))

    @cached_property
    def theta_edges(self) -> tuple[float, ...] | None:
        """The edges in arcmin, if every block is a correlation function of some of these bins."""
        edges = {getattr(x.statistic, "theta_edges", None) for x in self.observables}
        return edges.pop() if len(edges) == 1 else None

    @cached_property
    def blocks(self) -> tuple[Block, ...]:
        """Every block of points, in order."""
        return tuple(Block(x.probe, *pair) for x in self.observables for pair in x.pairs or ())

    @cached_property
    def block_observables(self) -> tuple[Observable, ...]:
        """The observable of each block."""
        return tuple(x for x in self.observables for _ in x.pairs or ())

    @property
    def pair_counts(self) -> list[int]:
        """The number of blocks of each observable."""
        return [len(x.pairs or ()) for x in self.observables]

    @cached_property
    def block_sizes(self) -> np.ndarray:
        """The number of points in each block."""
        sizes = [len(x.statistic.coordinates) for x in self.observables]
        return np.repeat(sizes, self.pair_counts)

    @cached_property
    def block_tracers(self) -> np.ndarray:
        """For each block, two indices from 0 into the bins of all tracers."""
        offsets = dict(
            zip(self.bin_counts, np.cumsum([0, *self.bin_counts.values()]), strict=False)
        )
        starts = [[offsets[name] - 1 for name in x.tracers] for x in self.block_observables]
        return np.array([block[1:] for block in self.blocks]) + starts

    @cached_property
    def entry_blocks(self) -> np.ndarray:
        """The index of each entry's block."""
        return np.repeat(np.arange(len(self.blocks)), self.block_sizes)

    @cached_property
    def coordinates(self) -> np.ndarray:
        """The angle in arcmin, or the multipole, of each entry."""
        counts = zip(self.observables, self.pair_counts, strict=True)
        return np.concatenate([np.tile(x.statistic.coordinates, count) for x, count in counts])

    @property
    def shape(self) -> tuple[int, ...]:
        """(blocks, points) if all blocks have one size, and else (size,)."""
        sizes = self.block_sizes
        return (self.size,) if np.ptp(sizes) else (len(sizes), int(sizes[0]))

    @property
    def size(self) -> int:
        """The length of the data vector."""
        return int(self.block_sizes.sum())

    def pairs(self, probe: str) -> list[tuple[int, int]]:
        """Return the bin pairs of a probe, counted from 1."""
        return [(block.first, block.second) for block in self.blocks if block.probe == probe]

    def tracers(self, probe: str) -> np.ndarray:
        """Return the rows of `block_tracers` that belong to a probe."""
        return self.block_tracers[[block.probe == probe for block in self.blocks]]

    def indices(
        self, probe: str, first: int | None = None, second: int | None = None
    ) -> np.ndarray:
        """Return the positions in the vector of a bin pair, or of a whole probe.

        A probe's have shape (pairs, points), or are flat if its blocks differ in size.
        """
        require_known([probe], self.probes, "probe")
        blocks = [index for index, block in enumerate(self.blocks) if block.probe == probe]
        if first is None and second is None:
            positions = np.flatnonzero(np.isin(self.entry_blocks, blocks))
            return (
                positions
                if np.ptp(self.block_sizes[blocks])
                else positions.reshape(len(blocks), -1)
            )
        pairs, is_auto = self.pairs(probe), len({*self.block_observables[blocks[0]].tracers}) == 1
        pair = (first, first if second is None and is_auto else second)
        if is_auto and pair not in pairs:
            pair = pair[::-1]
        if (block := dict(zip(pairs, blocks, strict=True)).get(pair)) is None:
            raise ValueError(f"{probe} has no bin pair {(first, second)}; its pairs are {pairs}")
        return np.flatnonzero(self.entry_blocks == block)

    def _fill_pairs(self, observable: Observable) -> Observable:
        present = [name for name, count in self.bin_counts.items() if count]
        require_known(observable.tracers, present, f"tracer of {observable.probe}")
        first, second = (range(1, self.bin_counts[name] + 1) for name in observable.tracers)
        if observable.pairs is None:
            pairs = {self._sort_pair(observable, (i, j)): None for i in first for j in second}
            return replace(observable, pairs=list(pairs))
        for i, j in observable.pairs:
            if i not in first or j not in second:
                raise ValueError(
                    f"{observable.probe} has the pair {(i, j)}, but the bins of"
                    f" {observable.tracers} run from 1 to {first[-1]} and to {second[-1]}."
                )
        return observable

    @staticmethod
    def _sort_pair(observable: Observable, pair: tuple[int, int]) -> tuple[int, ...]:
        return tuple(sorted(pair)) if len({*observable.tracers}) == 1 else pair


def create_observables(
    n_source: int, n_lens: int, theta_edges: Sequence[float], probes: Sequence[str] | None
) -> list[Observable]:
    """Create the 3x2pt `probes` in CosmoLike's order. None takes all that the galaxies allow."""
    counts = {"source": n_source, "lens": n_lens}
    possible = [probe for probe, names in PROBE_TRACERS.items() if all(map(counts.get, names))]
    probes = possible if probes is None else [probes] if isinstance(probes, str) else probes
    require_known(probes, PROBE_TRACERS, "probe")
    for probe in (probe for probe in probes if probe not in possible):
        raise ValueError(f"{n_source} source and {n_lens} lens bins cannot give {probe}")
    autos = [(number, number) for number in range(1, n_lens + 1)]
    return [
        Observable(
            probe,
            CorrelationFunction(theta_edges, probe),
            PROBE_TRACERS[probe],
            autos if probe == "w" else None,
        )
        for probe in possible
        if probe in probes
    ]
