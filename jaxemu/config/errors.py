"""One clear message for the first thing that is wrong with a config."""

from typing import Any, get_args

from pydantic import BaseModel, ValidationError

from jaxemu._core.names import suggestion

Location = tuple[int | str, ...]

_KINDS = {
    "likelihoods": "an analysis, for `jaxemu run`",
    "design": "an emulator, for `jaxemu generate`, `train` and `validate`",
    "model": "a recipe, for `jaxemu build`",
}
_PAIRS = "expected `key: value` pairs, with a space after each colon"
_MESSAGES = {
    "dict_type": _PAIRS,
    "model_type": _PAIRS,
    "model_attributes_type": _PAIRS,
    "list_type": "expected a list, such as [a] or [a, b]",
    "tuple_type": "expected a list, such as [a, b]",
}


def explain_validation_error(error: ValidationError, schema: Any, content: Any) -> str:
    """Why `content` does not fit `schema`, starting with the key as the user wrote it."""
    kinds = [key for key in _KINDS if key in content]
    if kinds and not set(kinds) & set(_list_keys_at(schema, ())):
        return f"its key `{kinds[0]}` makes it {_KINDS[kinds[0]]}."
    # A misspelt key is also a missing one, and the misspelling is the cause.
    first = min(error.errors(), key=lambda item: item["type"] != "extra_forbidden")
    kind, location, found = first["type"], first["loc"], first["input"]
    key = _format_key_path(location, content, missing=kind == "missing")
    if kind == "extra_forbidden":
        hint = suggestion(str(location[-1]), _list_keys_at(schema, location[:-1]))
        return f"{key}: unknown key. {hint}"
    if kind == "missing":
        return f"{key}: this key is required."
    if kind in ("union_tag_invalid", "union_tag_not_found"):
        tag = first["ctx"]["discriminator"].strip("'")
        key = f"{key}.{tag}".removeprefix(".")
        known = [
            name
            for section in _find_sections_at(schema, location)
            for name in _get_tags(section, tag)
        ]
        if tag not in found:
            return f"{key}: this key is required. Choose from {', '.join(known)}."
        return f"{key}: unknown value {found[tag]!r}. {suggestion(found[tag], known)}"
    message = _MESSAGES.get(kind, first["msg"].removeprefix("Value error, "))
    if isinstance(found, str | int | float | None):
        message += f" (found {found!r})"
    return f"{key}: {message}" if key else message


def _format_key_path(location: Location, content: Any, missing: bool) -> str:
    """The location without the names that pydantic gives to union members."""
    path = ""
    for depth, step in enumerate(location, start=1):
        if isinstance(content, list) and isinstance(step, int) and step < len(content):
            path, content = f"{path}[{step}]", content[step]
        elif isinstance(content, dict) and (
            step in content or (missing and depth == len(location))
        ):
            path, content = f"{path}.{step}", content.get(step)
    return path.removeprefix(".")


def _list_keys_at(schema: Any, location: Location) -> list[str]:
    sections = _find_sections_at(schema, location)
    return list(dict.fromkeys(name for section in sections for name in section.model_fields))


def _find_sections_at(schema: Any, location: Location) -> list[type[BaseModel]]:
    """Each step of `location` is a field, the tag of one member of a union, or neither."""
    sections = _find_sections_in(schema)
    for step in location:
        fields = [s.model_fields[str(step)] for s in sections if step in s.model_fields]
        tagged = [s for s in sections if step in _get_tags(s, "type") + _get_tags(s, "model")]
        sections = (
            tagged or [s for f in fields for s in _find_sections_in(f.annotation)] or sections
        )
    return sections


def _find_sections_in(annotation: Any) -> list[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return [annotation]
    return [section for inner in get_args(annotation) for section in _find_sections_in(inner)]


def _get_tags(section: type[BaseModel], key: str) -> tuple[str, ...]:
    return get_args(section.model_fields[key].annotation) if key in section.model_fields else ()
