"""Valid ranges: an error for concrete values, NaN or -inf under tracing."""

import functools
import inspect
import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple, cast

import jax
import jax.core
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxemu._core.batching import in_chunks
from jaxemu._core.dynamic import Dynamic, Partitioned
from jaxemu._core.numerics import as_float
from jaxemu._core.packing import Packed, convert_sequence
from jaxemu._core.static import convert_integers, jit_with_lru_cache

Ranges = Mapping[str, tuple[float, float]]

_ROUNDING = 1e-6  # A value on a bound stays inside after float32 arithmetic.
_COMPILATION_CACHE_SIZE = 16  # Objects for which a method's compiled code is kept.
_LARGEST = float(np.finfo(np.float32).max)

ARGUMENT_CONVERTERS: dict[Any, Callable[[Any], Any]] = {}
"""For a type annotation, what `jit_with_range_checks` applies to such arguments."""


class OutOfRangeError(ValueError):
    """A parameter or coordinate lies outside the range in which a model is valid."""


class Limit(NamedTuple):
    """The requirement that every element of `value` is finite and in [`low`, `high`]."""

    name: str
    value: Any
    low: float = -math.inf
    high: float = math.inf
    context: str = ""
    """Ends the error message: whose range it is, and what to do."""

    @property
    def bounds(self) -> tuple[float, float]:
        """`low` and `high`, widened for rounding but finite."""
        low = max(self.low - _ROUNDING * abs(self.low), -_LARGEST)
        return low, min(self.high + _ROUNDING * abs(self.high), _LARGEST)


def limits_of(ranges: Ranges, values: Mapping[str, Any], context: str = "") -> list[Limit]:
    """One limit for each of `ranges` that `values` names."""
    return [Limit(n, values[n], *bounds, context) for n, bounds in ranges.items() if n in values]


def are_constraints_satisfied(limits: Iterable[Limit]) -> Array:
    """Whether every limit holds, as a traceable scalar."""
    # One vector comparison: XLA would fuse a chain of scalar ones into the loop over the outputs.
    pairs = [(jnp.ravel(as_float(limit.value)), limit.bounds) for limit in limits]
    if not pairs:
        return jnp.array(True)
    low, high = np.repeat([bounds for _, bounds in pairs], [len(x) for x, _ in pairs], axis=0).T
    values = jnp.concatenate([x for x, _ in pairs])
    return jnp.all((values >= low) & (values <= high))


def nan_unless(valid: Array) -> Array:
    """A factor that turns an invalid result, and its derivatives, into NaN."""
    return jnp.where(valid, 1.0, jnp.nan)


def mask_invalid(
    function: Callable[..., Any], args: tuple[Any, ...], valid: Array, *, density: bool = False
) -> Any:
    """`function(*args)`, but NaN unless `valid`. A log-`density` is -inf with a zero gradient."""
    if density:
        args = jax.tree.map(lambda x: jnp.where(valid, x, jax.lax.stop_gradient(x)), args)
        return jnp.where(valid, function(*args), -jnp.inf)
    nan_mask = nan_unless(valid)
    return jax.tree.map(lambda leaf: leaf * nan_mask, function(*args))


def enforce(limits: Iterable[Limit]) -> None:
    """Raise for the first broken limit whose value is not being traced."""
    for limit in limits:
        if isinstance(limit.value, jax.core.Tracer):
            _refuse_truncated_integers(limit)
            continue
        values, (low, high) = (
            np.asarray(x, jnp.result_type(float)) for x in (limit.value, limit.bounds)
        )
        inside = (values >= low) & (values <= high)
        if not inside.all():
            value = np.asarray(limit.value)[~inside].flat[0]
            raise OutOfRangeError(
                f"{limit.name} = {value:.7g} is outside the range [{limit.low:g}, {limit.high:g}]"
                f" {limit.context}".rstrip()
            )


def jit_with_range_checks[F: Callable[..., Any]](
    limits: Callable[..., Iterable[Limit]], *, density: bool = False
) -> Callable[[F], F]:
    """Jit a prediction and hold it to `limits`, a function of the same positional arguments.

    Keyword-only arguments are static, and go to `limits` too if it names them.

    A traced value out of range turns the whole result and its
    derivatives into NaN, or a log-`density` into -inf with a zero gradient. The compiled code does
    the checking, so a valid call costs no Python. `vmap` runs in bounded memory.
    """

    def decorate(predict: F) -> F:
        signature = inspect.signature(predict)
        static = [n for n, p in signature.parameters.items() if p.kind is p.KEYWORD_ONLY]

        def convert_arguments(args: tuple[Any, ...]) -> tuple[Any, ...]:
            annotations = (parameter.annotation for parameter in signature.parameters.values())
            return tuple(
                ARGUMENT_CONVERTERS[annotation](x) if annotation in ARGUMENT_CONVERTERS else x
                for x, annotation in zip(args, annotations, strict=False)
            )

        def limits_with(options: dict[str, Any]) -> Callable[..., Iterable[Limit]]:
            accepted = inspect.signature(limits).parameters
            return functools.partial(limits, **{n: v for n, v in options.items() if n in accepted})

        def checked(options: dict[str, Any], args: tuple[Any, ...]) -> tuple[Any, Array]:
            valid = are_constraints_satisfied(limits_with(options)(*_combine_partitions(args)))

            def evaluate(*args: Any) -> Any:
                return predict(*_combine_partitions(args), **options)

            return mask_invalid(evaluate, args, valid, density=density), valid

        def run(*packed: Any, **options: Any) -> tuple[Any, Array]:
            owners = [x._partition() if isinstance(x, Dynamic) else x for x in packed[:-1]]
            args = convert_arguments((*owners, *packed[-1].unpack()))
            return in_chunks(functools.partial(checked, options))(args)

        run.__name__ = predict.__name__  # ty: ignore[missing-attribute]
        owners = int(next(iter(signature.parameters)) == "self")
        jit = jit_with_lru_cache(_COMPILATION_CACHE_SIZE, static_argnames=static)
        compiled = jit(run) if owners else jax.jit(run, static_argnames=static)
        positional = len(signature.parameters) - len(static)

        @functools.wraps(predict)
        def call(*args: Any, **options: Any) -> Any:
            if len(args) != positional:
                bound = signature.bind(*args, **options)
                bound.apply_defaults()
                args, options = bound.args, bound.kwargs
            args = tuple(map(convert_sequence, args))
            result, valid = compiled(*args[:owners], Packed.of(args[owners:]), **options)
            if isinstance(valid, jax.core.Tracer) or not np.asarray(valid):
                enforce_concrete(limits_with(options), *convert_arguments(args))
            return result

        return cast("F", call)

    return decorate


def enforce_concrete(limits: Callable[..., Iterable[Limit]], *args: Any) -> None:
    """`enforce(limits(*args))`, keeping concrete values concrete inside a caller's `jit`."""
    with jax.ensure_compile_time_eval():
        enforce(limits(*jax.tree.map(_convert_concrete_integers, args, is_leaf=_is_dynamic)))


def _combine_partitions(args: tuple[Any, ...]) -> list[Any]:
    return [x.combine() if isinstance(x, Partitioned) else x for x in args]


def _is_dynamic(node: Any) -> bool:
    return isinstance(node, Dynamic)


def _convert_concrete_integers(leaf: Any) -> Any:
    return leaf if isinstance(leaf, jax.core.Tracer) else convert_integers(leaf)


def _refuse_truncated_integers(limit: Limit) -> None:
    """Refuse a traced int32 whose range exceeds that type: JAX may have truncated an int64."""
    dtype = limit.value.dtype
    if dtype in (np.int32, np.uint32) and np.iinfo(dtype).max < limit.high < math.inf:
        raise TypeError(
            f"{limit.name} is traced as {dtype}, which cannot hold values up to {limit.high:g}."
            " Convert it to float before jax.jit or jax.vmap receives it."
        )
