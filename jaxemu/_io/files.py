"""Writing files so that a reader never sees half of one, and naming them in errors."""

import os
from collections.abc import Generator, Iterable
from contextlib import contextmanager
from pathlib import Path

PathLike = str | os.PathLike[str]


@contextmanager
def atomic_path(path: PathLike) -> Generator[Path]:
    """Yield a temporary path that replaces `path` if the block ends without an error."""
    target = Path(path)
    target.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = target.with_name(f".{os.getpid()}.partial.{target.name}")
    try:
        yield temporary_path
        with temporary_path.open("rb+") as stream:
            os.fsync(stream.fileno())
        temporary_path.replace(target)
    finally:
        temporary_path.unlink(missing_ok=True)


def refuse_to_replace(paths: Iterable[PathLike], overwrite: bool) -> None:
    """Raise if any of `paths` exists, unless the caller may `overwrite` it."""
    for path in paths:
        if Path(path).exists() and not overwrite:
            raise FileExistsError(f"{path} exists. Pass overwrite=True to replace it.")


@contextmanager
def add_file_error_context(path: PathLike, kind: str) -> Generator[None]:
    """Name `path` in whatever goes wrong while it is read as a file of this `kind`."""
    if not Path(path).is_file():
        raise FileNotFoundError(f"There is no file at {path}.")
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error
    except ImportError, MemoryError:
        raise
    except Exception as error:  # Libraries raise exception classes of their own for corrupt files.
        raise ValueError(f"{path} cannot be read as {kind}: {error!r}") from error
