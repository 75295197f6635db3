"""Writing and reading the HDF5 files of models and training sets."""

from collections.abc import Generator, Iterable
from contextlib import contextmanager
from io import BytesIO

import h5py

from jaxemu._io.files import PathLike, atomic_path

HDF5_READ_ERRORS = (
    OSError,
    LookupError,
    RuntimeError,
    TypeError,
    ValueError,
    AttributeError,
    OverflowError,
)
"""What reading a damaged file may raise."""

_MAX_COMPRESSION = 1100  # gzip reaches 1032.


@contextmanager
def atomic_hdf5(path: PathLike) -> Generator[h5py.File]:
    """`atomic_path` for an HDF5 file. It is built in memory, since HDF5 crashes on a full disk."""
    with h5py.File(image := BytesIO(), "w") as file:
        yield file
    with atomic_path(path) as temporary_path:
        temporary_path.write_bytes(image.getbuffer())


def exceeds_max_compression_ratio(file: h5py.File, datasets: Iterable[h5py.Dataset]) -> bool:
    """Whether `datasets` declare more than `file` could hold, and would fill memory with zeros."""
    return sum(dataset.nbytes for dataset in datasets) > _MAX_COMPRESSION * file.id.get_filesize()
