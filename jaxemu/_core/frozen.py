"""Read-only copies of arrays and containers."""

from collections.abc import Callable
from copy import deepcopy
from functools import lru_cache, wraps
from typing import Any, NoReturn, cast
from weakref import WeakValueDictionary

import jax
import numpy as np

# A caller's array can be read-only and still change through another view, so the flag is not
# sufficient to skip a copy. These are the buffers that `freeze` allocated, by id.
_FROZEN_BUFFERS: WeakValueDictionary[int, np.ndarray] = WeakValueDictionary()


def _refuse_mutation(container: Any, *args: Any, **options: Any) -> NoReturn:
    kind = type(container).__base__.__name__
    raise TypeError(
        f"This {kind} is read-only, because compiled code would ignore a change to it."
        " Edit its .copy(), and build a new object from that."
    )


class FrozenDict(dict):
    """A dict that cannot be modified. Copies, `|` and `|=` are plain dicts."""

    __setitem__ = __delitem__ = _refuse_mutation
    clear = pop = popitem = setdefault = update = _refuse_mutation

    def __ior__(self, other: Any) -> Any:
        return self | other

    def __reduce__(self) -> tuple[Any, ...]:
        return freeze, (dict(self),)

    def __copy__(self) -> dict:
        return self.copy()

    def __deepcopy__(self, memo: dict) -> dict:
        return deepcopy(self.copy(), memo)


class FrozenList(list):
    """A list that cannot be modified. A tuple would index arrays and compare differently."""

    __setitem__ = __delitem__ = __imul__ = _refuse_mutation
    append = clear = extend = insert = pop = remove = reverse = sort = _refuse_mutation

    def __iadd__(self, other: Any) -> Any:
        return [*self, *other]

    def __reduce__(self) -> tuple[Any, ...]:
        return freeze, (list(self),)

    def __copy__(self) -> list:
        return self.copy()

    def __deepcopy__(self, memo: dict) -> list:
        return deepcopy(self.copy(), memo)


def freeze[T](value: T) -> T:
    """Return a read-only equivalent of `value` that shares no mutable memory with it.

    NumPy arrays, dicts, lists, sets and tuples are processed recursively. Other objects, and
    values that are already frozen, are returned as they are.
    """
    return cast("T", _freeze(value))


def cache_frozen[F: Callable[..., Any]](max_size: int | None = None) -> Callable[[F], F]:
    """`functools.lru_cache` for a function that returns arrays, which all callers then share."""

    def decorate(function: F) -> F:
        frozen = wraps(function)(lambda *args, **options: freeze(function(*args, **options)))
        return cast("F", lru_cache(max_size)(frozen))

    return decorate


def _freeze(value: Any) -> Any:
    match value:
        case FrozenDict() | FrozenList():
            return value
        case np.ndarray():
            return _freeze_array(value)
        case dict():
            return FrozenDict({key: _freeze(item) for key, item in value.items()})
        case list():
            return FrozenList(map(_freeze, value))
        case set():
            return frozenset(value)
        case tuple() if type(value) is tuple or hasattr(value, "_make"):
            return getattr(value, "_make", tuple)(map(_freeze, value))
    return value


def _freeze_array(array: np.ndarray) -> np.ndarray:
    buffer = array if array.base is None else array.base
    if _FROZEN_BUFFERS.get(id(buffer)) is buffer:
        return array
    copy = array.copy(order="K")
    copy.flags.writeable = False
    _FROZEN_BUFFERS[id(copy)] = copy
    return copy.view()  # Unlike its base, a view cannot be made writeable again.


def _flatten_dict(mapping: FrozenDict) -> tuple[list[Any], tuple[Any, ...]]:
    keys = tuple(sorted(mapping))
    return [(jax.tree_util.DictKey(key), mapping[key]) for key in keys], keys


jax.tree_util.register_pytree_with_keys(
    FrozenDict, _flatten_dict, lambda keys, values: FrozenDict(zip(keys, values, strict=True))
)
jax.tree_util.register_pytree_node(
    FrozenList, lambda items: (list(items), None), lambda _, items: FrozenList(items)
)
