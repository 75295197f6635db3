"""Where in parameter space a simulator is run."""

import itertools
from collections.abc import Callable, Iterator
from typing import Literal, Self

import numpy as np
import scipy
from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from jaxemu._core.checks import checked_covariance
from jaxemu._core.names import require_known
from jaxemu._core.schema import Section
from jaxemu._core.whitening import Whitening

Columns = dict[str, np.ndarray]

MAX_POINTS = 10**8
_BLOCK_SIZE = 4096  # A power of two keeps Sobol points balanced.


def count_points(columns: Columns) -> int:
    """The length of each column."""
    return len(next(iter(columns.values())))


class Gaussian(Section):
    """An estimate of a posterior, from which a `Design` draws its points.

    Args:
        mean: The value of each varying parameter.
        covariance: With shape (parameters, parameters), in the order of `mean`.
        temperature: The factor on `covariance`.

    Raises:
        ValueError: `temperature` is not positive. The covariance is checked when points are drawn.
    """

    mean: dict[str, float]
    covariance: list[list[float]]
    temperature: PositiveFloat = 1.0

    def at_quantiles(self, unit: np.ndarray) -> Columns:
        """Map rows of the unit cube, with shape (points, parameters), to columns of points."""
        covariance = checked_covariance("covariance", self.covariance, len(self.mean))
        factor = np.asarray(
            Whitening.from_covariance(self.temperature * covariance).cholesky_factor
        )
        offsets = factor @ scipy.special.ndtri(unit.T)
        return {name: x + dx for (name, x), dx in zip(self.mean.items(), offsets, strict=True)}


class Design(Section):
    """Seeded points in a box of parameters.

    Raising `size` keeps the earlier points, so a training set can grow without being recomputed.

    Args:
        ranges: The lower and upper bound of each varying parameter, in the simulator's units.
        size: The number of points, up to 1e8.
        method: "sobol", "uniform" or "latin_hypercube".
        seed: Of the points.
        fixed: Parameters that have the same value at every point.
        logarithmic: Parameters that are uniform, and are fitted, in their logarithm.
        favour_edges: True, or the parameters that take the arcsine density, which keeps a fit
            accurate at the faces of the box.
        gaussian: A distribution to draw from, truncated to the box, instead of the uniform one.
        earlier_sizes: The sizes that a Latin hypercube has had. Each increase adds a hypercube.

    Raises:
        ValueError: A range is empty, a name is unknown, or the options contradict each other.
    """

    ranges: dict[str, tuple[float, float]] = Field(min_length=1)
    size: int = Field(gt=0, le=MAX_POINTS)
    method: Literal["sobol", "uniform", "latin_hypercube"] = "sobol"
    seed: int = Field(0, ge=0)
    fixed: dict[str, float] = {}
    logarithmic: tuple[str, ...] = ()
    favour_edges: bool | tuple[str, ...] = False
    gaussian: Gaussian | None = None
    earlier_sizes: tuple[PositiveInt, ...] = ()

    @model_validator(mode="after")
    def _check_ranges(self) -> Self:
        for name in self.all_ranges:
            if "/" in name or not name.strip("."):
                raise ValueError(f"{name!r} cannot name a parameter in an HDF5 file")
        for name, (low, high) in self.ranges.items():
            if low >= high:
                raise ValueError(f"the range of {name}, [{low}, {high}], is empty")
            if name in self.fixed:
                raise ValueError(f"{name} has both a range and a fixed value")
        for name in self.logarithmic:
            if name not in self.ranges or self.ranges[name][0] <= 0:
                raise ValueError(f"{name} is logarithmic, so it needs a positive range")
        require_known(self._edge_names, self.ranges, "parameter in favour_edges")
        if (np.diff([*self.earlier_sizes, self.size]) <= 0).any():
            raise ValueError("earlier_sizes must increase, and stay below size")
        if self.gaussian is not None:
            if self.gaussian.mean.keys() != self.ranges.keys():
                raise ValueError("gaussian.mean must name the same parameters as ranges")
            if self.logarithmic or self.favour_edges:
                raise ValueError("a gaussian design takes neither logarithmic nor favour_edges")
        return self

    @property
    def all_ranges(self) -> dict[str, tuple[float, float]]:
        """`ranges`, and one of zero width for each fixed parameter."""
        return self.ranges | {name: (value, value) for name, value in self.fixed.items()}

    @property
    def _edge_names(self) -> tuple[str, ...]:
        return tuple(self.ranges) if self.favour_edges is True else self.favour_edges or ()

    def points(self, accept: Callable[[Columns], np.ndarray] | None = None) -> Columns:
        """Return one column of length `size` per parameter.

        `accept` maps columns to a boolean mask; the points it rejects are replaced.
        """
        # One allocation, so that a design beyond the memory fails at once.
        table, start = np.empty((len(self.all_ranges), self.size)), 0
        for block in self.blocks(accept):
            rows = np.array([block[name] for name in self.all_ranges])
            table[:, start : start + rows.shape[1]] = rows
            start += rows.shape[1]
        return dict(zip(self.all_ranges, table, strict=True))

    def blocks(self, accept: Callable[[Columns], np.ndarray] | None = None) -> Iterator[Columns]:
        """The same points, a few thousand at a time, but for a Latin hypercube."""
        draw, count, rejected_count = self._create_unit_sampler(), 0, 0
        stages = self.earlier_sizes if self.method == "latin_hypercube" else ()
        for previous, size in itertools.pairwise([0, *stages, self.size]):
            while count < size:
                block = self._from_unit_cube(draw(size - previous))
                inside = [(block[n] >= a) & (block[n] <= b) for n, (a, b) in self.ranges.items()]
                is_accepted = np.all(inside, axis=0) & (True if accept is None else accept(block))
                rejected_count = 0 if is_accepted.any() else rejected_count + len(is_accepted)
                if rejected_count >= _BLOCK_SIZE:
                    raise ValueError("the box or the constraint rejects every point of the design")
                yield {name: x[is_accepted][: size - count] for name, x in block.items()}
                count += min(is_accepted.sum(), size - count)

    def _create_unit_sampler(self) -> Callable[[int], np.ndarray]:
        rng, dimension = np.random.default_rng(self.seed), len(self.ranges)
        if self.method == "sobol":
            sobol = scipy.stats.qmc.Sobol(dimension, rng=rng)
            return lambda _: sobol.random(_BLOCK_SIZE)
        if self.method == "latin_hypercube":
            hypercube = scipy.stats.qmc.LatinHypercube(dimension, rng=rng)
            return hypercube.random
        return lambda _: rng.random((_BLOCK_SIZE, dimension))

    def _from_unit_cube(self, unit: np.ndarray) -> Columns:
        if self.gaussian is not None:
            columns = self.gaussian.at_quantiles(unit)
        else:
            edges = np.isin(list(self.ranges), self._edge_names)
            unit = np.where(edges, np.sin(np.pi / 2 * unit) ** 2, unit)
            columns = {
                n: low * (high / low) ** u if n in self.logarithmic else low + (high - low) * u
                for (n, (low, high)), u in zip(self.ranges.items(), unit.T, strict=True)
            }
        return columns | {name: np.full(len(unit), value) for name, value in self.fixed.items()}
