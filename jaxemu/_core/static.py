"""Base classes for objects whose arrays are compile-time constants."""

from collections.abc import Callable
from functools import cached_property, lru_cache, partial, wraps
from hashlib import sha1
from typing import TYPE_CHECKING, Any, get_args
from weakref import WeakValueDictionary

import jax
import jax.core
import numpy as np

from jaxemu._core.frozen import FrozenDict, freeze
from jaxemu._core.tracing import holds_tracers

_INTERNED_CONSTANTS: WeakValueDictionary[Any, jax.Array] = WeakValueDictionary()
_MIN_INTERNED_SIZE = 128  # Fewer numbers are written into the code.


def create_array_view(value: Any) -> Any:
    """A new view if `value` is a NumPy array, and else `value`.

    JAX 0.12 remembers each array object's conversion whatever the precision in force, so
    a table that has served float32 would come back rounded in float64. A view is a new object.
    """
    return value.view() if type(value) is np.ndarray else value


def convert_integers(value: Any) -> Any:
    """Convert an integer array to floats, and return anything else as it is.

    Without x64, JAX would silently truncate NumPy's int64 to int32. NumPy stores integers beyond
    int64 as objects.
    """
    kind = getattr(getattr(value, "dtype", None), "kind", None)
    return value.astype(float) if kind in ("i", "u", "O") else value


def intern_constant(value: Any) -> Any:
    """One array, in the precision in force, for all NumPy arrays with the content of `value`.

    JAX passes each large constant to compiled code as an argument, and tells them apart by
    identity. XLA merges two copies of a calculation only if they have the same arguments.
    """
    if type(value) is not np.ndarray or value.size < _MIN_INTERNED_SIZE:
        return create_array_view(value)
    array = np.array(value, jax.dtypes.canonicalize_dtype(value.dtype), order="C")
    key = (array.shape, array.dtype, sha1(array).digest())
    with jax.core.eval_context():
        return _INTERNED_CONSTANTS.setdefault(key, jax.device_put(array))


def _convert_integer_fields(instance: Any) -> None:
    """Store integers as floats in the fields that are declared `float`, so that none overflows."""
    state = vars(instance)
    for name, field in getattr(instance, "__dataclass_fields__", {}).items():
        declared = (field.type, *get_args(field.type))
        if float in declared and int not in declared and name in state:
            state[name] = _convert_scalars(state[name])


def _convert_scalars(value: Any) -> Any:
    if type(value) in (tuple, list):
        return type(value)(map(_convert_scalars, value))
    return float(value) if isinstance(value, int | np.integer) else convert_integers(value)


def _wrap_post_init(post_init: Callable[..., None]) -> Callable[..., None]:
    @wraps(post_init)
    def initialize_and_freeze(self: Tables, *init_variables: Any) -> None:
        _convert_integer_fields(self)
        post_init(self, *init_variables)
        Tables.__post_init__(self)

    return initialize_and_freeze


def _wrap_getter(getter: Callable[[Any], Any], frozen_type: type) -> Callable[[Any], Any]:
    @wraps(getter)
    def get_frozen(self: Tables) -> Any:
        value = getter(self)
        needs_copy = isinstance(value, frozen_type) and type(value) is not FrozenDict
        return freeze(value) if needs_copy else value

    return get_frozen


class _ConcreteCachedProperty(cached_property):
    """A cached property that stores no tracer, which could outlive the trace that created it."""

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        if instance is None:
            return self
        value = self.func(instance)
        return value if holds_tracers(value) else vars(instance).setdefault(self.attrname, value)


class Tables:
    """Base class of frozen dataclasses whose NumPy tables serve float32 and float64 alike.

    Instances are deeply immutable. After `__post_init__`, each field is a read-only copy (see
    `freeze`), as are the values of cached properties and the dicts that properties return.
    Pickling omits cached properties, which may hold closures.

    Fields may hold tracers. A cached property whose value is traced is evaluated at each access.
    """

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        for name, member in list(vars(cls).items()):
            if name == "__post_init__":
                setattr(cls, name, _wrap_post_init(member))
            elif isinstance(member, cached_property):
                getter = _wrap_getter(member.func, np.ndarray if name[0] == "_" else object)
                setattr(cls, name, descriptor := _ConcreteCachedProperty(getter))
                descriptor.__set_name__(cls, name)
            elif isinstance(member, property) and member.fget and name[0] != "_":
                setattr(cls, name, member.getter(_wrap_getter(member.fget, dict)))

    def __post_init__(self) -> None:
        _convert_integer_fields(self)
        state = vars(self)
        state.update({name: freeze(value) for name, value in state.items()})

    def __getstate__(self) -> dict[str, Any]:
        return {
            name: value
            for name, value in vars(self).items()
            if not isinstance(getattr(type(self), name, None), cached_property)
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(freeze(state))

    if not TYPE_CHECKING:  # A type checker would take any name for an attribute.

        def __getattribute__(self, name: str) -> Any:
            return create_array_view(object.__getattribute__(self, name))


class Static(Tables):
    """A pytree without leaves, compared by identity.

    Subclasses are frozen dataclasses. They pass through `jit` and `vmap` at no cost, and each
    instance is compiled for once.
    """

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        jax.tree_util.register_static(cls)


def jit_with_lru_cache(count: int, **options: Any) -> Callable[[Callable], Callable]:
    """`jax.jit` with a static first argument, keeping code only for the last `count` of those.

    JAX would keep it for ever. On a CPU each program takes hundreds of memory maps, so a loop over
    models or posteriors would reach the kernel's limit and crash. `options` skip that argument.
    A first argument that holds tracers is never cached. Of a `Dynamic`, the skeleton is static.
    """

    def decorate(function: Callable) -> Callable:
        def compile_for(static: Any, is_partitioned: bool) -> Callable:
            if not is_partitioned:
                return jax.jit(partial(function, static), **options)

            def run(arrays: Any, *args: Any, **named: Any) -> Any:
                return function(static.combine(arrays), *args, **named)

            run.__name__ = getattr(function, "__name__", run.__name__)
            return jax.jit(run, **options)

        @lru_cache(count)
        def get_compiled(static: Any, is_partitioned: bool) -> Callable:
            if holds_tracers(static):  # Only a cache miss pays for this search.
                raise _TracedOwnerError
            return compile_for(static, is_partitioned)

        @wraps(function)
        def call(owner: Any, *args: Any, **named: Any) -> Any:
            if is_partitioned := hasattr(type(owner), "_partition"):
                partitioned = owner._partition()
                owner, args = partitioned.skeleton, (partitioned.arrays, *args)
            try:
                compiled = get_compiled(owner, is_partitioned)
            except _TracedOwnerError:
                compiled = compile_for(owner, is_partitioned)
            return compiled(*args, **named)

        return call

    return decorate


class _TracedOwnerError(Exception):
    """Leaves `lru_cache` without an entry."""
