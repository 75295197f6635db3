"""Optional dependencies."""

import importlib
from typing import Any


class MissingExtraError(ImportError):
    """An optional dependency is not installed."""


def optional_import(module: str, extra: str) -> Any:
    """`module`, or an error with the command that installs it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f'This needs {error.name}. Install it with: pip install "jaxemu[{extra}]"'
        ) from None
