"""Chains in GetDist's format."""

import re
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from itertools import count, takewhile
from pathlib import Path

import numpy as np

from jaxemu._io.files import PathLike, atomic_path

_HEADER_PREFIX = "weight minuslogpost "


def create_getdist_names(names: Iterable[str]) -> dict[str, str]:
    """A distinct name for each of `names` that GetDist accepts, which is itself where possible."""
    names = list(names)
    safe_names: dict[str, str] = {}
    for name in names:
        safe_name = re.sub(r"[\s*?#!\[\]]|^$", "_", name)
        while safe_name != name and safe_name in (*names, *safe_names.values()):
            safe_name += "_"
        safe_names[name] = safe_name
    return safe_names


def find_chain_files(root: PathLike) -> list[Path]:
    """The files that GetDist would read as the chains of `root`: `root.txt` and `root_N.txt`."""
    root = Path(root)
    pattern = re.compile(re.escape(root.name) + r"(_[0-9]+)?\.txt")
    return sorted(path for path in root.parent.glob("*.txt") if pattern.fullmatch(path.name))


def find_saved_chains(root: PathLike) -> list[Path]:
    """The consecutive `root_1.txt`, ... that `write_chains` wrote, but no renamed copy of one."""
    return list(takewhile(_is_saved_chain, (Path(f"{root}_{number}.txt") for number in count(1))))


def write_chains(
    root: PathLike,
    log_density: np.ndarray,
    sampled: Mapping[str, np.ndarray],
    derived: Mapping[str, np.ndarray],
    bounds: Mapping[str, tuple[float, float]],
    labels: Mapping[str, str],
) -> None:
    """Write arrays of shape (chain, draw), replacing only chains that were saved at `root`.

    Raises:
        FileExistsError: Another file would be overwritten, or GetDist would read it as a chain.
    """
    columns = {**sampled, **derived}
    names = create_getdist_names(columns)
    tables = np.stack([np.ones_like(log_density), -log_density, *columns.values()], axis=-1)
    paths = [Path(f"{root}_{index + 1}.txt") for index in range(len(tables))]
    metadata = {
        Path(f"{root}.paramnames"): [
            (names[name] + "*" * (name in derived), labels[name]) for name in columns
        ],
        Path(f"{root}.ranges"): [
            (names[name], *(str(bound) if np.isfinite(bound) else "N" for bound in pair))
            for name, pair in bounds.items()
        ],
    }
    saved = find_saved_chains(root)
    conflicts = [
        path
        for path in find_chain_files(root)
        if path not in saved and (path in paths or _count_columns(path) == tables.shape[-1])
    ]
    for path in conflicts + [path for path in metadata if path.exists() and not saved]:
        raise FileExistsError(
            f"{path} is not part of a chain that jaxemu saved, but has the name of one. Move it, or"
            f" save under another root than {root}."
        )
    header = _HEADER_PREFIX + " ".join(names.values())
    with ExitStack() as stack:  # No file is replaced until all are written.
        for path, rows in metadata.items():
            text = "".join("\t".join(row) + "\n" for row in rows)
            stack.enter_context(atomic_path(path)).write_text(text, "utf-8")
        for path, table in zip(paths, tables, strict=True):
            scratch = stack.enter_context(atomic_path(path))
            np.savetxt(scratch, table, fmt="%.9g", header=header, encoding="utf-8")
    for path in saved:
        if path not in paths:
            path.unlink()  # GetDist would read the extra chains of an earlier, larger run.


def _count_columns(path: Path) -> int:
    """Of a table of numbers, or 0 for any other file."""
    try:
        return np.loadtxt(path, max_rows=1).size
    except ValueError:
        return 0


def _is_saved_chain(path: Path) -> bool:
    """Whether `write_chains` wrote the file."""
    if not path.is_file():
        return False
    with path.open("rb") as stream:
        return stream.readline(100).startswith(f"# {_HEADER_PREFIX}".encode())
