"""Objects whose data are arguments of compiled code, so that new values need no compilation."""

import math
from collections import OrderedDict
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, fields
from functools import cached_property
from hashlib import sha1
from typing import Any, ClassVar, Self
from weakref import WeakValueDictionary

import jax
import jax.core
import numpy as np

from jaxemu._core.frozen import freeze
from jaxemu._core.static import Tables
from jaxemu._core.tracing import holds_tracers

_SKELETONS: WeakValueDictionary[Hashable, Skeleton] = WeakValueDictionary()


@dataclass(frozen=True, eq=False)
class Skeleton:
    """The static part of a `Dynamic`. Objects that share one share their compiled code."""

    template: Any
    """An instance without its leaves, or the object itself if `is_static`."""
    is_static: bool

    def combine(self, arrays: Any) -> Any:
        """The object as compiled code sees it, with the `arrays` of a `Partitioned`."""
        if self.is_static:
            return self.template
        fields = self.template._restore_fields(arrays)
        return self.instantiate({"_arrays": arrays, "_is_combined": True, **fields})

    def instantiate(self, state: Mapping[str, Any]) -> Any:
        """A copy of the template, including its cached properties, updated with `state`."""
        return create_instance(
            type(self.template), {**vars(self.template), "_skeleton": self, **state}
        )


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Partitioned:
    """A `Dynamic` as an argument of compiled code."""

    skeleton: Skeleton = field(metadata={"static": True})
    arrays: Any

    def combine(self) -> Any:
        """The object as compiled code sees it."""
        return self.skeleton.combine(self.arrays)


class Dynamic(Tables):
    """A pytree whose leaves are the fields in `_LEAF_FIELDS`.

    Its own compiled methods do not take those leaves, but `_compute_arrays()`, so that algebra on
    concrete leaves is done once and in float64. An instance without a `_get_structure_key`, or with
    tracers in its other fields, has no leaves and is compiled for by identity.
    """

    _LEAF_FIELDS: ClassVar[tuple[str, ...]] = ()
    _is_combined = False  # Whether `Skeleton.combine` built it, so that it may lack its leaves.

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        jax.tree_util.register_pytree_node(cls, _flatten, _unflatten)

    def _get_structure_key(self) -> Hashable | None:
        """Equal for instances that differ only in their leaves. It may hold the ids of fields."""
        return None

    def _get_template_state(self) -> dict[str, Any]:
        """The attributes that all instances with this structure share."""
        return self.__getstate__() | dict.fromkeys(self._LEAF_FIELDS)

    def _compute_arrays(self) -> Any:
        """The pytree that compiled methods need of the leaves."""
        return {name: getattr(self, name) for name in self._LEAF_FIELDS}

    def _restore_fields(self, arrays: Any) -> dict[str, Any]:
        """The fields that compiled methods read, from the result of `_compute_arrays`."""
        return arrays

    def _partition(self) -> Partitioned:
        """Split into a skeleton and arrays in the precision in force."""
        cache, is_x64 = self._partitions, jax.enable_x64.value
        if is_x64 in cache:
            return cache[is_x64]
        skeleton = self._skeleton
        arrays = None if skeleton.is_static else convert_leaves(self._arrays)
        partitioned = Partitioned(skeleton, arrays)
        return partitioned if holds_tracers(partitioned) else cache.setdefault(is_x64, partitioned)

    def _replace_leaves(self, **leaves: Any) -> Self:
        """A copy that shares the skeleton, which must not be static."""
        state = {name: getattr(self, name) for name in self._LEAF_FIELDS}
        other = self._skeleton.instantiate(freeze(state | leaves))
        vars(other)["_arrays"] = other._compute_arrays()  # Traced ones too: it is their trace's.
        return other

    @cached_property
    def _skeleton(self) -> Skeleton:
        state = self._get_template_state()
        if holds_tracers(state) or (key := self._get_structure_key()) is None:
            return Skeleton(self, is_static=True)
        skeleton = Skeleton(create_instance(type(self), state), is_static=False)
        return _SKELETONS.setdefault((type(self), key), skeleton)

    @cached_property
    def _arrays(self) -> Any:
        return self._compute_arrays()

    @cached_property
    def _partitions(self) -> dict[bool, Partitioned]:
        return {}


def register_fields_as_leaves[T: type](cls: T) -> T:
    """Make a frozen dataclass a pytree that, as JAX requires, is rebuilt without validation.

    An infinite float stands for an absent bound, so it is static.
    """
    names = [entry.name for entry in fields(cls)]  # ty: ignore[invalid-argument-type]

    def flatten(instance: Any) -> tuple[list[Any], tuple[tuple[str, float], ...]]:
        state = vars(instance)
        static = {n: state[n] for n in names if type(state[n]) is float and math.isinf(state[n])}
        return _get_children(instance, [n for n in names if n not in static]), (*static.items(),)

    def unflatten(static: tuple[tuple[str, float], ...], children: Any) -> Any:
        state = dict(static)
        leaves = zip([name for name in names if name not in state], children, strict=True)
        return create_instance(cls, state | freeze(dict(leaves)))

    jax.tree_util.register_pytree_node(cls, flatten, unflatten)
    return cls


def create_instance[T](cls: type[T], state: Mapping[str, Any]) -> T:
    """An instance of `cls` with the attributes `state`, for which no constructor runs."""
    instance = object.__new__(cls)
    vars(instance).update(state)
    return instance


def convert_leaves[T](tree: T) -> T:
    """Convert the host values in `tree` to concrete JAX arrays in the precision in force."""

    def convert(leaf: Any) -> jax.Array:
        if isinstance(leaf, jax.Array):
            return leaf
        with jax.core.eval_context():
            return jax.device_put(np.array(leaf, jax.dtypes.canonicalize_dtype(float)))

    return jax.tree.map(convert, tree)


def hash_array(array: np.ndarray) -> Hashable:
    """A key that is equal for arrays with equal content."""
    return array.shape, array.dtype, sha1(np.ascontiguousarray(array)).digest()


def _get_children(instance: Any, names: list[str] | tuple[str, ...]) -> list[Any]:
    """JAX would sort the keys of a plain dict, whose order is that of the parameters."""
    values = (getattr(instance, name) for name in names)
    return [OrderedDict(value) if isinstance(value, dict) else value for value in values]


def _flatten(instance: Dynamic) -> tuple[Any, tuple[Skeleton, bool]]:
    skeleton = instance._skeleton
    if instance._is_combined:
        return (instance._arrays,), (skeleton, True)
    names = () if skeleton.is_static else instance._LEAF_FIELDS
    return _get_children(instance, names), (skeleton, False)


def _unflatten(static: tuple[Skeleton, bool], children: Any) -> Dynamic:
    skeleton, is_combined = static
    if is_combined:
        return skeleton.combine(*children)
    if skeleton.is_static:
        return skeleton.template
    names = skeleton.template._LEAF_FIELDS
    return skeleton.instantiate(freeze(dict(zip(names, children, strict=True))))
