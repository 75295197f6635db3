"""The No-U-Turn sampler, in coordinates that are learnt for each mode from all of its chains."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple

import jax
import loky
import numpy as np
from rich.progress import Progress

from jaxemu._io.checkpoints import Checkpoint
from jaxemu._io.files import PathLike
from jaxemu.inference.mcmc.mixture import Mixture, Partition
from jaxemu.inference.mcmc.regression import second_moments
from jaxemu.inference.mcmc.transitions import BLOCK, Draws, Settings, initialise_chains, run_chain
from jaxemu.inference.mcmc.transport_map import TransportMap
from jaxemu.inference.mcmc.transport_map_fit import fit_transport_map_to_gradients
from jaxemu.inference.target import LaplaceApproximation, Target

MAX_STORED_NUMBERS = 10**9

_WINDOWS = (0.1, 0.2, 0.45, 0.25)  # Fractions of the warm-up. The coordinates change between them.
_PARTITION_WINDOW_COUNT = 2  # The partition is then final, so the last maps are fitted to it.
_ROUND = 4  # Blocks between checks for divergences.
_MIN_DRAWS_PER_COORDINATE, _MAX_GRADIENT_COUNT = 3, 1000
_MAX_RESTARTS, _STEP_SIZE_FACTOR = 3, 0.55
_FITTING_ACCEPTANCE = 0.95  # Draws that only fit the map need no shorter steps.
_PROBE_COUNT = 32


class _State(NamedTuple):
    rounds: int
    """Windows of warm-up, and then rounds of sampling, that have been run."""
    restarts: int
    step_sizes: np.ndarray
    mixture: Mixture
    positions: np.ndarray
    modes: np.ndarray
    kept: Draws
    probes: np.ndarray
    probe_log_densities: np.ndarray
    """A model that is a user's code can be identified only by its values."""


def run_nuts(
    target: Target,
    approximations: Sequence[LaplaceApproximation],
    bounds: np.ndarray | None = None,
    *,
    chains: int = 4,
    warmup: int = 500,
    draws: int = 1000,
    target_acceptance: float = 0.95,
    seed: int = 0,
    checkpoint: PathLike | None = None,
    description: Any = None,
    progress: bool = False,
) -> tuple[Draws, Mixture]:
    """Sample `target` within `bounds` (2, coordinates), given an approximation of each mode.

    Every mode is warmed up with chains of its own. Then `chains` chains, which start in
    different modes, draw and jump between them. They run in threads on a CPU, and under `vmap` on a
    GPU.

    A divergence shows that the step is too long for some tail. The draws so far then count as
    warm-up, and sampling starts again with a shorter step in that mode, up to three times.

    A `checkpoint` resumes only with the same settings, `description` and values of `target`.
    """
    if min(chains, warmup, draws) < 1 or not 0 < target_acceptance < 1:
        raise ValueError(
            "chains, warmup and draws must be positive, and target_acceptance in (0, 1)"
        )
    if chains * (warmup + draws) * len(approximations[0].centre) > MAX_STORED_NUMBERS:
        raise ValueError(
            f"The chains would hold more than the limit of {MAX_STORED_NUMBERS} numbers"
        )
    initial = _create_initial_state(target, approximations, bounds, chains, seed)
    settings = (chains, warmup, target_acceptance, seed, len(approximations), jax.enable_x64.value)
    saved = Checkpoint(checkpoint, (settings, bounds, description))
    state = saved.restore(initial)
    if state is not initial and not _has_same_density(target, state):
        saved.reject()
    windows = [-(-int(np.ceil(fraction * warmup)) // BLOCK) for fraction in _WINDOWS]
    # With several modes, a last window lets the chains jump into their right proportions.
    windows += [_ROUND] * (len(approximations) > 1)
    costs = [
        n * (len(initial.modes) if i < len(_WINDOWS) else chains) for i, n in enumerate(windows)
    ]
    blocks = -(-draws // BLOCK)

    with Progress(disable=not progress) as bar:
        task, compiled = (
            bar.add_task("Sampling", total=sum(costs) + chains * blocks),
            False,
        )
        while (done := state.kept.divergent.shape[1] // BLOCK) < blocks:
            bar.update(task, completed=sum(costs[: state.rounds]) + chains * done)
            adapt, is_warmup = bool(state.rounds < len(_WINDOWS)), state.rounds < len(windows)
            count = windows[state.rounds] if is_warmup else min(_ROUND, blocks - done)
            rng = np.random.default_rng([seed, 1 + state.rounds])
            seeds = rng.integers(2**32, size=(len(state.modes), count), dtype=np.uint32)
            is_fitting = state.rounds < len(_WINDOWS) - 1
            acceptance = min(target_acceptance, _FITTING_ACCEPTANCE if is_fitting else 1)
            result, log_steps = _run_chains(
                target,
                Settings(state.mixture, state.step_sizes, acceptance, adapt),
                state,
                seeds,
                partial(bar.advance, task),
                compiled,
            )
            state = state._replace(
                rounds=state.rounds + 1,
                positions=result.positions[:, -1].astype(float),
                modes=result.modes[:, -1],
            )
            if adapt:
                state = _adapt(target, state, result, log_steps)
            elif result.divergent.any() and state.restarts < _MAX_RESTARTS:
                has_diverged = np.isin(
                    np.arange(len(approximations)), result.modes[result.divergent]
                )
                state = state._replace(
                    kept=initial.kept,
                    restarts=state.restarts + 1,
                    step_sizes=np.where(has_diverged, _STEP_SIZE_FACTOR, 1) * state.step_sizes,
                )
            elif not is_warmup:
                state = state._replace(
                    kept=jax.tree.map(lambda *x: np.concatenate(x, axis=1), state.kept, result)
                )
            saved.save(state)
            compiled = True
    saved.save(state, force=True)  # Writing the results may still fail.
    return jax.tree.map(lambda array: array[:, :draws], state.kept), state.mixture


def _create_initial_state(
    target: Target,
    approximations: Sequence[LaplaceApproximation],
    bounds: np.ndarray | None,
    chains: int,
    seed: int,
) -> _State:
    rng, size = np.random.default_rng(seed), len(approximations[0].centre)
    bounds = np.outer([-np.inf, np.inf], np.ones(size)) if bounds is None else bounds
    transport_maps = [
        TransportMap.linear(approximation, bounds) for approximation in approximations
    ]
    centre_log_densities = target.evaluate(
        np.array([approximation.centre for approximation in approximations])
    )[0]
    chains_per_mode = max(-(-chains // len(approximations)), min(chains, 2))
    starts, probes = (
        np.vstack(
            [
                _draw_initial_positions(target, transport_map, count, rng)
                for transport_map in transport_maps
            ]
        )
        for count in (chains_per_mode, _PROBE_COUNT)
    )
    no_draws = Draws(
        np.empty((chains, 0, size)),
        *(np.empty((chains, 0), kind) for kind in (float, bool, int, int, bool)),
    )
    return _State(
        rounds=0,
        restarts=0,
        step_sizes=np.full(len(approximations), 0.2),
        mixture=Mixture.from_maps(
            Partition.from_approximations(approximations, centre_log_densities), transport_maps
        ),
        positions=starts,
        modes=np.repeat(np.arange(len(approximations)), chains_per_mode),
        kept=no_draws,
        probes=probes,
        probe_log_densities=target.evaluate(probes)[0],
    )


def _has_same_density(target: Target, state: _State) -> bool:
    """Whether `target` has the stored values, to within the rounding of another processor."""
    actual = target.evaluate(state.probes)[0]
    return np.allclose(actual, state.probe_log_densities, rtol=1e-6, atol=0.01)


def _run_chains(
    target: Target,
    settings: Settings,
    state: _State,
    seeds: np.ndarray,
    progress_callback: Callable[[int], Any],
    compiled: bool,
) -> tuple[Draws, np.ndarray]:
    """The draws of every chain, and the log of the step size that each converges to."""
    chains = (
        initialise_chains(target, state.mixture, state.positions, state.modes),
        state.modes,
        seeds,
    )
    if _should_vectorize_chains():
        return run_chain(target, settings, *chains, progress_callback)
    x64 = jax.enable_x64.value

    def run(index: int) -> tuple[Draws, np.ndarray]:
        with jax.enable_x64(x64):  # Threads do not inherit the caller's context.
            chain = jax.tree.map(lambda array: array[index], chains)
            return run_chain(target, settings, *chain, progress_callback)

    first = [] if compiled else [run(0)]  # Or every thread would compile the kernel.
    with ThreadPoolExecutor(loky.cpu_count()) as pool:
        results = [*first, *pool.map(run, range(len(first), len(seeds)))]
    return jax.tree.map(lambda *rows: np.stack(rows), *results)


def _should_vectorize_chains() -> bool:
    """One chain would leave an accelerator idle. On a CPU, none need wait for a longer tree."""
    return jax.default_backend() != "cpu"


def _adapt(target: Target, state: _State, window: Draws, log_steps: np.ndarray) -> _State:
    """The state after a `window` of warm-up, in which each mode has its own chains."""
    mixture, count = state.mixture, state.mixture.mode_count
    state = state._replace(
        step_sizes=np.exp(log_steps.reshape(count, -1).mean(axis=1, dtype=float))
    )
    if state.rounds == len(_WINDOWS):
        # Chains that start in different modes make R-hat fail unless they jump between them.
        indices = np.arange(len(state.modes)).reshape(count, -1).T.ravel()[: len(state.kept.modes)]
        return state._replace(positions=state.positions[indices], modes=state.modes[indices])
    draws = window.positions.reshape(count, -1, window.positions.shape[-1]).astype(float)
    transport_maps = [_refit_map(target, mixture, mode, draws[mode]) for mode in range(count)]
    partition = mixture.partition
    if state.rounds <= _PARTITION_WINDOW_COUNT and all(map(_has_enough_draws, draws)):
        approximations = [
            LaplaceApproximation(
                rows.mean(axis=0), np.linalg.cholesky(second_moments(rows - rows.mean(axis=0)))
            )
            for rows in draws
        ]
        log_densities = window.log_density.reshape(count, -1).mean(axis=1, dtype=float)
        partition = Partition.from_approximations(approximations, log_densities)
    return state._replace(mixture=Mixture.from_maps(partition, transport_maps))


def _has_enough_draws(draws: np.ndarray) -> bool:
    distinct_count = min(len(np.unique(column)) for column in draws.T)
    return distinct_count >= _MIN_DRAWS_PER_COORDINATE * draws.shape[1] + BLOCK


def _refit_map(target: Target, mixture: Mixture, mode: int, draws: np.ndarray) -> TransportMap:
    """The map that the `draws` of one mode suggest, or the current one if they cannot fix one."""
    transport_map = mixture.get_map(mode)
    if not _has_enough_draws(draws):
        return transport_map
    needed = _MIN_DRAWS_PER_COORDINATE * draws.shape[1] + BLOCK
    some = draws[:: max(len(draws) // max(_MAX_GRADIENT_COUNT, needed), 1)]
    gradients = target.evaluate(some)[1]
    gradients += mixture.partition.evaluate(some, np.full(len(some), mode))[1]
    return fit_transport_map_to_gradients(some, gradients, transport_map.bounds) or transport_map


def _draw_initial_positions(
    target: Target, transport_map: TransportMap, count: int, rng: np.random.Generator
) -> np.ndarray:
    """Draws from the map, each contracted until its density is comparable to the centre's."""
    offsets = rng.normal(size=(count, len(transport_map.centre))) @ transport_map.scale.T
    lowest = target.evaluate(transport_map.centre[None])[0] - 5 * len(transport_map.centre)
    bijector, origin = (
        transport_map.bijector,
        transport_map.bijector.inverse(np.zeros(len(transport_map.centre))),
    )
    positions, pending = np.tile(transport_map.centre, (count, 1)), np.arange(count)
    for shrinkage in 0.5 ** np.arange(30):
        x = bijector.forward(origin + shrinkage * offsets[pending])[0]
        candidates = transport_map.centre + transport_map.widths * x
        is_accepted = target.evaluate(candidates)[0] > lowest
        positions[pending[is_accepted]] = candidates[is_accepted]
        if not len(pending := pending[~is_accepted]):
            break
    return positions
