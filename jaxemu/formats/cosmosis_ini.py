"""CosmoSIS ini files: `%include`, `%(NAME)s`, environment variables and the pipeline's modules."""

import configparser
import filecmp
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from jaxemu._io.files import PathLike
from jaxemu._io.tables import read_text

_NO_SECTION = " "  # Holds the lines above the first section, which a bare list of cuts consists of.
_STARTS_ENTRY = re.compile(r"\s*(\[.*\]|[\w-]+\s*=)")
_BOOLEANS = dict.fromkeys(["t", "true", "y", "yes", "on", "1"], True) | dict.fromkeys(
    ["f", "false", "n", "no", "off", "0"], False
)


def read_ini(path: PathLike) -> configparser.ConfigParser:
    """Parse an ini file as CosmoSIS does. Keys are in lower case, and the last value wins."""
    parser = configparser.ConfigParser(strict=False, inline_comment_prefixes=(";", "#"))
    lines = list(_expand_lines(Path(path), ()))
    parser.read_file([f"[{_NO_SECTION}]", *lines], source=str(path))
    return parser


def get_modules(parser: configparser.ConfigParser) -> list[configparser.SectionProxy] | None:
    """Get the sections of the modules that the pipeline runs, or None if there is no pipeline."""
    if not parser.has_option("pipeline", "modules"):
        return None
    names = get_string(parser["pipeline"], "modules").split()
    return [parser[name] for name in names if name in parser]


def get_string(section: Mapping[str, str], key: str, default: str = "") -> str:
    """Get a value without its quotes."""
    return section.get(key, default).strip("\"'")


def get_boolean(section: Mapping[str, str], key: str, default: bool = False) -> bool:
    """Get a value such as T or F."""
    if (text := get_string(section, key, str(default))).lower() not in _BOOLEANS:
        raise ValueError(f"{key} = {text} must be T or F.")
    return _BOOLEANS[text.lower()]


def get_integer(section: Mapping[str, str], key: str, default: int) -> int:
    """Get an integer value."""
    if not re.fullmatch(r"[-+]?\d+", text := get_string(section, key, str(default))):
        raise ValueError(f"{key} = {text} must be an integer.")
    return int(text)


def resolve_path(name: str, ini_path: Path) -> Path:
    """Find a file that `ini_path` names.

    CosmoSIS resolves it against its working directory. That is taken to be the current one, or the
    nearest directory at or above `ini_path` that has the file.
    """
    above = (directory / name for directory in ini_path.absolute().parents)
    nearest = next((path for path in above if path.is_file()), None)
    if not Path(name).is_file():
        if nearest is None:
            raise ValueError(
                f"{name} is not in the working directory, nor in any directory at or above"
                f" {ini_path.absolute().parent}."
            )
        return nearest
    if nearest is not None and not filecmp.cmp(name, nearest, shallow=False):
        raise ValueError(
            f"{name} may be {Path(name).absolute()} or {nearest}, which differ. Give a full path."
        )
    return Path(name)


def _expand_lines(path: Path, includers: tuple[Path, ...]) -> Iterator[str]:
    if path.resolve() in includers:
        raise ValueError(f"{path} includes itself.")
    for line in map(os.path.expandvars, read_text(path).splitlines()):
        if include := re.fullmatch(r"\s*%include\s+(.+?)(\s+[;#].*)?\s*", line, re.IGNORECASE):
            included = resolve_path(include[1].strip("\"'"), path)
            yield from _expand_lines(included, (*includers, path.resolve()))
        else:
            yield line.lstrip() if _STARTS_ENTRY.match(line) else line
