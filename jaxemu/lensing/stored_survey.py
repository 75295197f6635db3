"""A survey as settings and arrays, for a model file.

Only a survey that needs them has the settings "observables" and "tracers". Release 0.3.0 passes
every setting to its `Survey`, so it refuses such a file, or one whose "fiducial" has a parameter
that it lacks, and reads any other.
"""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

import numpy as np

from jaxemu._core.names import require_known
from jaxemu.lensing.fiducial import get_given_values, get_placeholder
from jaxemu.lensing.layout import Observable
from jaxemu.lensing.redshifts import RedshiftBins
from jaxemu.lensing.standard_layout import simplify_layout
from jaxemu.lensing.statistics.bandpowers import Bandpowers, LinearStatistic
from jaxemu.lensing.statistics.correlation_function import CorrelationFunction
from jaxemu.lensing.survey import Survey
from jaxemu.lensing.tracers.cmb_lensing import CMBLensing

type Settings = dict[str, Any]
type Arrays = dict[str, np.ndarray]

_SAMPLES = ("sources", "lenses")
# A file names a class only through this table, so reading it runs no other code.
_CLASSES: dict[str, type] = {
    "correlation_function": CorrelationFunction,
    "bandpowers": Bandpowers,
    "linear_statistic": LinearStatistic,
    "cmb_lensing": CMBLensing,
}


def store_survey(survey: Survey) -> tuple[Settings, Arrays]:
    """Convert a survey to JSON settings and arrays. The built-in survey is stored by name.

    Raises:
        ValueError: A statistic or a further tracer is of a class that a file cannot describe.
    """
    settings, arrays = _split_fields(survey := simplify_layout(survey))
    built_in = Survey.lsst_y1()
    if survey.observables is None:
        other, other_arrays = _split_fields(built_in.replace(probes=survey.probes))
        same_arrays = (np.array_equal(x, other_arrays.get(name, ())) for name, x in arrays.items())
        if settings == other and arrays.keys() == other_arrays.keys() and all(same_arrays):
            return {"name": "lsst_y1", "probes": settings["probes"]}, {}
    return settings, arrays


def restore_survey(
    settings: Mapping[str, Any], arrays: Mapping[str, np.ndarray], *, has_placeholders: bool = False
) -> Survey:
    """Invert `store_survey`.

    `has_placeholders` is for the files of 0.3.0 and earlier, whose "fiducial" also lists the values
    that were not given.
    """
    if "name" in settings:
        return Survey.lsst_y1().replace(probes=settings["probes"])
    content: Settings = {**settings, **{name: x for name, x in arrays.items() if "/" not in name}}
    if has_placeholders:
        stored = settings["fiducial"]
        content["fiducial"] = {name: x for name, x in stored.items() if x != get_placeholder(name)}
    for name in _SAMPLES:
        if f"{name}/z" in arrays:
            content[name] = RedshiftBins(arrays[f"{name}/z"], arrays[f"{name}/n"])
    if "observables" in settings:
        content["observables"] = [
            Observable(**{**x, "statistic": _restore_object(x["statistic"], arrays)})
            for x in settings["observables"]
        ]
    tracers = {name: _restore_object(x, arrays) for name, x in content.pop("tracers", {}).items()}
    return Survey(**content, tracers=tracers)


def _split_fields(survey: Survey) -> tuple[Settings, Arrays]:
    settings: Settings = {}
    arrays: Arrays = {}
    for name, value in ((f.name, getattr(survey, f.name)) for f in fields(survey)):
        if isinstance(value, RedshiftBins):
            arrays |= {f"{name}/z": value.z, f"{name}/n": np.asarray(value.n)}
        elif isinstance(value, np.ndarray):
            arrays[name] = value
        elif name not in ("observables", "tracers"):
            settings[name] = value
    settings["fiducial"] = get_given_values(survey.fiducial)
    if survey.tracers:
        settings["tracers"] = {name: _store_object(x, arrays) for name, x in survey.tracers.items()}
    if survey.observables is not None:
        settings["observables"] = [
            {
                "probe": x.probe,
                "statistic": _store_object(x.statistic, arrays),
                "tracers": x.tracers,
                "pairs": x.pairs,
            }
            for x in survey.observables
        ]
    return settings, arrays


def _store_object(value: object, arrays: Arrays) -> Settings:
    """Describe the constructor's arguments. Arrays go to `arrays`, and are referred to by key."""
    names = {cls: name for name, cls in _CLASSES.items()}
    if type(value) not in names:
        raise ValueError(
            f"A model file cannot store the survey's {type(value).__name__}, but only"
            f" {', '.join(cls.__name__ for cls in names)}. Save the model's `emulator` alone."
        )
    arguments = dict(vars(value))
    if isinstance(value, LinearStatistic):
        arguments["weights"], arguments["b_weights"] = value.weights
    keys = {}
    for name in [name for name, x in arguments.items() if isinstance(x, np.ndarray)]:
        keys[name] = f"arguments/{len(arrays)}"
        arrays[keys[name]] = arguments.pop(name)
    return {"type": names[type(value)], "arguments": arguments, "arrays": keys}


def _restore_object(settings: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> Any:
    require_known([settings["type"]], _CLASSES, "stored type")
    tables = {name: arrays[key] for name, key in settings["arrays"].items()}
    return _CLASSES[settings["type"]](**settings["arguments"], **tables)
