"""Text tables of numbers and lists of settings, as people save and type them."""

import configparser
import re
from collections.abc import Collection, Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np

from jaxemu._io.files import PathLike

MAX_BYTES = 2 * 2**30

_LFS_SIGNATURE = b"version https://git-lfs."
_SEPARATORS = str.maketrans(',;"', "   ")
_GAP = re.compile(r'(^|[,;])[ "]*[,;]', re.MULTILINE)
_STARTS_WITH_NUMBER = re.compile(r"\s*[-+]?(\d+\.?\d*|\.\d+|nan|inf)(e[-+]?\d+)?(\s|$)", re.I)
# A row with a comma between digits, beside another separator or within quotes.
_DECIMAL_COMMA = re.compile(
    r'^(?=(?:[-+\d.,;"eE]|[^\S\n])*$)(?=.*\d,\d)'
    r'(?=.*(\d(?:;|[^\S\n])+[-+\d]|"[-+]?\d+,\d[^",]*"))',
    re.MULTILINE,
)


def refuse_lfs_pointer(path: PathLike) -> None:
    """Raise a `ValueError` if `path` is the stub that Git LFS leaves in place of a large file."""
    if Path(path).is_file():
        with Path(path).open("rb") as stream:
            if stream.read(len(_LFS_SIGNATURE)) == _LFS_SIGNATURE:
                raise ValueError(
                    f"{path} is a Git LFS pointer, not the file itself. Run `git lfs pull` in its"
                    " repository."
                )


def read_text(path: PathLike) -> str:
    """Read a UTF-8 file of up to `MAX_BYTES`."""
    if Path(path).stat().st_size > MAX_BYTES:
        raise ValueError(f"{path} is larger than the limit of {MAX_BYTES >> 30} GiB.")
    refuse_lfs_pointer(path)
    try:
        return Path(path).read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8 text; save it as that.") from None


def read_table(
    path: PathLike,
    columns: Collection[int] | None = None,
    names: Sequence[str] = (),
    finite: bool = True,
    first: str = "",
) -> np.ndarray:
    """Rows of numbers, `finite` by default, separated by blanks, commas or semicolons.

    Comments, empty rows, any title lines above the first number, and the default header and index
    of pandas are skipped. `columns` lists the widths that the caller understands. If a header has
    `names` in another order, the columns are put in theirs, and one that it names `first` is put
    first. A header that has only some of `names` must have those at their own indices.
    """
    text = read_text(path)
    lines = text.translate(_SEPARATORS).splitlines()
    start = next((i for i, line in enumerate(lines) if _STARTS_WITH_NUMBER.match(line)), None)
    if start is None:
        raise ValueError(f"{path} holds no numbers.")
    if _DECIMAL_COMMA.search(text):
        raise ValueError(f"{path} has commas within its numbers. Write decimals with a point.")
    title_count = start
    start += _is_pandas_header(path, lines[start:])
    _refuse_gaps(path, text, start)
    try:
        table = np.loadtxt(lines, skiprows=start, ndmin=2)
    except ValueError as error:
        raise ValueError(f"{path}: {str(error).split(';')[0]}") from None
    headers = [line for line in text.splitlines()[:start] if line.strip('#,;" \t')]
    if headers and _has_index_column(headers[-1], table):
        table = table[:, 1:]
    if columns is not None and table.shape[1] not in columns:
        raise ValueError(
            f"{path} has {table.shape[1]} columns, but needs {' or '.join(map(str, columns))}."
        )
    if finite and not np.isfinite(table).all():
        row = np.argmin(np.isfinite(table).all(axis=1))
        raise ValueError(f"{path}: data row {row + 1} has a number that is not finite.")
    for title in (line.split() for line in lines[:title_count] if not line.startswith("# ")):
        numbers = sum(bool(_STARTS_WITH_NUMBER.match(word)) for word in title)
        if max(table.shape[1] - 1, 1) <= numbers <= len(title) <= table.shape[1] + 1:
            raise ValueError(
                f"{path}: {' '.join(title)!r} is neither a row of numbers nor plainly a title."
                " Correct it, or start it with '# '."
            )
    labels = [_split_header(header, table.shape[1]) for header in headers]
    for header in labels:
        if len(header) == table.shape[1] and (order := _column_order(header, names, first)):
            return table[:, order]
    for header in labels:
        if len(header) == table.shape[1] or header is labels[-1]:
            _refuse_misplaced_names(path, header, names, table.shape[1])
    return table


def _is_pandas_header(path: PathLike, lines: Sequence[str]) -> bool:
    """Whether the first of `lines` is the header 0, 1, 2, ... that pandas gives unnamed columns."""
    cells = lines[0].split()
    if cells != [str(index) for index in range(len(cells))]:
        return False
    rows = [row for line in lines[1:] if (row := line.partition("#")[0].split())]
    if rows and len(rows[0]) == len(cells) + 1:  # The rows start with an index.
        return True
    # pandas never writes a float as an integer, so a row of its data cannot look like the header.
    is_integer = [[cell.lstrip("-+").isdigit() for cell in row] for row in rows]
    if len(cells) > 2 and rows and not any(map(any, is_integer)):
        return True
    if len(cells) <= 2 and all(row[0] for row in is_integer):  # Such as a list of index and value.
        return False
    raise ValueError(
        f"{path}: the first row, {' '.join(cells)!r}, may be data or the default header of pandas."
        " Delete it if it is a header, and otherwise write its first number as 0.0."
    )


def _has_index_column(header: str, table: np.ndarray) -> bool:
    """Whether the first column holds integers under an empty label, as a data frame's index."""
    return bool(
        re.match(r'("")?[,;\t]', header)
        and len(_split_header(header, table.shape[1] - 1)) == table.shape[1] - 1
        and (table[:, 0] == table[:, 0].round()).all()
    )


def _split_header(line: str, column_count: int) -> list[str]:
    """The labels in `line`. Delimited labels may contain blanks."""
    line = line.lstrip("# ")
    cells = [label for cell in re.split(r"[,;\t]", line) if (label := cell.strip(' "'))]
    return cells if len(cells) == column_count else line.translate(_SEPARATORS).split()


def _column_order(header: list[str], names: Sequence[str], first: str) -> list[int]:
    """Empty if `header` says nothing about it. Case counts only where it tells names apart."""
    if len({name.lower() for name in names}) == len(set(names)):
        header, names = [word.lower() for word in header], [name.lower() for name in names]
    if sorted(header) == sorted(names):
        return [header.index(name) for name in names]
    return sorted(range(len(header)), key=lambda i: header[i] != first) if first in header else []


def _refuse_misplaced_names(
    path: PathLike, header: Sequence[str], names: Sequence[str], column_count: int
) -> None:
    """Raise if `header` contradicts the order of `names`, whatever its case and punctuation."""

    def normalize(label: str) -> str:
        return re.sub(r"[\W_]", "", re.sub(r"(?<=.)\s*[\[(].*", "", label)).lower()

    keys, labels = [normalize(name) for name in names], [normalize(label) for label in header]
    if len(set(keys)) < len(set(names)):
        keys, labels = list(names), list(header)
    matches = [(i, keys.index(key)) for i, key in enumerate(labels) if key and keys.count(key) == 1]
    if len(header) == column_count:
        is_misplaced = any(actual != expected for actual, expected in matches)
    else:
        is_misplaced = any(left[1] > right[1] for left, right in pairwise(matches))
    if is_misplaced:
        raise ValueError(
            f"{path}: the header {' '.join(header)!r} matches the names {', '.join(names)} only in"
            " part, and in another order. Label every column with exactly one of these names."
        )


def _refuse_gaps(path: PathLike, text: str, start: int) -> None:
    """Empty cells would shift their neighbours, unless every row has them in the same columns."""
    if not (_GAP.search(text) or "\t\t" in text or "\n\t" in text):
        return
    rows = [row for row in text.splitlines()[start:] if re.match(r'[\s,;"]*[-+.\d]', row)]
    tabs = {row.count("\t") for row in rows}  # Those that merely align numbers vary in count.
    are_cells = len(tabs) == 1 and not any("," in row or ";" in row for row in rows)
    gaps = {_empty_cells(row.replace("\t", ",") if are_cells else row): row for row in rows}
    if len(gaps) > 1:
        raise ValueError(f"{path} has empty cells, as in {gaps[max(gaps)]!r}. Fill them in.")


def _empty_cells(row: str) -> tuple[int, ...]:
    """The indices of those that come before a filled one."""
    if not _GAP.search(row):
        return ()
    cells = re.split("[,;]", row.rstrip(',; "'))
    return tuple(index for index, cell in enumerate(cells) if not cell.strip(' "'))


def read_settings(path: PathLike) -> dict[str, str]:
    """The `key = value` lines of a file, under any section or none, with the keys in lower case."""
    parser = configparser.ConfigParser(inline_comment_prefixes="#;", interpolation=None)
    lines = read_text(path).splitlines()
    try:
        parser.read_file(["[ ]", *map(str.strip, lines)], source=str(path))
    except configparser.Error as error:
        raise ValueError(f"{path} is not a list of `key = value`: {error}") from None
    settings: dict[str, str] = {}
    for key, text in (pair for section in parser.values() for pair in section.items()):
        if settings.setdefault(key, value := text.strip("\"'")) != value:
            raise ValueError(f"{path} gives {key} two values.")
    return settings
