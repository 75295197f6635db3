"""The model file: one HDF5 file with a fitted model's arrays and their provenance."""

import hashlib
import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, fields, is_dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from jaxemu._core.names import suggestion
from jaxemu._core.static import Tables
from jaxemu._io.files import PathLike
from jaxemu._io.hdf5 import HDF5_READ_ERRORS, atomic_hdf5, exceeds_max_compression_ratio
from jaxemu._io.tables import refuse_lfs_pointer

FORMAT = "jaxemu model"
FORMAT_VERSION = 1
MAX_BYTES = 8 * 2**30
MAX_DEGREE = 1000
PRETRAINED_DIRECTORY = Path(__file__).parents[1] / "models"


class ModelFileError(ValueError):
    """A model file is corrupt, is of another kind, or has a newer format version."""


@dataclass(frozen=True, kw_only=True)
class ModelFile(Tables):
    """The content of a model file. Everything but `arrays` is stored as JSON."""

    architecture: str
    """The kind of regression, such as "pca+polynomial"."""
    transform: str
    """Names the physics code that makes the regression's inputs and reads its outputs."""
    ranges: Mapping[str, tuple[float, float]]
    """The valid range of each parameter."""
    simulator: str
    """What made the training data, with its version if that is known."""
    seed: int
    """Of the training."""
    accuracy: Mapping[str, Any]
    """The measured errors, as nested dicts of numbers."""
    settings: Mapping[str, Any] = field(default_factory=dict)
    """What the architecture and the transform need besides arrays."""
    arrays: Mapping[str, np.ndarray] = field(repr=False)
    """Numeric arrays by their HDF5 paths, such as "0/modes"."""

    def group(self, name: str) -> dict[str, np.ndarray]:
        """The arrays stored under `name/`."""
        prefix = f"{name}/"
        return {k.removeprefix(prefix): v for k, v in self.arrays.items() if k.startswith(prefix)}


def to_array_group(name: str, part: object, exclude: Collection[str] = ()) -> dict[str, np.ndarray]:
    """Return the fields of a dataclass of arrays, keyed for `ModelFile.group(name)`."""
    if not is_dataclass(part):
        raise TypeError(f"{name} must be a dataclass of arrays, not {type(part).__name__}.")
    keys = [f.name for f in fields(part) if f.name not in exclude]
    return {f"{name}/{key}": np.asarray(getattr(part, key)) for key in keys}


def locate(name: PathLike) -> Path:
    """The file of a pretrained model by its name, or else the path itself."""
    pretrained = {path.stem: path for path in sorted(PRETRAINED_DIRECTORY.glob("*.h5"))}
    path = pretrained.get(name, Path(name)) if isinstance(name, str) else Path(name)
    if not path.is_file():
        raise FileNotFoundError(
            f"{str(name)!r} is neither a file nor a pretrained model."
            f" {suggestion(str(name), pretrained)}"
        )
    return path


def write_model(path: PathLike, model: ModelFile) -> None:
    """Write a model file atomically, replacing any file at `path`.

    Args:
        path: The HDF5 file. Missing parent directories are created.
        model: The content.

    Raises:
        OSError: The file cannot be written. An existing one is left as it was.
        TypeError: A field other than `arrays` cannot be stored as JSON.
    """
    header = json.dumps(
        {f.name: getattr(model, f.name) for f in fields(model) if f.name != "arrays"}
    )
    with atomic_hdf5(path) as file:
        file.attrs.update(format=FORMAT, format_version=FORMAT_VERSION, header=header)
        file.attrs["sha256"] = _compute_digest(header, model.arrays)
        for name, array in model.arrays.items():
            filters = {"compression": "gzip", "shuffle": True} if array.size > 1000 else {}
            file.create_dataset(name, data=array, track_times=False, **filters)


def read_model(path: PathLike) -> ModelFile:
    """Read a model file. No code in it is ever run.

    Args:
        path: The HDF5 file.

    Returns:
        Its content. `jaxemu.load` returns the model itself.

    Raises:
        FileNotFoundError: There is no file at `path`.
        ModelFileError: The file is corrupt, is not a model, or has a newer format version.
    """
    if not Path(path).is_file():
        raise FileNotFoundError(f"There is no model file at {path}")
    try:
        refuse_lfs_pointer(path)
    except ValueError as error:
        raise ModelFileError(str(error)) from None
    try:
        with h5py.File(path) as file:
            _check_format(path, file.attrs)
            header, digest = str(file.attrs["header"]), str(file.attrs["sha256"])
            arrays = _read_arrays(path, file)
    except ModelFileError:
        raise
    except HDF5_READ_ERRORS as error:
        raise ModelFileError(f"{path} is not a whole HDF5 file. It may be truncated.") from error
    if digest != _compute_digest(header, arrays):
        raise ModelFileError(f"{path} is damaged: its content does not match its checksum.")
    if any(x.max(initial=0) > MAX_DEGREE for n, x in arrays.items() if n.endswith("/degrees")):
        raise ModelFileError(f"{path} has a polynomial beyond the limit of degree {MAX_DEGREE}.")
    try:
        content = json.loads(header)
        content["ranges"] = {name: (low, high) for name, (low, high) in content["ranges"].items()}
        return ModelFile(**content, arrays=arrays)
    except HDF5_READ_ERRORS as error:
        raise ModelFileError(f"{path} has a header that is not a model's: {error!r}") from error


def _check_format(path: PathLike, attributes: Mapping[str, Any]) -> None:
    if attributes.get("format") != FORMAT:
        raise ModelFileError(f"{path} is an HDF5 file, but not a jaxemu model.")
    if attributes["format_version"] > FORMAT_VERSION:
        raise ModelFileError(
            f"{path} has format version {attributes['format_version']}, and this jaxemu reads up"
            f" to {FORMAT_VERSION}. Upgrade jaxemu."
        )


def _read_arrays(path: PathLike, file: h5py.File) -> dict[str, np.ndarray]:
    names: list[str] = []
    file.visit(names.append)
    if not all(isinstance(name, str) for name in names):  # h5py returns invalid UTF-8 as bytes.
        raise ModelFileError(f"{path} is damaged: the name of an array is not text.")
    datasets = {name: file[name] for name in names if isinstance(file[name], h5py.Dataset)}
    if sum(dataset.nbytes for dataset in datasets.values()) > MAX_BYTES:
        raise ModelFileError(f"{path} declares more than the limit of {MAX_BYTES >> 30} GiB.")
    if exceeds_max_compression_ratio(file, datasets.values()):
        raise ModelFileError(f"{path} is damaged: it declares more numbers than it holds.")
    if any(d.external or d.is_virtual or d.dtype.kind not in "biuf" for d in datasets.values()):
        raise ModelFileError(f"{path} holds something other than its own arrays of numbers.")
    return {name: np.asarray(dataset[()]) for name, dataset in datasets.items()}


def _compute_digest(header: str, arrays: Mapping[str, np.ndarray]) -> str:
    digest = hashlib.sha256(header.encode(errors="replace"))
    for name in sorted(arrays):
        digest.update(name.encode() + arrays[name].tobytes())
    return digest.hexdigest()
