"""Reading a suite of simulations from tables of cosmologies, counts and covariances."""

import os
from collections.abc import Callable
from itertools import product
from pathlib import Path
from typing import Self

import numpy as np
import scipy
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, model_validator

from jaxemu._core.checks import checked_covariance
from jaxemu._core.names import require_known
from jaxemu._core.ranges import enforce
from jaxemu._core.schema import Section
from jaxemu._io.files import PathLike
from jaxemu._io.tables import read_table
from jaxemu.cosmology import named
from jaxemu.cosmology.parameters import Cosmology
from jaxemu.cosmology.power.linear import power_limits
from jaxemu.halos.calibration.simulations import Box
from jaxemu.halos.peaks import MASS_RANGE

Locate = Callable[[str], Path]


class Suite(Section):
    """The files of simulations that share a box size and snapshots.

    Args:
        cosmologies: The file name of a table with a row for each box.
        columns: Its columns: cosmological parameters, "H0", or "-" for one to ignore.
        fixed: Parameters that all boxes share. `m_nu` must be here or in `columns`.
        side: The box size in Mpc/h.
        redshifts: Of snapshots 0, 1, ...
        counts: A file name with {box} and {snapshot}, counted from 0. Its columns are log10 of the
            lower and upper M200m in Msun/h, the count, and optionally the mean mass.
        covariance: A file name like `counts`, for the covariance of the counts.
        boxes: The rows of `cosmologies` to use. The default is all.
        mass_range: In Msun/h. Bins that extend beyond it are left out.
        jackknife_regions: The number of samples that each covariance was estimated from, at least
            30.

    Raises:
        ValueError: A column is unknown, a redshift repeats, or a pattern names one file twice.
    """

    cosmologies: str
    columns: list[str]
    fixed: dict[str, float] = {}
    side: PositiveFloat
    redshifts: list[NonNegativeFloat] = Field(min_length=1)
    counts: str
    covariance: str
    boxes: list[NonNegativeInt] | None = None
    mass_range: tuple[PositiveFloat, PositiveFloat] = MASS_RANGE
    jackknife_regions: int | None = Field(None, ge=30)

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        require_known([*self.columns, *self.fixed], [*named.RANGES, "H0", "-"], "column")
        if "m_nu" not in [*self.columns, *self.fixed]:
            raise ValueError("give m_nu in columns or fixed; it is 0 for massless neutrinos")
        if len(set(self.redshifts)) < len(self.redshifts):
            raise ValueError("redshifts must differ from one another")
        index_pairs = list(product((self.boxes or (0, 1))[:2], range(len(self.redshifts))))
        for pattern in (self.counts, self.covariance):
            try:
                names = {pattern.format(box=i, snapshot=j) for i, j in index_pairs}
            except KeyError, IndexError, AttributeError, ValueError:
                raise ValueError(f"{pattern!r} may hold only {{box}} and {{snapshot}}") from None
            if len(names) < len(index_pairs):
                raise ValueError(
                    f"{pattern!r} needs {{box}} and {{snapshot}} to tell its files apart"
                )
        return self

    def read(self, folder: PathLike | Locate = ".") -> list[Box]:
        """Read the simulations.

        Args:
            folder: The directory that file names are relative to, or a function from a name to a
                path.

        Returns:
            A `Box` for each selected row, without its empty bins.

        Raises:
            FileNotFoundError: A file does not exist.
            ValueError: A file is malformed, or a cosmology is out of range.
        """
        locate = Path(folder).joinpath if isinstance(folder, str | os.PathLike) else folder
        path = _require_file(locate(self.cosmologies))
        rows = read_table(path, [len(self.columns)], self.columns)
        box_indices = range(len(rows)) if self.boxes is None else self.boxes
        if max(box_indices) >= len(rows):
            raise ValueError(f"{path} has {len(rows)} rows, so there is no box {max(box_indices)}.")
        return [
            self._read_box(self._parse_cosmology(rows[i], path, i), i, locate) for i in box_indices
        ]

    def _parse_cosmology(self, row: np.ndarray, path: Path, index: int) -> Cosmology:
        params = {n: x for n, x in zip(self.columns, row.tolist(), strict=True) if n != "-"}
        params |= self.fixed
        if "H0" in params:
            params["h"] = params.pop("H0") / 100
        try:
            c = named.from_params(params)
            enforce(power_limits(c, np.array(self.redshifts)))
        except ValueError as error:
            raise ValueError(f"{path}, box {index}: {error}") from None
        return c

    def _read_box(self, c: Cosmology, index: int, locate: Locate) -> Box:
        snapshots = [
            _read_snapshot(
                *(
                    locate(name.format(box=index, snapshot=i))
                    for name in (self.counts, self.covariance)
                )
            )
            for i in range(len(self.redshifts))
        ]
        tables, covariances = zip(*snapshots, strict=True)
        low, high, counts, mean_mass = np.vstack(tables).T
        z = np.repeat(self.redshifts, [len(table) for table in tables])
        covariance, regions = scipy.linalg.block_diag(*covariances), self.jackknife_regions
        box = Box(c, self.side**3, z, low, high, mean_mass, counts, covariance, regions)
        return box.select((low >= self.mass_range[0]) & (high <= self.mass_range[1]))


def _read_snapshot(counts: Path, covariance: Path) -> tuple[np.ndarray, np.ndarray]:
    table = read_table(_require_file(counts), [3, 4])
    edges = table[:, :2]
    if (edges < 6).any() or (edges > 17).any() or (np.diff(edges) <= 0).any():
        raise ValueError(
            f"{counts}: the first two columns must be log10 of a bin's lower and upper mass, from"
            " 6 to 17."
        )
    if (table[:, 2] < 0).any():
        raise ValueError(f"{counts} has a negative count.")
    mean_mass = table[:, 3] if table.shape[1] == 4 else 10 ** edges.mean(axis=1)
    matrix, is_nonempty = read_table(_require_file(covariance)), table[:, 2] > 0
    if matrix.shape == (len(table),) * 2:  # An empty bin has no variance.
        matrix = matrix[np.ix_(is_nonempty, is_nonempty)]
    rows = np.column_stack([10**edges, table[:, 2], mean_mass])[is_nonempty]
    return rows, checked_covariance(str(covariance), matrix, len(rows)) if len(rows) else matrix


def _require_file(path: Path) -> Path:
    if not path.is_file():
        raise FileNotFoundError(f"The suite needs {path}, which does not exist.")
    return path
