"""Turning arrays that a user already has into a training set."""

from collections.abc import Generator, Sequence
from contextlib import contextmanager
from pathlib import Path

import h5py
import numpy as np

from jaxemu._io.files import PathLike, add_file_error_context
from jaxemu._io.locking import lock_output
from jaxemu._io.tables import read_table, refuse_lfs_pointer
from jaxemu.emulation.generation.training_set import TrainingSet, read_chunks, write_chunk

Source = np.ndarray | PathLike
"""An array, a .npy file, a text table, or an HDF5 dataset written as "file.h5:name"."""

_RowArray = np.ndarray | h5py.Dataset

_CHUNK_BYTES = 2**26


def import_arrays(
    inputs: Source,
    outputs: Source,
    names: Sequence[str],
    folder: PathLike,
    *,
    rows: slice | Sequence[int] | np.ndarray = slice(None),
) -> None:
    """Copy existing samples into a training set.

    Repeating the call, as after an interruption, adds only what is missing.

    Args:
        inputs: Shape (samples, parameters): an array, a .npy file, a text table, or an HDF5 dataset
            written as "file.h5:name".
        outputs: Shape (samples, ...), in one of the same forms. A row with a non-finite number
            counts as a failed sample.
        names: The parameter of each column of `inputs`.
        folder: The output directory, which `train` and `validate` read.
        rows: The indices or the boolean mask of the rows to copy. The default is all.

    Raises:
        FileNotFoundError: A file does not exist.
        ValueError: The shapes disagree, an input is not finite, a file cannot be parsed, or
            `folder` holds other samples.
    """
    with (
        _open_array(inputs, names) as x,
        _open_array(outputs) as y,
        lock_output(folder, "samples", blocking=True),  # Each `train` of a shared set imports it.
    ):
        if x.shape[1:] != (len(names),) or len(x) != len(y):
            raise ValueError(
                f"The inputs have shape {x.shape} and the outputs {y.shape}, but they need the same"
                f" number of rows, and the inputs a column for each of {', '.join(names)}."
            )
        selected_rows = np.sort(np.arange(len(x))[rows])
        size = max(_CHUNK_BYTES // (8 * int(np.prod(y.shape[1:]))), 1)
        for stored in read_chunks(folder):
            if not (
                np.isin(stored.rows, selected_rows).all()
                and _are_chunks_equal(stored, _create_chunk(x, y, names, stored.rows))
            ):
                raise ValueError(f"{folder} holds other samples; use a new directory.")
            selected_rows = np.setdiff1d(selected_rows, stored.rows)
        for start in range(0, len(selected_rows), size):
            write_chunk(folder, _create_chunk(x, y, names, selected_rows[start : start + size]))


def _create_chunk(
    x: _RowArray, y: _RowArray, names: Sequence[str], rows: np.ndarray
) -> TrainingSet:
    points, results = np.asarray(x[rows], float), np.asarray(y[rows])
    if not np.isfinite(points).all():
        row = rows[np.isfinite(points).all(axis=1).argmin()]
        raise ValueError(f"Row {row} of the inputs is not finite.")
    is_finite = np.isfinite(results).reshape(len(rows), -1).all(axis=1)
    errors = np.where(is_finite, "", "holds a non-finite number")
    return TrainingSet(
        "arrays", rows, dict(zip(names, points.T, strict=True)), results[is_finite], errors, {}
    )


def read_array(source: Source) -> np.ndarray:
    """The whole of `source`."""
    with _open_array(source) as array:
        return np.array(array)


def count_rows(source: Source) -> int:
    """The number of samples in `source`."""
    with _open_array(source) as array:
        return len(array)


def _are_chunks_equal(stored: TrainingSet, new: TrainingSet) -> bool:
    inputs = (np.array_equal(stored.inputs.get(name, ()), x) for name, x in new.inputs.items())
    return all(inputs) and np.array_equal(stored.outputs, new.outputs)


@contextmanager
def _open_array(source: Source, names: Sequence[str] = ()) -> Generator[_RowArray]:
    """An array that reads only the rows it is asked for, where the format allows."""
    if isinstance(source, np.ndarray):
        yield source
        return
    file, _, name = str(source).rpartition(":")
    if Path(file).suffix.lower() in (".h5", ".hdf5"):
        refuse_lfs_pointer(file)
        with add_file_error_context(file, "HDF5"):
            opened = h5py.File(file)
        with opened:
            if not isinstance(opened.get(name), h5py.Dataset):
                raise ValueError(f"{file} has no dataset {name!r}. It has {', '.join(opened)}.")
            yield opened[name]
    elif Path(source).suffix.lower() in (".h5", ".hdf5"):
        raise ValueError(f"Name the dataset too, as in {source}:outputs.")
    elif Path(source).suffix.lower() == ".npy":
        refuse_lfs_pointer(source)
        with add_file_error_context(source, "a .npy file"):
            array = np.lib.format.open_memmap(source, "r")
        yield array
    else:
        yield read_table(source, names=names, finite=False)
