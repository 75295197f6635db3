"""Write reference.md from the docstrings of everything that the packages export."""

import ast
import importlib
import inspect
import re
from annotationlib import Format
from collections.abc import Callable
from functools import cached_property
from itertools import batched, pairwise
from pathlib import Path
from textwrap import dedent
from types import ModuleType

PACKAGES = (
    "",
    ".priors",
    ".cosmology",
    ".halos",
    ".lensing",
    ".likelihoods",
    ".inference",
    ".emulation",
    ".interop",
    ".plots",
)
PATH = Path(__file__).with_name("reference.md")

# A heading and its indented lines.
_SECTION = re.compile(r"^(Args|Attributes|Returns|Raises):\n((?:(?: +.*)?\n)*)", re.MULTILINE)


def format_call(name: str, function: Callable) -> str:
    """How to call it, without the annotations."""
    parameters = [
        p.replace(annotation=p.empty, default=p.default if _is_plain(p.default) else ...)
        for p in inspect.signature(function, annotation_format=Format.STRING).parameters.values()
        if p.name != "self"
    ]
    return f"{name}{inspect.Signature(parameters)}".replace("Ellipsis", "...")


def _is_plain(value: object) -> bool:
    return value is inspect.Parameter.empty or isinstance(value, int | float | str | None)


def get_field_docstrings(cls: type) -> dict[str, str]:
    """The strings that follow the fields of a class and of its bases in jaxemu."""
    docstrings = {}
    for base in reversed(cls.__mro__):
        if base.__module__.startswith("jaxemu"):
            for field, after in pairwise(ast.parse(inspect.getsource(base)).body[0].body):
                if isinstance(field, ast.AnnAssign) and isinstance(after, ast.Expr):
                    docstrings[field.target.id] = " ".join(after.value.value.split())
    return docstrings


def list_exports(module: ModuleType) -> list[str]:
    """`__all__`, or else the classes that the module defines."""
    if hasattr(module, "__all__"):
        return sorted(module.__all__)
    classes = inspect.getmembers(module, inspect.isclass)
    return [name for name, cls in classes if cls.__module__ == module.__name__]


def render_docstring(docstring: str) -> list[str]:
    """Convert a cleaned docstring to Markdown lines, with each section as a labelled list."""
    introduction, *sections = _SECTION.split(docstring + "\n")
    lines = introduction.strip().splitlines()
    for heading, body, remainder in batched(sections, 3, strict=True):
        # An item starts at the section's own indentation, and continues on deeper lines.
        items = [" ".join(item.split()) for item in re.split(r"\n(?=\S)", dedent(body).strip())]
        if heading == "Returns":
            lines += ["", f"**Returns:** {' '.join(items)}"]
        else:
            bullets = [re.sub(r"^([\w*., ]+):", r"`\1`:", item) for item in items]
            lines += ["", f"**{heading}:**", "", *(f"- {bullet}" for bullet in bullets)]
        if remainder.strip():
            lines += ["", *remainder.strip().splitlines()]
    return lines


def render_members(cls: type) -> list[str]:
    """List the documented fields, and the public methods and properties that `cls` defines."""
    lines = [f"- `{name}`: {text}" for name, text in get_field_docstrings(cls).items()]
    for name, descriptor in vars(cls).items():
        if name.startswith("_"):
            continue
        is_property = isinstance(descriptor, property | cached_property)
        member = descriptor if is_property else getattr(cls, name, None)
        if not (is_property or inspect.isroutine(member)):
            continue
        # An override without a docstring shows the one that it inherits.
        inherited = (vars(base)[name].__doc__ for base in cls.__mro__ if name in vars(base))
        docstring = inspect.cleandoc(member.__doc__ or next(filter(None, inherited), ""))
        summary, *details = render_docstring(docstring) or [""]
        lines.append(f"- `{name if is_property else format_call(name, member)}`: {summary}")
        lines += [f"  {line}".rstrip() for line in details]
    return lines


def render_export(name: str, value: object) -> list[str]:
    """Return the heading, the docstring and the members of one export."""
    if not callable(value):
        return []
    if inspect.isclass(value) and hasattr(value, "model_fields"):
        title = f"{name}({', '.join(value.model_fields)})"  # Pydantic versions differ in signature.
    elif inspect.isabstract(value) or name.endswith(("Error", "DarkEnergy")):
        title = name
    else:
        title = format_call(name, value)
    lines = [f"### `{title}`", "", *render_docstring(inspect.getdoc(value) or ""), ""]
    if inspect.isclass(value) and (members := render_members(value)):
        lines += ["**Members:**", "", *members, ""]
    return lines


def reference() -> str:
    """The whole page."""
    lines = [
        "# API reference",
        "",
        "`python docs/build_reference.py` writes this page from the docstrings.",
        "",
        " · ".join(f"[jaxemu{suffix}](#jaxemu{suffix[1:]})" for suffix in PACKAGES),
        "",
    ]
    for suffix in PACKAGES:
        package = importlib.import_module(f"jaxemu{suffix}")
        lines += [f"## jaxemu{suffix}", ""]
        for name in list_exports(package):
            if not (suffix and name == "Cosmology"):
                lines += render_export(name, getattr(package, name))
    return "\n".join(lines)


if __name__ == "__main__":
    PATH.write_text(reference())
