"""A training set on disk: a directory of HDF5 chunks, each written whole or not at all."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np

from jaxemu._io.files import PathLike
from jaxemu._io.hdf5 import HDF5_READ_ERRORS, atomic_hdf5, exceeds_max_compression_ratio
from jaxemu.emulation.generation.designs import Columns

FORMAT = "jaxemu training chunk"
FORMAT_VERSION = 1


@dataclass(frozen=True)
class TrainingSet:
    """Simulator samples in the order of their design, as `read_training_set` returns them."""

    simulator: str
    """The `label` given to `generate`, or else the simulator's qualified name."""
    rows: np.ndarray
    """The index of each sample in its design, with shape (samples,)."""
    inputs: Columns
    """For each parameter, its values with shape (samples,), including those of failed samples."""
    outputs: np.ndarray
    """Shape (successful samples, ...), in the simulator's units."""
    errors: np.ndarray
    """Why each sample failed, or "" if it succeeded, with shape (samples,)."""
    derivatives: Columns
    """Of `outputs` by each varying input, with the same shape; empty if none were generated."""

    @property
    def good_inputs(self) -> Columns:
        """The inputs that belong to `outputs`."""
        return {name: column[self.errors == ""] for name, column in self.inputs.items()}

    @classmethod
    def concatenate(cls, parts: Sequence[TrainingSet]) -> TrainingSet:
        """Join sets that share a simulator and parameter names."""
        nonempty = [part for part in parts if len(part.outputs)] or parts
        return cls(
            parts[0].simulator,
            np.concatenate([part.rows for part in parts]),
            {name: np.concatenate([p.inputs[name] for p in parts]) for name in parts[0].inputs},
            np.concatenate([part.outputs for part in nonempty]),
            np.concatenate([part.errors for part in parts]),
            {
                n: np.concatenate([p.derivatives[n] for p in nonempty])
                for n in nonempty[0].derivatives
            },
        )


def write_chunk(directory: PathLike, chunk: TrainingSet) -> None:
    """Add `chunk` to the training set in `directory`."""
    target = Path(directory) / f"rows-{chunk.rows[0]:09d}.h5"
    with atomic_hdf5(target) as file:
        file.attrs.update(format=FORMAT, format_version=FORMAT_VERSION, simulator=chunk.simulator)
        file["rows"] = chunk.rows
        file["outputs"] = chunk.outputs
        file.create_dataset("errors", data=chunk.errors.tolist(), dtype=h5py.string_dtype())
        for group, columns in (("inputs", chunk.inputs), ("derivatives", chunk.derivatives)):
            for name, column in columns.items():
                file[f"{group}/{name}"] = column


def read_chunks(directory: PathLike, *, max_outputs: int | None = None) -> Iterator[TrainingSet]:
    """Yield each finished chunk in `directory`, with at most `max_outputs` results each."""
    for path in list_chunk_paths(directory):
        yield read_chunk(path, max_outputs=max_outputs)


def list_chunk_paths(directory: PathLike) -> list[Path]:
    """The finished chunks, in the order of their first rows. A chunk never changes once written."""
    return sorted(Path(directory).glob("rows-*.h5"))


def read_training_set(folder: PathLike) -> TrainingSet:
    """Read a whole training set into memory.

    Args:
        folder: The directory that `generate` or `import_arrays` wrote.

    Returns:
        The samples of every finished chunk.

    Raises:
        FileNotFoundError: `folder` holds no samples.
        ValueError: A chunk is corrupt, or has another format version.
    """
    chunks = list(read_chunks(folder))
    if not chunks:
        raise FileNotFoundError(f"{folder} holds no samples. Generate them first.")
    return TrainingSet.concatenate(chunks)


def read_chunk(path: Path, *, max_outputs: int | None = None) -> TrainingSet:
    """The chunk at `path`, with at most `max_outputs` results."""
    try:
        with h5py.File(path) as file:
            if (file.attrs["format"], file.attrs["format_version"]) == (FORMAT, FORMAT_VERSION):
                return _read_content(file, slice(max_outputs))
    except HDF5_READ_ERRORS as error:
        raise ValueError(f"{path} is damaged; delete it to have its rows recomputed") from error
    raise ValueError(f"{path} is not a training chunk of format version {FORMAT_VERSION}")


def _read_content(file: h5py.File, results: slice) -> TrainingSet:
    rows, errors, outputs = file["rows"], file["errors"], file["outputs"]
    inputs, derivatives = dict(file["inputs"]), dict(file.get("derivatives", {}))
    if exceeds_max_compression_ratio(
        file, [rows, errors, outputs, *inputs.values(), *derivatives.values()]
    ):
        raise ValueError("Its datasets declare more bytes than the file can hold.")
    reasons = errors.asstr()[:].astype(str)
    if (
        {x.shape for x in (rows, *inputs.values())} != {reasons.shape}
        or len(outputs) != np.sum(reasons == "")
        or any(x.shape != outputs.shape for x in derivatives.values())
    ):
        raise ValueError("Its arrays differ in length.")
    return TrainingSet(
        file.attrs["simulator"],
        rows[:],
        {name: column[:] for name, column in inputs.items()},
        outputs[results],
        reasons,
        {name: column[results] for name, column in derivatives.items()},
    )
