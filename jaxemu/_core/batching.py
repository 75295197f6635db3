"""Keeping `vmap` within bounded memory."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.custom_batching import custom_vmap
from jax.custom_derivatives import SymbolicZero
from jax.extend.core import Jaxpr, subjaxprs

from jaxemu._core.numerics import as_float
from jaxemu._core.sharding import broadcast_with_sharding, map_over_shards, use_auto_axes
from jaxemu._core.tracing import hoist_tracers, holds_tracers

# Numbers in a chunk's largest array. More would fall out of a CPU's cache; fewer would idle a GPU.
_CPU_NUMBERS, _ACCELERATOR_NUMBERS = 2**18, 2**26
_PROBE_ROWS = 7919  # A length that marks the arrays which grow with the batch.


def in_chunks(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """`function` of one pytree, for which `vmap` works through as many rows as suit the device.

    Memory then does not grow with the batch. Derivatives are those of the plain function.
    `function` and the static parts of its argument may hold tracers.
    """

    def call(argument: Any) -> Any:
        if not holds_tracers(function, jax.tree.structure(argument)):
            return _add_chunking_rule(function)(argument)
        evaluate, arrays = hoist_tracers(function, argument)
        return _add_chunking_rule(evaluate)(arrays)

    return call


def _add_chunking_rule(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """`in_chunks` for a `function` that closes over no tracer, as custom rules require."""
    partitioned = use_auto_axes(function)
    chunked = custom_vmap(partitioned)

    @chunked.def_vmap
    def map_rows(_: int, batched: list[Any], argument: Any) -> tuple[Any, Any]:
        leaves, structure = jax.tree.flatten(argument)
        is_batched = jax.tree.leaves(batched)

        def map_shard(batch: list[Any], unbatched: list[Any]) -> Any:
            def evaluate_row(row: list[Any]) -> Any:
                return function(structure.unflatten(_merge(is_batched, row, unbatched)))

            return _map_in_chunks(jax.vmap(evaluate_row), batch)

        result = map_over_shards(map_shard, *_partition(is_batched, leaves))
        return result, jax.tree.map(lambda _: True, result)

    def differentiate(primals: tuple[Any], tangents: tuple[Any]) -> tuple[Any, Any]:
        tangent_leaves = jax.tree.leaves(tangents, is_leaf=lambda x: isinstance(x, SymbolicZero))
        moving = [not isinstance(leaf, SymbolicZero) for leaf in tangent_leaves]
        leaves, structure = jax.tree.flatten(primals[0])
        variables, constants = _partition(moving, leaves)
        return jax.jvp(
            lambda row: partitioned(structure.unflatten(_merge(moving, row, constants))),
            (variables,),
            (_partition(moving, tangent_leaves)[0],),
        )

    wrapped = jax.custom_jvp(lambda argument: chunked(argument))
    wrapped.defjvp(differentiate, symbolic_zeros=True)
    return wrapped


def in_batches(function: Callable[..., Any], *arrays: np.ndarray, batch_size: int = 100) -> Any:
    """A compiled `function` of `batch_size` rows, applied to any number. NumPy comes back."""
    count = len(arrays[0])
    padded = (np.resize(x, (-(-count // batch_size), batch_size, *x.shape[1:])) for x in arrays)
    results = [function(*batch) for batch in zip(*padded, strict=True)]
    return jax.tree.map(lambda *parts: np.concatenate(parts)[:count], *results)


def map_over_arrays(function: Callable[[dict[str, Any]], Any], params: Mapping[str, Any]) -> Any:
    """`function` of a dict of scalars, mapped over the broadcast shape of `params`."""
    arrays = {name: as_float(x) for name, x in params.items()}
    shape = jnp.broadcast_shapes(*(x.shape for x in arrays.values()))
    if not shape:
        return function(arrays)
    names = [name for name, x in arrays.items() if x.ndim]
    columns = broadcast_with_sharding([arrays[name] for name in names], shape)
    batch = {name: x.ravel() for name, x in zip(names, columns, strict=True)}
    result = jax.vmap(lambda row: function(arrays | row))(batch)
    return jax.tree.map(lambda x: x.reshape(shape + x.shape[1:]), result)


def _map_in_chunks(mapped: Callable[[list[Any]], Any], leaves: list[Any]) -> Any:
    """Apply the vectorised function `mapped` to consecutive chunks of the rows of `leaves`."""
    rows = len(leaves[0])
    probe = [jax.ShapeDtypeStruct((_PROBE_ROWS, *x.shape[1:]), jnp.result_type(x)) for x in leaves]
    traced, shapes = jax.make_jaxpr(mapped, return_shape=True)(probe)
    budget = _CPU_NUMBERS if jax.default_backend() == "cpu" else _ACCELERATOR_NUMBERS
    count = -(-rows // max(budget // _largest_row(traced.jaxpr), 1))
    width = -(-rows // max(count, 1))

    def fill(index: Array, result: Any) -> Any:
        # The last chunk overlaps the one before, so nothing is padded and no copy is trimmed.
        start = jnp.minimum(index * width, rows - width)
        # Arithmetic that XLA fused with the slicing would not be vectorised.
        chunk = [jax.lax.dynamic_slice_in_dim(x, start, width) for x in leaves]
        part = jax.lax.optimization_barrier(mapped(jax.lax.optimization_barrier(chunk)))
        return jax.tree.map(
            partial(jax.lax.dynamic_update_slice_in_dim, start_index=start, axis=0),
            result,
            part,
        )

    if count <= 1:
        return mapped(leaves)
    empty = jax.tree.map(lambda x: jnp.zeros((rows, *x.shape[1:]), x.dtype), shapes)
    return jax.lax.fori_loop(0, count, fill, empty)


def _largest_row(jaxpr: Jaxpr) -> int:
    """The most numbers for each row in any array of a computation on `_PROBE_ROWS` rows."""
    shapes = [getattr(x.aval, "shape", ()) for step in jaxpr.eqns for x in step.outvars]
    own = [math.prod(shape) // _PROBE_ROWS for shape in shapes if _PROBE_ROWS in shape]
    return max([1, *own, *map(_largest_row, subjaxprs(jaxpr))])


def _partition(selected: list[bool], leaves: list[Any]) -> tuple[list[Any], list[Any]]:
    """The selected leaves, and the others."""
    pairs = list(zip(selected, leaves, strict=True))
    return [x for flag, x in pairs if flag], [x for flag, x in pairs if not flag]


def _merge(selected: list[bool], first: list[Any], second: list[Any]) -> list[Any]:
    """The inverse of `_partition`."""
    sources = {True: iter(first), False: iter(second)}
    return [next(sources[flag]) for flag in selected]
