"""SACC files, in FITS or HDF5, through the sacc package."""

import logging
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from jaxemu._core.extras import optional_import
from jaxemu._core.names import require_known
from jaxemu._io.files import PathLike, add_file_error_context, atomic_path, refuse_to_replace
from jaxemu._io.tables import refuse_lfs_pointer
from jaxemu.formats.measurements import (
    ARCMIN_PER_UNIT,
    Measurement,
    assemble_survey,
    list_measurements,
)
from jaxemu.lensing.layout import PROBE_TRACERS
from jaxemu.lensing.redshifts import RedshiftBins
from jaxemu.lensing.survey import Survey

_TYPES = {
    "xi_plus": "galaxy_shear_xi_plus",
    "xi_minus": "galaxy_shear_xi_minus",
    "gamma_t": "galaxy_shearDensity_xi_t",
    "w": "galaxy_density_xi",
}
_QUANTITIES = {"source": "galaxy_shear", "lens": "galaxy_density"}
_PROBES = {data_type: probe for probe, data_type in _TYPES.items()}
# These types state only the spins of their tracers, which need not be galaxies.
_SPIN_PROBES = {
    "xi_plus_re": "xi_plus",
    "xi_minus_re": "xi_minus",
    "xi_0e": "gamma_t",
    "xi_e0": "gamma_t",
    "xi_00": "w",
}
# A survey's largest angle is below this number in degrees, and nearly always above it in arcmin.
_MAX_DEGREES = 20.0
_logger = logging.getLogger(__name__)


def read_sacc(
    path: PathLike, *, theta_edges: Sequence[float] | None = None, theta_unit: str | None = None
) -> Survey:
    """Read the real-space two-point functions in a SACC file. Other data are left out.

    Args:
        path: The file, as FITS or HDF5.
        theta_edges: Edges of the angular bins in arcmin, for a file without top-hat windows.
        theta_unit: The unit of the file's angles: "arcmin", "deg", "rad" or "arcsec". SACC does not
            record it. Defaults to arcmin, unless the angles look like degrees.

    Returns:
        The survey, with exactly the file's bin pairs and angular bins. Tomographic bins are
        numbered in the order of their tracers' names.

    Raises:
        ValueError: The file is invalid, or its angular bins or their unit are ambiguous.
    """
    if theta_unit is not None:
        require_known([theta_unit], ARCMIN_PER_UNIT, "theta_unit")
    refuse_lfs_pointer(path)
    optional_import("sacc", "files")
    with add_file_error_context(path, "a SACC file"):
        file = load_sacc(path)
        probes = [_find_probe(point, file.tracers) for point in file.data]
        points = [(row, file.data[row], probe) for row, probe in enumerate(probes) if probe]
        skipped = {
            str(x.data_type) for x, probe in zip(file.data, probes, strict=True) if not probe
        }
        if skipped:
            types = ", ".join(sorted(skipped))
            _logger.warning("%s: leaving out %s, which are not modelled.", path, types)
        roles = {
            kind: {n for n, tracer in file.tracers.items() if tracer.quantity == quantity}
            for kind, quantity in _QUANTITIES.items()
        }
        for _, point, probe in points:
            if probe != "gamma_t":
                roles["lens" if probe == "w" else "source"] |= set(point.tracers)
        legs = [_identify_legs(point, probe, roles) for _, point, probe in points]
        # A declared bin keeps its number even if the cuts have left nothing of it.
        used = {kind: {n for pair in legs for k, n in pair if k == kind} for kind in roles}
        names = {
            kind: sorted(own and own | roles[kind], key=_get_natural_sort_key)
            for kind, own in used.items()
        }
        tags = [point.tags for _, point, _ in points]
        unit = theta_unit or file.metadata.get("theta_unit") or _infer_unit(tags)
        scale, measurements = ARCMIN_PER_UNIT[unit], []
        windows = _read_windows(path, tags, scale, has_edges=theta_edges is not None)
        for (row, point, probe), pair, edges in zip(points, legs, windows, strict=True):
            first, second = (names[kind].index(name) + 1 for kind, name in pair)
            theta = scale * point.tags["theta"]
            measurements.append(Measurement(probe, first, second, theta, point.value, row, edges))
        sources, lenses = (
            read_tracers([file.tracers[n] for n in each]) if each else None
            for each in names.values()
        )
        covariance = file.covariance.dense if file.has_covariance() else None
        return assemble_survey(measurements, covariance, sources, lenses, theta_edges)


def load_sacc(path: PathLike) -> Any:
    """Load a FITS or HDF5 file as a `sacc.Sacc`."""
    sacc = optional_import("sacc", "files")
    return (sacc.Sacc.load_hdf5 if h5py.is_hdf5(path) else sacc.Sacc.load_fits)(str(path))


def read_tracers(tracers: Sequence[Any]) -> RedshiftBins:
    """Read the n(z) of SACC tracers, in the order of their names."""
    ordered = sorted(tracers, key=lambda tracer: _get_natural_sort_key(tracer.name))
    return RedshiftBins.concatenate([RedshiftBins(tracer.z, tracer.nz) for tracer in ordered])


def write_sacc(survey: Survey, path: PathLike, *, overwrite: bool = False) -> None:
    """Write the entries that the survey's mask keeps, with their covariance and the n(z).

    Args:
        survey: It needs data, and only correlation functions of its sources and lenses.
        path: The file. A name that ends in .h5 or .hdf5 gets HDF5, and any other FITS.
        overwrite: Whether to replace an existing file.

    Raises:
        ValueError: The survey has no data, or has another statistic or tracer.
        FileExistsError: `path` exists, and `overwrite` is False.
    """
    sacc = optional_import("sacc", "files")
    if survey.data is None:
        raise ValueError("The survey has no data. Attach some with survey.replace(data=...).")
    refuse_to_replace([path], overwrite)
    file, measurements = sacc.Sacc(), [x for x in list_measurements(survey) if x.kept]
    file.metadata["theta_unit"] = "arcmin"
    for kind, bins in (("source", survey.sources), ("lens", survey.lenses)):
        for index in range(len(bins or ())):
            assert bins is not None
            file.add_tracer(
                "NZ", f"{kind}_{index}", bins.z, bins.n[index], quantity=_QUANTITIES[kind]
            )
    windows = {x.edges: sacc.TopHatWindow(*x.edges or ()) for x in measurements}
    for x in measurements:
        legs = zip(PROBE_TRACERS[x.probe], (x.first, x.second), strict=True)
        names = tuple(f"{kind}_{number - 1}" for kind, number in legs)
        tracers = names[::-1] if x.probe == "gamma_t" else names  # The type's name has shear first.
        file.add_data_point(
            _TYPES[x.probe], tracers, x.value, theta=x.theta, window=windows[x.edges]
        )
    if survey.covariance is not None:
        file.add_covariance(survey.covariance[np.ix_(survey.kept, survey.kept)])
    hdf5 = Path(path).suffix.lower() in (".h5", ".hdf5")
    with atomic_path(path) as temporary_path:
        (file.save_hdf5 if hdf5 else file.save_fits)(str(temporary_path))


def _find_probe(point: Any, tracers: Mapping[str, Any]) -> str | None:
    """The probe that `point` measures, or None if it is not modelled."""
    if (probe := _SPIN_PROBES.get(point.data_type)) is None:
        return _PROBES.get(point.data_type)
    kinds = {"gamma_t": _QUANTITIES, "w": ["lens"]}.get(probe, ["source"])
    quantities = ["generic", *(_QUANTITIES[kind] for kind in kinds)]
    legs = [tracers[name] for name in point.tracers]
    return probe if all(hasattr(x, "nz") and x.quantity in quantities for x in legs) else None


def _identify_legs(point: Any, probe: str, roles: dict[str, set[str]]) -> list[tuple[str, str]]:
    """The kind and the name of both tracers, with a lens first."""
    if probe != "gamma_t":
        return [("lens" if probe == "w" else "source", name) for name in point.tracers]
    # The type's name gives the order, unless the tracers' other roles contradict it.
    source, lens = point.tracers[::-1] if point.data_type == "xi_0e" else point.tracers
    as_given = (source in roles["source"]) + (lens in roles["lens"])
    if (lens in roles["source"]) + (source in roles["lens"]) > as_given:
        source, lens = lens, source
    return [("lens", lens), ("source", source)]


def _get_natural_sort_key(name: str) -> list[Any]:
    return [int(part) if part.isdigit() else part for part in re.split(r"(\d+)", name)]


def _infer_unit(tags: Sequence[Mapping[str, Any]]) -> str:
    """Return "arcmin", or raise if the angles look like degrees or radians."""
    theta = [tag["theta"] for tag in tags]
    if theta and max(theta) < _MAX_DEGREES:
        raise ValueError(
            f"its angles, {min(theta):g} to {max(theta):g}, look like degrees or radians, not"
            ' arcmin. Pass theta_unit as "deg", "rad" or "arcmin".'
        )
    return "arcmin"


def _read_windows(
    path: PathLike, tags: Sequence[Mapping[str, Any]], scale: float, *, has_edges: bool
) -> list[tuple[float, float] | None]:
    """The edges of each top-hat window, times `scale`."""
    windows = [tag.get("window") for tag in tags]
    if any(hasattr(window, "weight") for window in windows):
        if not has_edges:
            raise ValueError(
                "it has tabulated windows, but the model averages over each angular bin by area."
                " To use such bins in place of the windows, pass theta_edges."
            )
        _logger.warning("%s: theta_edges replace its tabulated windows.", path)
    return [(scale * x.min, scale * x.max) if hasattr(x, "min") else None for x in windows]
