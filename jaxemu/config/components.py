"""A config's entry for a component: a built-in one by name, or a user's by import path."""

import inspect
from annotationlib import Format
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator

from jaxemu._core.names import require_known, suggestion
from jaxemu.config.importing import import_object

_FORMS = 'a name, "module:Name", or {type: a name or "module:Name", ...its arguments}'


def _check_entry(entry: object) -> object:
    if not isinstance(entry.get("type") if isinstance(entry, dict) else entry, str):
        raise ValueError(f"expected {_FORMS}")
    return entry


ComponentEntry = Annotated[str | dict[str, Any], BeforeValidator(_check_entry)]
"""A built-in's name, "module:Name", or a dict of either as `type` and constructor arguments."""


def build_component[T](
    entry: ComponentEntry,
    directory: Path,
    base_class: type[T],
    built_ins: Mapping[str, Callable[..., T]],
) -> T:
    """Build the component that `entry` describes. An import path runs the module's code.

    Args:
        entry: "module:Name" may be a class, a function that returns a component, or an instance.
        directory: The config's directory. It is searched for the module, and arguments that are
            annotated as `Path` are relative to it.
        base_class: The type that the component must have.
        built_ins: The constructor of each built-in component, by name.

    Raises:
        ValueError: The name, the import path, the arguments or the component's type is wrong.
    """
    arguments = {"type": entry} if isinstance(entry, str) else dict(entry)
    name = arguments.pop("type")
    if ":" in name:
        source = import_object(name, directory, "A component")
    elif name in built_ins:
        source = built_ins[name]
    else:
        hint = f" {suggestion(name, built_ins)}" if built_ins else ""
        raise ValueError(
            f'Unknown {base_class.__name__} {name!r}.{hint} Write your own as "module:Name".'
        )
    if isinstance(source, base_class):
        if arguments:
            raise ValueError(f"{name} is an instance, so it takes no arguments {list(arguments)}.")
        return source
    component = _construct(name, source, arguments, directory) if callable(source) else source
    if not isinstance(component, base_class):
        raise ValueError(
            f"{name} must be a {base_class.__name__}, but is a {type(component).__name__}."
        )
    return component


def _construct(
    name: str, constructor: Callable[..., object], arguments: dict[str, Any], directory: Path
) -> object:
    parameters = inspect.signature(constructor, annotation_format=Format.FORWARDREF).parameters
    if arguments and not parameters:
        raise ValueError(f"{name} takes no arguments, but has {list(arguments)}.")
    if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        require_known(arguments, parameters, f"argument of {name}")
    try:
        paths = {
            key: directory / value
            for key, value in arguments.items()
            if key in parameters and parameters[key].annotation is Path
        }
        return constructor(**arguments | paths)
    except TypeError as error:
        raise ValueError(f"{name} cannot be built: {error}") from error
