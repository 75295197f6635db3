"""Writing CosmoLike data sets, which `Survey.from_cosmolike` reads."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from jaxemu._io.files import PathLike, atomic_path, refuse_to_replace
from jaxemu.formats.measurements import Measurement, list_measurements
from jaxemu.lensing.layout import PROBE_TRACERS, Layout
from jaxemu.lensing.redshifts import RedshiftBins
from jaxemu.lensing.statistics.correlation_function import MAX_ANGLES
from jaxemu.lensing.survey import UNMEASURED, Survey


def write_cosmolike(survey: Survey, path: PathLike, *, overwrite: bool = False) -> None:
    """Write a `.dataset`, and beside it the files that it names.

    The format has every pair and angle of the four probes, so those that the survey lacks are
    masked. A survey without lenses gets its sources as lenses, and the reverse.

    Args:
        survey: Its angular bins must all lie on one logarithmic grid.
        path: The `.dataset` file.
        overwrite: Whether to replace existing files.

    Raises:
        ValueError: The format cannot hold the survey's bins, or its unmasked w between lens bins.
        FileExistsError: A file exists, and `overwrite` is False.
    """
    path, measurements = Path(path), list_measurements(survey)
    for x in measurements:
        if x.kept and _is_lens_cross_correlation(x):
            raise ValueError(
                f"CosmoLike has no w between the lens bins {x.first} and {x.second}. Mask it."
            )
    measurements = [x for x in measurements if not _is_lens_cross_correlation(x)]
    edges = _find_logarithmic_edges(measurements)
    if set(path.stem) & set("#;\n") or path.stem != path.stem.strip(" \"'"):
        raise ValueError(f"A .dataset cannot name files that start with {path.stem!r}.")
    sources, lenses = survey.sources or survey.lenses, survey.lenses or survey.sources
    assert sources is not None
    assert lenses is not None
    whole = Layout.from_probes(len(sources), len(lenses), edges.tolist(), [*PROBE_TRACERS])
    starts = {block: index * (len(edges) - 1) for index, block in enumerate(whole.blocks)}
    indices = [starts[x.block] + np.digitize(x.theta, edges[1:-1]) for x in measurements]
    if len(set(indices)) < len(indices):
        raise ValueError("Two probes of the survey have an entry of CosmoLike's vector in common.")
    rows = [x.row for x in measurements]

    def scatter_rows(values: np.ndarray) -> np.ndarray:
        padded = np.zeros((whole.size, *values.shape[1:]))
        padded[indices] = values[rows]
        return padded

    index = np.arange(whole.size)
    tables = {
        "nz_source": _tabulate_histogram(sources),
        "nz_lens": _tabulate_histogram(lenses),
        "mask": np.column_stack([index, scatter_rows(survey.kept)]),
    }
    if survey.data is not None:
        tables["data"] = np.column_stack([index, scatter_rows(survey.data)])
    if survey.covariance is not None:
        matrix, upper = UNMEASURED * np.eye(whole.size), np.triu_indices(whole.size)
        matrix[np.ix_(indices, indices)] = survey.covariance[np.ix_(rows, rows)]
        tables["cov"] = np.column_stack([*upper, matrix[upper]])
    if survey.baryon_count:
        tables["baryon_pca"] = scatter_rows(np.transpose(survey.baryon_basis))
    files = {name: path.with_name(f"{path.stem}_{name}.txt") for name in tables}
    refuse_to_replace([path, *files.values()], overwrite)
    path.unlink(missing_ok=True)  # It is written last, so it marks a complete set.
    for name, table in tables.items():
        with atomic_path(files[name]) as temporary_path:
            np.savetxt(temporary_path, table, fmt="%.15g")
    settings = {f"{name}_file": file.name for name, file in files.items()} | {
        "source_ntomo": len(sources),
        "lens_ntomo": len(lenses),
        "n_theta": len(edges) - 1,
        "theta_min_arcmin": edges[0],
        "theta_max_arcmin": edges[-1],
    }
    with atomic_path(path) as temporary_path:
        temporary_path.write_text("".join(f"{key} = {value}\n" for key, value in settings.items()))


def _is_lens_cross_correlation(measurement: Measurement) -> bool:
    return measurement.probe == "w" and measurement.first != measurement.second


def _find_logarithmic_edges(measurements: Sequence[Measurement]) -> np.ndarray:
    """The logarithmic grid in which each measurement is one bin."""
    limits = np.array([x.edges for x in measurements])
    if len(limits):
        count = round(np.log(limits.max() / limits.min()) / np.log(limits[0, 1] / limits[0, 0]))
        edges = np.geomspace(limits.min(), limits.max(), min(count, MAX_ANGLES) + 1)
        bins = np.digitize(limits.mean(axis=1), edges[1:-1])
        if np.allclose(limits, edges[bins[:, None] + [0, 1]], rtol=1e-5):
            return edges
    raise ValueError("CosmoLike needs logarithmic angular bins, on one grid for all bin pairs.")


def _tabulate_histogram(bins: RedshiftBins) -> np.ndarray:
    """Evenly spaced rows, each with its lower edge."""
    step = np.diff(bins.z).min()
    z = np.linspace(bins.z[0], bins.z[-1], min(round(np.ptp(bins.z) / step), 10**4) + 1)
    lower = z - (z[1] - z[0]) / 2
    return np.column_stack([lower, *bins(z)])
