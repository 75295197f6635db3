"""Named parameters, and the components that declare them."""

from collections.abc import Iterable
from typing import NamedTuple

import equinox as eqx

from jaxemu._core.frozen import freeze


class Parameter(NamedTuple):
    """A scalar that a component reads from the dict of parameters."""

    name: str
    bounds: tuple[float, float]
    """The valid range. A prior must lie within it."""
    default: float | None = None
    """The value if it is left out, or None if it is required."""
    label: str = ""
    """LaTeX without dollar signs. By default plots show the name."""


class Component(eqx.Module):
    """A replaceable piece of physics. It is an immutable pytree, whose fields may be traced.

    It holds read-only copies of the NumPy arrays, lists and dicts in its fields.
    """

    def __check_init__(self) -> None:
        # Equinox calls this for every subclass, after `__init__` and the fields' converters.
        state = vars(self)
        state.update({name: freeze(value) for name, value in state.items()})

    def get_parameters(self) -> tuple[Parameter, ...]:
        """Return the parameters that the component reads, other than the cosmological ones."""
        return ()


def merge_parameters(parameters: Iterable[Parameter]) -> dict[str, Parameter]:
    """Index `parameters` by name. Components share a parameter by declaring it identically.

    Raises:
        ValueError: A name is declared twice with different bounds or defaults, or a default lies
            outside its bounds.
    """
    merged: dict[str, Parameter] = {}
    for parameter in parameters:
        name, (low, high), default, _ = parameter
        if not low <= (low if default is None else default) <= high:
            raise ValueError(f"{parameter} needs increasing bounds that contain its default.")
        first = merged.setdefault(name, parameter)
        if (tuple(first.bounds), first.default) != ((low, high), default):
            raise ValueError(f"{name} is declared twice, as {first} and as {parameter}.")
    return merged
