"""CosmoSIS 2pt FITS files and their scale cuts, through astropy."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxemu._core.extras import optional_import
from jaxemu._core.names import require_known
from jaxemu._io.files import PathLike, add_file_error_context
from jaxemu._io.tables import refuse_lfs_pointer
from jaxemu.formats.cosmosis_cuts import Pair, ScaleCuts
from jaxemu.formats.cosmosis_redshifts import Kernel, RedshiftFile, read_kernels
from jaxemu.formats.cosmosis_settings import LikelihoodSettings
from jaxemu.formats.measurements import ARCMIN_PER_UNIT, Measurement, assemble_survey
from jaxemu.lensing.redshifts import RedshiftBins
from jaxemu.lensing.survey import Survey

_PROBES = {
    ("G+R", "G+R"): "xi_plus",
    ("G-R", "G-R"): "xi_minus",
    ("GPR", "G+R"): "gamma_t",
    ("G+R", "GPR"): "gamma_t",
    ("GPR", "GPR"): "w",
}
_logger = logging.getLogger(__name__)


def read_cosmosis(
    path: PathLike,
    scale_cuts: PathLike | None = None,
    *,
    theta_edges: Sequence[float] | None = None,
    section: str | None = None,
    covmat_name: str | None = None,
    nz_file: PathLike | None = None,
    sources: RedshiftBins | None = None,
    lenses: RedshiftBins | None = None,
) -> Survey:
    """Read the real-space two-point functions in a 2pt FITS file. Other data are left out.

    Args:
        path: The 2pt file.
        scale_cuts: A CosmoSIS ini file: a list of cuts, or a whole pipeline. As in CosmoSIS, a
            point is cut by its own angle, in the angular unit of `path`.
        theta_edges: Edges of the angular bins in arcmin, for a file that does not give them.
        section: The likelihood's section in `scale_cuts`, if its pipeline runs several.
        covmat_name: The extension with the covariance. Defaults to the ini file's, or "COVMAT".
        nz_file: A 2pt FITS or SACC file with the n(z). Defaults to the pipeline's, or `path`.
        sources: The source bins, in place of any file's.
        lenses: The lens bins, in place of any file's.

    Returns:
        The survey, with exactly the file's bin pairs and angular bins, and the cuts as its mask.

    Raises:
        ValueError: A file is invalid, a setting is unsupported, or the angular bins or the n(z) are
            ambiguous.
    """
    fits = optional_import("astropy.io.fits", "files")
    if section is not None and scale_cuts is None:
        raise ValueError(f"section = {section!r} needs an ini file as scale_cuts.")
    refuse_lfs_pointer(path)
    with add_file_error_context(path, "a 2pt FITS file"), fits.open(path) as file:
        tables = {hdu.name.lower(): hdu.copy() for hdu in file if hdu.header.get("2PTDATA")}
        matrices = {hdu.name.upper(): hdu.copy() for hdu in file if "STRT_0" in hdu.header}
        pairs = {name: set(_list_pairs(table)) for name, table in tables.items()}
    settings = LikelihoodSettings(ScaleCuts(list(pairs)))
    if scale_cuts is not None:
        needs_redshifts = nz_file is None and (sources is None or lenses is None)
        settings = LikelihoodSettings.read(
            scale_cuts, path, pairs, section=section, needs_redshifts=needs_redshifts
        )
    with add_file_error_context(path, "a 2pt FITS file"):
        matrix = _select_matrix(matrices, covmat_name or settings.covmat_name)
        starts = (
            dict.fromkeys(tables, 0)
            if matrix is None
            else _read_start_rows(matrix, [*tables.values()])
        )
        selected = {name: x for name, x in tables.items() if name in settings.cuts.data_sets}
        used = {name: x for name, x in selected.items() if _get_quantities(x) in _PROBES}
        if skipped := [name for name in selected if name not in used]:
            _logger.warning("%s: leaving out %s, which are not modelled.", path, ", ".join(skipped))
        measurements: list[Measurement] = []
        for name, table in used.items():
            measurements += _read_table(table, starts[name], settings.cuts)

        samples = {"source": sources, "lens": lenses}
        kernels = _find_kernels([*used.values()], [k for k, x in samples.items() if x is None])
        files = settings.redshift_files if nz_file is None else [RedshiftFile(nz_file)]
        samples |= read_kernels(kernels, files or [RedshiftFile(path)], is_chosen=bool(files))
        covariance = None if matrix is None else np.array(matrix.data, float)
        survey = assemble_survey(
            measurements, covariance, samples["source"], samples["lens"], theta_edges
        )
        if not survey.kept.any():
            raise ValueError(f"the cuts in {scale_cuts}, in the unit of ANG, leave no point")
        if settings.has_point_mass and "gamma_t" in survey.layout.probes:
            _logger.warning("%s sets do_pm_marg, but gamma_t has no point mass here.", scale_cuts)
        return _apply_hartlap_factor(survey, settings.realization_count)


def _get_quantities(table: Any) -> tuple[str, str]:
    return table.header["QUANT1"], table.header["QUANT2"]


def _list_pairs(table: Any) -> list[Pair]:
    first, second = (table.data[name].astype(int).tolist() for name in ("BIN1", "BIN2"))
    return list(zip(first, second, strict=True))


def _select_matrix(matrices: dict[str, Any], name: str) -> Any:
    """The covariance called `name`; without a name COVMAT, the only one, or None."""
    if not name and len(matrices) <= 1:
        return next(iter(matrices.values()), None)
    if (name := (name or "COVMAT").upper()) not in matrices:
        raise ValueError(
            f"covmat_name is {name}, but its covariances are: {', '.join(matrices) or 'none'}"
        )
    return matrices[name]


def _read_start_rows(matrix: Any, tables: Sequence[Any]) -> dict[str, int]:
    header = matrix.header
    starts = {header[f"NAME_{key[5:]}"].lower(): header[key] for key in header["STRT_*"]}
    sizes = {table.name.lower(): len(table.data) for table in tables}
    bounds = [*sorted(starts.values()), len(matrix.data)]
    for name, start in starts.items():
        if (row_count := bounds[bounds.index(start) + 1] - start) != sizes.get(name, row_count):
            raise ValueError(f"{name} has {sizes[name]} rows, but {row_count} in the covariance")
    return starts


def _read_table(table: Any, start: int, cuts: ScaleCuts) -> list[Measurement]:
    name, quantities, rows = table.name.lower(), _get_quantities(table), table.data
    probe, unit = _PROBES[quantities], table.columns["ANG"].unit

    def to_arcmin(column: str) -> list[float]:
        own_unit = str(table.columns[column].unit or unit or "").strip()
        require_known([own_unit], ARCMIN_PER_UNIT, f"angular unit of {name}")
        return (ARCMIN_PER_UNIT[own_unit] * rows[column].astype(float)).tolist()

    edges: Sequence[tuple[float, float] | None] = [None] * len(rows)
    if {"ANGLEMIN", "ANGLEMAX"} <= {column.upper() for column in table.columns.names}:
        edges = list(zip(to_arcmin("ANGLEMIN"), to_arcmin("ANGLEMAX"), strict=True))
    columns = _list_pairs(table), rows["ANG"], to_arcmin("ANG"), rows["VALUE"].tolist(), edges
    measurements = []
    for row, (pair, angle, theta, value, window) in enumerate(zip(*columns, strict=True), start):
        kept = cuts.keeps(name, pair, angle, value, symmetric=probe != "gamma_t")
        first, second = pair[::-1] if quantities == ("G+R", "GPR") else pair
        measurements.append(Measurement(probe, first, second, theta, value, row, window, kept))
    return measurements


def _find_kernels(tables: Sequence[Any], kinds: Sequence[str]) -> dict[str, Kernel]:
    """The n(z) that `tables` name for each of `kinds` that they have."""
    kernels: dict[str, Kernel] = {}
    for table in tables:
        for leg, quantity in enumerate(_get_quantities(table), start=1):
            if (kind := "lens" if quantity == "GPR" else "source") not in kinds:
                continue
            name = table.header[f"KERNEL_{leg}"].lower()
            previous = kernels.get(kind, Kernel(name, 0))
            if previous.name != name:
                raise ValueError(f"it has more than one {kind} sample: {previous.name}, {name}")
            kernels[kind] = Kernel(name, int(max(previous.bin_count, *table.data[f"BIN{leg}"])))
    return kernels


def _apply_hartlap_factor(survey: Survey, realization_count: int) -> Survey:
    """Scale a covariance from simulations so that its inverse is unbiased under the mask."""
    if realization_count <= 0 or survey.covariance is None:
        return survey
    point_count = int(survey.kept.sum())
    if realization_count <= point_count + 2:
        raise ValueError(
            f"covariance_realizations = {realization_count} is too few for {point_count} points"
        )
    factor = (realization_count - 1) / (realization_count - point_count - 2)
    return survey.replace(covariance=factor * survey.covariance)
