"""Exclusive access to a training set or a model file."""

from collections.abc import Generator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from jaxemu._io.files import PathLike


@contextmanager
def lock_output(directory: PathLike, name: str, *, blocking: bool = False) -> Generator[None]:
    """Hold the lock on the output `name` in `directory`. A process that is killed releases it.

    Raises:
        BlockingIOError: Another process or thread holds the lock, and `blocking` is not set.
    """
    path = Path(directory, f".{name}.lock")
    try:
        lock = FileLock(path).acquire(blocking=blocking)
    except Timeout:
        raise BlockingIOError(
            f"Another process is writing {name} in {directory}. Repeat the command when it has"
            " finished, or use another output directory."
        ) from None
    with lock:
        try:
            yield
        finally:
            with suppress(OSError):  # Windows refuses, and deletes the file on release instead.
                path.unlink()
