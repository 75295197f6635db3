"""Detecting objects that were built from traced values."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import is_dataclass
from functools import partial
from types import CellType, FunctionType, MethodType, ModuleType

import jax
import jax.core
import numpy as np
from jax.tree_util import PyTreeDef


def holds_tracers(*values: object) -> bool:
    """Whether a tracer is reachable from `values`.

    The search covers containers, pytrees and their static parts, the fields of dataclasses and
    callable objects, and the closures of functions. It visits every such object, so call it while
    building or tracing, and not in each evaluation.
    """
    pending, visited = list(values), {}
    while pending:
        value = pending.pop()
        if isinstance(value, jax.core.Tracer):
            return True
        if id(value) not in visited:
            visited[id(value)] = value  # The reference prevents reuse of the id.
            pending.extend(_get_referents(value))
    return False


def hoist_tracers[T, R](
    function: Callable[[T], R], argument: T
) -> tuple[Callable[[list[jax.Array]], R], list[jax.Array]]:
    """Rewrite `function(argument)` as a function of arrays that closes over no tracer.

    Returns:
        That function and its arrays: the leaves of `argument`, and the tracers that `function`
        reads from elsewhere.
    """
    leaves, structure = jax.tree.flatten(argument)
    closed, shapes = jax.make_jaxpr(
        lambda inputs: function(structure.unflatten(inputs)), return_shape=True
    )(leaves)
    # Without attached values, the constants are the leading inputs.
    jaxpr, result_structure = closed.replace(consts=()), jax.tree.structure(shapes)
    constants = [None if isinstance(x, jax.core.Tracer) else x for x in closed.consts]

    def evaluate(arrays: list[jax.Array]) -> R:
        remaining = iter(arrays)
        merged = [next(remaining) if x is None else x for x in constants]
        return result_structure.unflatten(jax.core.eval_jaxpr(jaxpr, (), *merged, *remaining))

    return evaluate, [x for x in closed.consts if isinstance(x, jax.core.Tracer)] + leaves


def _get_referents(value: object) -> Iterable[object]:
    match value:
        case None | str() | int() | float() | np.ndarray() | jax.Array() | type() | ModuleType():
            return ()
        case dict():
            return value.values()
        case list() | tuple():
            return value
        case FunctionType():
            return value.__closure__, value.__defaults__, value.__kwdefaults__
        case CellType():
            with suppress(ValueError):  # The variable is not bound yet.
                return (value.cell_contents,)
            return ()
        case MethodType():
            return value.__self__, value.__func__
        case partial():
            return value.func, value.args, value.keywords
        case PyTreeDef():
            return value.node_data(), value.children()
    fields = getattr(value, "__dict__", None)
    if fields is not None and (is_dataclass(value) or callable(value)):
        return fields.values()
    return () if jax.tree_util.all_leaves([value]) else (fields, *jax.tree.flatten(value))
