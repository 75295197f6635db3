"""Passing many Python numbers to compiled code as one array, which crosses over much faster."""

from dataclasses import dataclass, field
from typing import Any, Self

import jax
import jax.core
import jax.numpy as jnp
import numpy as np

from jaxemu._core.static import convert_integers, create_array_view

_NUMBER_TYPES = (float, int, np.integer, np.floating)


def convert_sequence(argument: Any) -> Any:
    """Convert a list, tuple or range to an array of floats, and leave other arguments alone."""
    if not isinstance(argument, (list, range)) and type(argument) is not tuple:
        return create_array_view(argument)
    traced = any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(argument))
    return (jnp if traced else np).asarray(argument, dtype=float)


@jax.tree_util.register_dataclass
@dataclass(slots=True)
class Packed:
    """A pytree whose plain numbers share one vector of floats."""

    numbers: Any
    others: list[Any]
    structure: Any = field(metadata={"static": True})
    is_number: tuple[bool, ...] = field(metadata={"static": True})

    @classmethod
    def of(cls, tree: Any) -> Self:
        """Pack `tree`. Integers become floats, so that all types share one compilation."""
        leaves, structure = jax.tree.flatten(tree)
        is_number = tuple([isinstance(leaf, _NUMBER_TYPES) for leaf in leaves])
        numbers: list[float] = []
        others: list[Any] = []
        for leaf, plain in zip(leaves, is_number, strict=True):
            if plain:
                numbers.append(leaf)
            else:
                others.append(convert_integers(leaf))
        return cls(np.array(numbers, float) if numbers else (), others, structure, is_number)

    def unpack(self) -> Any:
        """The tree."""
        numbers, others = iter(self.numbers), iter(self.others)
        leaves = [next(numbers if plain else others) for plain in self.is_number]
        return jax.tree.unflatten(self.structure, leaves)
