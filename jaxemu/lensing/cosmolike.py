"""Reading CosmoLike's `.dataset` files."""

import logging
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from jaxemu._core.checks import checked_covariance
from jaxemu._io.files import PathLike
from jaxemu._io.tables import read_settings, read_table
from jaxemu.lensing.layout import PROBE_TRACERS, Layout, Observable
from jaxemu.lensing.redshifts import RedshiftBins
from jaxemu.lensing.statistics.correlation_function import MAX_ANGLES

_logger = logging.getLogger(__name__)


def read_dataset(path: PathLike, ggl_exclude: Sequence[Sequence[int]] = ()) -> dict[str, Any]:
    """The fields of a `Survey`. A covariance, data or baryon file may be absent.

    `ggl_exclude` lists the (lens, source) pairs of gamma_t that the files leave out, counted from 0
    as in CoCoA's likelihood settings. The survey lacks them too.
    """
    path, settings = Path(path), read_settings(path)

    def setting(key: str, kind: Callable[[str], Any]) -> Any:
        if key not in settings:
            raise ValueError(f"{path} lacks the key {key}.")
        try:
            return kind(settings[key])
        except ValueError:
            raise ValueError(f"{path}: {key} = {settings[key]} is not a valid number.") from None

    def optional_file(key: str) -> Path | None:
        file = path.parent / settings[key] if settings.get(key) else None
        if file is not None and not file.is_file():
            _logger.warning("%s names %s, which is absent; going on without it.", path, file)
            return None
        return file

    n_theta, angles = (
        setting("n_theta", int),
        [setting(f"theta_{end}_arcmin", float) for end in ("min", "max")],
    )
    if not (0 < n_theta <= MAX_ANGLES and 0 < angles[0] < angles[1]):
        raise ValueError(
            f"{path} needs 1 <= n_theta <= {MAX_ANGLES} and"
            " 0 < theta_min_arcmin < theta_max_arcmin."
        )
    sources, lenses = (
        _read_redshifts(
            path.parent / setting(f"nz_{kind}_file", str), setting(f"{kind}_ntomo", int)
        )
        for kind in ("source", "lens")
    )
    if float(settings.get("lensing_overlap_cut", 0)) > 0 and not len(ggl_exclude):
        raise ValueError(
            f"{path}: lensing_overlap_cut must be 0, unless ggl_exclude lists the gamma_t pairs"
            " that it drops."
        )
    layout = Layout.from_probes(
        len(sources),
        len(lenses),
        np.geomspace(angles[0], angles[1], n_theta + 1).tolist(),
        [*PROBE_TRACERS],
    )
    fields = {"sources": sources, "lenses": lenses, "theta_edges": layout.theta_edges}
    size = layout.size
    if len(ggl_exclude):
        fields["observables"] = observables = _exclude_pairs(layout, ggl_exclude)
        size = Layout(layout.bin_counts, observables).size

    def read_rows(file: Path, column_counts: Collection[int]) -> np.ndarray:
        table = read_table(file, column_counts)
        if len(table) != size:
            raise ValueError(
                f"{file} has {len(table)} rows, but needs one for each index from 0 to {size - 1}."
                + _suggest_ggl_exclude(layout, len(table))
            )
        return table

    def read_vector(file: Path) -> np.ndarray:
        index, values = read_rows(file, [2]).T
        if not np.array_equal(np.sort(index), np.arange(size)):
            raise ValueError(f"{file} needs one row for each index from 0 to {size - 1}.")
        return values[np.argsort(index)]

    if settings.get("mask_file"):
        fields["mask"] = read_vector(path.parent / settings["mask_file"])
    if file := optional_file("data_file"):
        fields["data"] = read_vector(file)
    if file := optional_file("cov_file"):
        fields["covariance"] = _read_covariance(file, size)
    if file := optional_file("baryon_pca_file"):
        fields["baryon_components"] = read_rows(file, range(1, 101)).T
    return fields


def _exclude_pairs(layout: Layout, ggl_exclude: Sequence[Sequence[int]]) -> list[Observable]:
    for pair in ggl_exclude:
        if np.shape(pair) != (2,) or (pair[0] + 1, pair[1] + 1) not in layout.pairs("gamma_t"):
            raise ValueError(
                f"ggl_exclude has {pair}, but needs pairs [lens, source] counted from 0, up to"
                f" [{layout.n_lens - 1}, {layout.n_source - 1}]."
            )
    excluded = {(lens + 1, source + 1) for lens, source in ggl_exclude}
    kept = [pair for pair in layout.pairs("gamma_t") if pair not in excluded]
    return [
        replace(x, pairs=kept) if x.probe == "gamma_t" else x
        for x in layout.observables
        if kept or x.probe != "gamma_t"
    ]


def _suggest_ggl_exclude(layout: Layout, row_count: int) -> str:
    pair_count, remainder = divmod(layout.size - row_count, layout.shape[1])
    if remainder or not 0 <= pair_count <= len(layout.pairs("gamma_t")):
        return ""
    return (
        f" That length fits a vector without {pair_count} of the gamma_t pairs. Pass the"
        " ggl_exclude of its CoCoA likelihood, a list of [lens, source] counted from 0."
    )


def _read_redshifts(path: Path, bins: int) -> RedshiftBins:
    """CosmoLike takes the first column for left edges, so each value sits half a row higher."""
    z, *n = read_table(path, [bins + 1]).T
    step = np.ptp(z) / max(len(z) - 1, 1)
    if not np.allclose(np.diff(z), step, rtol=0.05):
        raise ValueError(f"{path}: CosmoLike needs evenly spaced, increasing redshifts.")
    try:
        centres = z[0] + step * (np.arange(len(z)) + 0.5)
        return RedshiftBins(centres.round(12) + 0.0, np.array(n))
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def _read_covariance(path: Path, size: int) -> np.ndarray:
    """Rows are i, j and the value, or end with a Gaussian and a non-Gaussian part."""
    table = read_table(path, [3, 4, 10])
    if not np.isin(table[:, :2], np.arange(size)).all():
        raise ValueError(f"{path} has an index outside 0 to {size - 1}.")
    rows, columns = table[:, :2].astype(int).T
    values = table[:, 2] if table.shape[1] == 3 else table[:, -2:].sum(axis=1)
    matrix = np.zeros((size, size))
    matrix[columns, rows] = values  # A file may list one triangle only.
    matrix[rows, columns] = values
    return checked_covariance(str(path), matrix, size)
