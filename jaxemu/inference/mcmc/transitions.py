"""NUTS transitions and jumps between modes, in compiled blocks."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import blackjax
import jax
import jax.numpy as jnp
import numpy as np
from blackjax.adaptation.step_size import dual_averaging_adaptation
from jax import Array

from jaxemu._core.numerics import as_float
from jaxemu._core.static import jit_with_lru_cache
from jaxemu.inference.mcmc.mixture import Mixture, jump_between_modes
from jaxemu.inference.mcmc.transport_map import pull_back_rows
from jaxemu.inference.target import COMPILATION_CACHE_SIZE, Target

BLOCK = 25
"""Transitions per compiled call."""

_JUMPS_PER_MODE = 4  # Attempts after each transition. Each costs one gradient.


class Draws(NamedTuple):
    """Every array leads with (chain, draw)."""

    positions: Any
    log_density: Any
    divergent: Any
    gradient_calls: Any
    modes: Any
    """The component of the mixture."""
    reached_limit: Any
    """Whether the trajectory ended where the log-density is -inf, which is not a divergence."""


class Settings(NamedTuple):
    """What all chains share."""

    mixture: Mixture
    step_sizes: np.ndarray
    """One for each mode."""
    target_acceptance: float
    adapt: bool
    """Whether to tune the step size. Each chain then stays in its mode."""


def initialise_chains(
    target: Target, mixture: Mixture, positions: np.ndarray, modes: np.ndarray
) -> Any:
    """The stacked `HMCState` of chains at `positions`, in the components `modes`.

    It takes the target's own compiled gradient: another in the kernel would double its size.
    """
    values, gradients = target.evaluate(positions)
    log_responsibilities, responsibility_gradients = mixture.partition.evaluate(positions, modes)
    values, gradients = values + log_responsibilities, gradients + responsibility_gradients
    y = np.empty_like(positions)
    for mode in np.unique(modes):
        transport_map, is_own = mixture.get_map(mode), modes == mode
        y[is_own] = transport_map.coordinates(positions[is_own])
        log_slopes, gradients[is_own] = pull_back_rows(transport_map, y[is_own], gradients[is_own])
        values[is_own] += log_slopes + mixture.log_volumes[mode]
    return blackjax.mcmc.hmc.HMCState._make((y, values, gradients))


def run_chain(
    target: Target,
    settings: Settings,
    state: Any,
    mode: np.ndarray,
    seeds: np.ndarray,
    progress_callback: Callable[[int], Any],
) -> tuple[Draws, np.ndarray]:
    """One block for each of `seeds`, and the log of the step size that they converge to.

    If `state`, `mode` and `seeds` have a leading axis, its chains run together under `vmap`.
    """
    initialise = dual_averaging_adaptation(settings.target_acceptance)[0]
    adaptation = jax.tree.map(
        lambda x: np.full(np.shape(mode), np.asarray(x)), initialise(settings.step_sizes[mode])
    )
    carry, results = (jax.tree.map(as_float, state), np.asarray(mode, np.int32), adaptation), []
    settings = jax.device_put(settings)
    for seed in seeds.T:
        carry, block = _run_blocks(*target, settings, carry, seed)
        results.append(jax.device_get(block))
        progress_callback(seed.size)
    draws = jax.tree.map(lambda *parts: np.concatenate(parts, axis=np.ndim(mode)), *results)
    return draws, np.asarray(carry[2].log_step_size_avg)


@jit_with_lru_cache(COMPILATION_CACHE_SIZE)
def _run_blocks(
    log_density: Callable, data: Any, settings: Settings, carry: Any, seed: Array
) -> Any:
    run = partial(_run_block, log_density, data, settings)
    return jax.vmap(run)(carry, seed) if seed.ndim else run(carry, seed)


def _run_block(
    log_density: Callable[[Any, Array], Array],
    data: Any,
    settings: Settings,
    carry: Any,
    seed: Array,
) -> tuple[Any, Draws]:
    mixture, step_sizes, target_acceptance, adapt = settings
    kernel, tune = blackjax.nuts.build_kernel(), dual_averaging_adaptation(target_acceptance)[1]

    def compute_log_density(y: Array, mode: Array) -> Array:
        position, log_factor = mixture.transform(y, mode)
        return log_density(data, position) + log_factor

    def run_transition(carry: Any, key: Array) -> tuple[Any, Draws]:
        (state, mode, adaptation), (key, jump_key) = carry, jax.random.split(key)
        step_size = jnp.where(adapt, jnp.exp(adaptation.log_step_size), step_sizes[mode])
        state, info = kernel(
            key,
            state,
            partial(compute_log_density, mode=mode),
            step_size,
            jnp.ones_like(state.position),
        )
        position, log_factor = mixture.transform(state.position, mode)
        reached_limit = _has_reached_limit(info)
        draw = Draws(
            position,
            state.logdensity - log_factor,
            info.is_divergent & ~reached_limit,
            info.num_integration_steps,
            mode,
            reached_limit,
        )
        if (count := mixture.mode_count) > 1:
            attempt_count = jnp.where(adapt, 0, _JUMPS_PER_MODE * count)
            state, mode = jump_between_modes(
                jump_key, compute_log_density, state, mode, count, attempt_count
            )
        return (state, mode, tune(adaptation, info.acceptance_rate)), draw

    return jax.lax.scan(run_transition, carry, jax.random.split(jax.random.key(seed), BLOCK))


def _has_reached_limit(info: Any) -> Array:
    """Whether a trajectory ended at -inf with a momentum that no divergence has inflated."""
    ends = (info.trajectory_leftmost_state, info.trajectory_rightmost_state)
    max_momentum_squared = 4 * len(info.momentum) + 100
    left, right = (
        jnp.isneginf(end.logdensity) & (jnp.sum(end.momentum**2) < max_momentum_squared)
        for end in ends
    )
    return left | right
