"""A posterior with several modes, as a sum of one component for each.

Component k has the density p(x) r_k(x), where the responsibilities r_k are smooth and add up to 1.
A chain's state is a component and a point y in that component's transport map. A kernel moves y;
`jump_between_modes` changes both, so each mode is visited in proportion to its mass whether or not
the modes overlap. Pompe, Holmes and Latuszynski (2020) augment a target in this way.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import blackjax
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxemu._core.batching import in_batches
from jaxemu._core.numerics import as_float, einsum
from jaxemu.inference.mcmc.transport_map import TransportMap
from jaxemu.inference.target import LaplaceApproximation

# Student's t makes the boundary between two components gentle enough for a gradient-based kernel.
_DEGREES_OF_FREEDOM = 7


class Partition(NamedTuple):
    """Responsibilities in proportion to one Student's t for each mode, on the leading axis."""

    centres: np.ndarray
    whitening: np.ndarray
    centre_log_densities: np.ndarray
    """The log-density at each centre, up to a common constant."""

    @classmethod
    def from_approximations(
        cls, approximations: Sequence[LaplaceApproximation], log_densities: np.ndarray
    ) -> Self:
        """From each mode's Gaussian approximation and its log-density at the centre."""
        centres, axes = map(np.array, zip(*approximations, strict=True))
        return cls(centres, np.linalg.inv(axes), log_densities - np.max(log_densities))

    def compute_log_responsibility(self, position: Array, mode: Any) -> Array:
        """ln r_k at one `position`, for k = `mode`."""
        if len(self.centres) == 1:
            return as_float(0)
        distances = jnp.sum(einsum("kij,kj->ki", self.whitening, position - self.centres) ** 2, 1)
        exponent = (_DEGREES_OF_FREEDOM + len(position)) / 2
        log_kernels = self.centre_log_densities - exponent * jnp.log1p(
            distances / _DEGREES_OF_FREEDOM
        )
        return jax.nn.log_softmax(log_kernels)[mode]

    def evaluate(self, positions: np.ndarray, modes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """`compute_log_responsibility` and its gradient, for rows of `positions` and `modes`."""
        if len(self.centres) == 1:
            return np.zeros(len(positions)), np.zeros_like(positions)
        return in_batches(lambda *rows: _evaluate_partition(self, *rows), positions, modes)


_evaluate_partition = jax.jit(
    jax.vmap(jax.value_and_grad(Partition.compute_log_responsibility, argnums=1), (None, 0, 0))
)


class Mixture(NamedTuple):
    """The components, and a transport map for each."""

    partition: Partition
    transport_maps: TransportMap
    """Stacked on a leading axis."""
    log_volumes: np.ndarray
    """The `log_volume` of each map, up to a common constant."""

    @classmethod
    def from_maps(cls, partition: Partition, transport_maps: Sequence[TransportMap]) -> Self:
        """Stack one map for each component of `partition`."""
        log_volumes = np.array([transport_map.log_volume for transport_map in transport_maps])
        stacked = jax.tree.map(lambda *arrays: np.stack(arrays), *transport_maps)
        return cls(partition, stacked, log_volumes - log_volumes[0])

    @property
    def mode_count(self) -> int:
        """The number of components."""
        return len(self.log_volumes)

    def get_map(self, mode: Any) -> TransportMap:
        """The map of one component."""
        return jax.tree.map(
            lambda array: array[mode if self.mode_count > 1 else 0], self.transport_maps
        )

    def transform(self, y: Array, mode: Any) -> tuple[Array, Array]:
        """The position at `y` of one component, and what it adds to the position's log-density."""
        position, log_slope = self.get_map(mode).position(y)
        log_responsibility = self.partition.compute_log_responsibility(position, mode)
        return position, log_slope + self.log_volumes[mode] + log_responsibility


def jump_between_modes(
    key: Array,
    log_density: Callable[[Array, Array], Array],
    state: Any,
    mode: Array,
    mode_count: int,
    attempt_count: Any,
) -> tuple[Any, Array]:
    """Metropolis moves to a random component, at a random direction of y with the same length.

    The proposal is symmetric. If every map is accurate, y is unit normal in each component, and the
    acceptance depends only on the masses of the two.

    Args:
        key: A random key.
        log_density: Of y and the component.
        state: BlackJAX's `HMCState` of y.
        mode: The current component.
        mode_count: The number of components.
        attempt_count: The number of moves to propose.
    """

    def attempt_jump(index: Array, current: tuple[Any, Array]) -> tuple[Any, Array]:
        mode_key, direction_key, acceptance_key = jax.random.split(
            jax.random.fold_in(key, index), 3
        )
        new_mode = jax.random.randint(mode_key, (), 0, mode_count, mode.dtype)
        direction = jax.random.normal(direction_key, state.position.shape, state.position.dtype)
        y = direction * jnp.linalg.norm(current[0].position) / jnp.linalg.norm(direction)
        proposal = blackjax.mcmc.hmc.init(y, lambda y: log_density(y, new_mode))
        threshold = current[0].logdensity + jnp.log(jax.random.uniform(acceptance_key))
        is_accepted = (proposal.logdensity > threshold) & jnp.isfinite(
            proposal.logdensity_grad
        ).all()
        return jax.tree.map(
            lambda new, old: jnp.where(is_accepted, new, old), (proposal, new_mode), current
        )

    return jax.lax.fori_loop(0, attempt_count, attempt_jump, (state, mode))
