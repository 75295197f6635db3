"""Finding, reading and changing a YAML config."""

import re
from collections.abc import Generator, Iterable
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError
from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from jaxemu._core.names import require_known, suggestion
from jaxemu.config.errors import explain_validation_error

MAX_BYTES, MAX_VALUES = 10**7, 5 * 10**6


class ConfigError(ValueError):
    """A config is wrong. The message names the key."""


def locate_config(path: Path) -> Path:
    """`path` if it exists, or else the bundled config that it names: NAME or configs/NAME.yaml."""
    name = path.as_posix()
    if path.is_file() or path.is_absolute() or (path.suffix and not name.startswith("configs/")):
        return path
    return _find_bundled_configs().get(name.removeprefix("configs/").removesuffix(".yaml"), path)


def _find_bundled_configs() -> dict[str, Path]:
    # A wheel has them inside the package, and a checkout beside it.
    package = Path(__file__).parents[1]
    root = package / "configs" if (package / "configs").is_dir() else package.parent / "configs"
    paths = sorted(root.rglob("*.yaml"))
    return {path.relative_to(root).with_suffix("").as_posix(): path for path in paths}


def read_config(path: Path, schema: Any) -> Any:
    """Parse `path` and validate it against a pydantic model or a union of them."""
    return validated(read_yaml(path), schema, str(path))


def read_yaml(path: Path) -> dict[str, Any]:
    """The keys and values in `path`."""
    if not path.is_file():
        hint = suggestion(path.stem, list(_find_bundled_configs()))
        raise ConfigError(f"{path} is neither a file nor a bundled config. {hint}")
    if path.stat().st_size > MAX_BYTES:
        raise ConfigError(f"{path} is larger than the limit of {MAX_BYTES} bytes.")
    try:
        content = YAML(typ="safe", pure=True).load(path.read_bytes())
    except MarkedYAMLError as error:
        where = f"{path}, line {error.problem_mark.line + 1}"
        raise ConfigError(f"{where}: not valid YAML: {error.problem}") from None
    except YAMLError as error:
        raise ConfigError(f"{path} is not UTF-8 text: {' '.join(str(error).split())}") from None
    except (ValueError, TypeError, KeyError, RecursionError) as error:
        raise ConfigError(f"{path}: not valid YAML: {error}") from None
    if not isinstance(content, dict):
        raise ConfigError(f"{path} must hold `key: value` pairs.")
    if _count_values(content, {}) > MAX_VALUES:
        raise ConfigError(f"{path} expands to more than the limit of {MAX_VALUES} values.")
    return content


def _count_values(node: Any, known: dict[int, int]) -> int:
    """With every alias written out."""
    if not isinstance(node, dict | list | tuple):
        return 1
    if id(node) not in known:
        known[id(node)] = MAX_VALUES  # For a node that holds itself.
        children = node.values() if isinstance(node, dict) else node
        known[id(node)] = 1 + sum(_count_values(child, known) for child in children)
    return known[id(node)]


def with_changes(content: dict[str, Any], changes: Iterable[str]) -> dict[str, Any]:
    """`content` after each change, written like `likelihoods.0.nonlinear=halofit`. null removes."""
    for change in changes:
        key, equals, text = change.partition("=")
        steps = re.findall(r"[^.[\]]+", key)
        with add_config_error_context(f"--set {change}"):
            if not (steps and equals):
                raise ValueError("write it as KEY=VALUE, such as sampler.draws=2000.")
            try:
                value = YAML(typ="safe", pure=True).load(text)
            except YAMLError:
                raise ValueError("the value is not valid YAML.") from None
            content = _replace_value(content, steps, value)
    return content


def as_yaml(content: dict[str, Any]) -> bytes:
    """The inverse of `read_yaml`."""
    YAML().dump(content, stream := BytesIO())
    return stream.getvalue()


def _replace_value(node: Any, steps: list[str], value: Any) -> Any:
    """A copy, since YAML's anchors share their nodes."""
    if not steps:
        return value
    if isinstance(node, list):
        if not re.fullmatch(r"-?\d+", steps[0]) or not -len(node) <= int(steps[0]) < len(node):
            raise ValueError(f"a list takes an index from 0 to {len(node) - 1}, not {steps[0]}.")
        items = list(node)
        items[int(steps[0])] = _replace_value(node[int(steps[0])], steps[1:], value)
        return items
    if not isinstance(node, dict):
        raise ValueError(f"{node!r} has no key {steps[0]}, so set it as a whole.")
    copy = dict(node)
    if value is None and len(steps) == 1:
        require_known(steps, copy, "key to remove")
        del copy[steps[0]]
        return copy
    return copy | {steps[0]: _replace_value(copy.get(steps[0], {}), steps[1:], value)}


def validated(content: Any, schema: Any, where: str) -> Any:
    """`content` as an instance of `schema`, or an error that starts with `where`."""
    try:
        return TypeAdapter(schema).validate_python(content)
    except ValidationError as error:
        raise ConfigError(f"{where}: {explain_validation_error(error, schema, content)}") from None


@contextmanager
def add_config_error_context(key: str) -> Generator[None]:
    """Turn a bad value or a missing file into a `ConfigError` about `key`."""
    try:
        yield
    except ValueError as error:
        raise ConfigError(f"{key}: {error}") from error
    except FileNotFoundError as error:
        message = f"There is no file at {error.filename}." if error.filename else error
        raise ConfigError(f"{key}: {message}") from error
