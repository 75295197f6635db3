"""Support for inputs that are sharded over explicit mesh axes, as `jax.make_mesh` creates.

An explicit sharding is part of an array's type, and operations such as `concatenate` refuse
operands that differ in it. These wrappers hide it from the physics code.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.sharding import NamedSharding, PartitionSpec


def use_auto_axes(function: Callable[..., Any], row_axes: Any = None) -> Callable[..., Any]:
    """Wrap `function` so that XLA, not the array types, decides the shardings inside it.

    Args:
        function: Takes and returns pytrees of arrays.
        row_axes: The mesh axes over which the first axis of each result is sharded. By default
            results are replicated, except along an axis that an enclosing `vmap` maps over.
    """

    def call(*args: Any) -> Any:
        meshes = (jax.typeof(leaf).sharding.mesh for leaf in jax.tree.leaves(args))
        mesh = next((mesh for mesh in meshes if mesh.explicit_axes), None)
        if mesh is None:
            return function(*args)
        spec = PartitionSpec(row_axes) if row_axes else PartitionSpec()
        with jax.sharding.use_abstract_mesh(mesh):
            # Constants saved for the backward pass would come back with explicit axes.
            rematerialised = jax.checkpoint(lambda *inputs: function(*inputs), prevent_cse=False)
            return jax.sharding.auto_axes(rematerialised, out_sharding=spec)(*args)

    return call


def map_over_shards(function: Callable[[list[Any], Any], Any], batch: list[Any], rest: Any) -> Any:
    """Evaluate `function(batch, rest)`, with each device on its own rows of `batch`.

    Args:
        function: Returns arrays whose first axis is that of the arrays in `batch`.
        batch: Arrays that share their first axis, which may be sharded.
        rest: A pytree that every device receives whole.
    """
    shardings = [jax.typeof(x).sharding for x in batch]
    sharding = next((sharding for sharding in shardings if sharding.spec[0]), None)
    if sharding is None:
        return use_auto_axes(function)(batch, rest)
    row_axes, row_count = sharding.spec[0], len(batch[0])
    (shard_size,) = sharding.update(spec=PartitionSpec(row_axes)).shard_shape((row_count,))

    def map_shards(batch: list[Any], rest: Any) -> Any:
        shards = [x.reshape(row_count // shard_size, shard_size, *x.shape[1:]) for x in batch]
        result = jax.vmap(function, (0, None))(shards, rest)
        return jax.tree.map(lambda x: x.reshape(row_count, *x.shape[2:]), result)

    return use_auto_axes(map_shards, row_axes)(batch, rest)


def broadcast_with_sharding(arrays: list[Array], shape: tuple[int, ...]) -> list[Array]:
    """Broadcast `arrays` to `shape`, all with the sharding of the first one that is sharded."""
    arrays = [jnp.broadcast_to(x, shape) for x in arrays]
    shardings: list[NamedSharding] = [jax.typeof(x).sharding for x in arrays]
    common = next((sharding for sharding in shardings if any(sharding.spec)), None)
    return arrays if common is None else jax.sharding.reshard(arrays, common)
