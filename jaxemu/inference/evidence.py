"""The Bayesian evidence, by two methods that share nothing but the posterior."""

from typing import Any, NamedTuple

import blackjax
import jax
import jax.numpy as jnp
import numpy as np
import scipy
from jax import Array

from jaxemu._core.batching import in_chunks
from jaxemu._core.numerics import as_float
from jaxemu.inference.chains import Chains
from jaxemu.inference.mcmc.mixture import Mixture, Partition
from jaxemu.inference.mcmc.transport_map_fit import fit_transport_map
from jaxemu.inference.posterior import Posterior
from jaxemu.inference.prior_coverage import compute_prior_mass_out_of_range

_REMAINDER = 1e-3  # Nested sampling stops when the live points hold this fraction of the evidence.
_MAX_ROUNDS = 20_000
_TAIL_DEGREES = 12
_MIN_PRIOR_MASS = 0.01  # Within the models' ranges.
_MIN_DRAWS_PER_PARAMETER = 20  # To fit a mode's proposal.


class Evidence(NamedTuple):
    """ln Z of the normalised likelihood and priors, and its standard error."""

    log_z: float
    error: float


def nested_evidence(posterior: Posterior, *, live_points: int = 1000, seed: int = 0) -> Evidence:
    """Compute the evidence by nested slice sampling from the prior.

    Args:
        posterior: The likelihood counts as zero outside the ranges of its models.
        live_points: The error falls as their inverse square root.
        seed: Of the live points and their moves.

    Returns:
        ln Z and its standard error.

    Raises:
        ValueError: `live_points` is out of range, or the likelihood is not finite over the prior.
    """
    size = len(posterior.names)
    if not 10 * size <= live_points <= 10**6:
        raise ValueError(
            f"live_points must be from {10 * size}, ten for each parameter, to a million"
        )

    def log_likelihood(position: Array) -> Array:
        value = posterior.log_likelihood(posterior.from_real_space(position)[0])
        return jnp.maximum(value, -1e30)

    sampler = blackjax.nss(
        lambda position: posterior.from_real_space(position)[1],
        log_likelihood,
        num_inner_steps=max(5 * size, 30),  # Fewer leave the evidence of a curved ridge high.
        num_delete=live_points // 5,
    )
    prior_mass = 1 - compute_prior_mass_out_of_range(posterior)
    if prior_mass < _MIN_PRIOR_MASS:
        raise ValueError(
            f"Only {prior_mass:.2%} of the prior lies within the models' ranges. Narrow the priors."
        )
    # Starting within the ranges avoids a plateau of zero likelihood, which would bias the volumes.
    rng, positions = np.random.default_rng(seed), np.empty((0, size))
    while len(positions) < live_points:
        draws = rng.normal(size=(live_points, size))
        positions = np.vstack([positions, draws[posterior.are_in_range(draws)]])
    key, volumes = jax.random.split(jax.random.key(seed))
    state = jax.jit(sampler.init)(as_float(positions[:live_points]))
    if not (state.particles.loglikelihood > -1e30).all():
        raise ValueError("The likelihood is not finite in part of the prior. Narrow the priors.")
    step, dead = jax.jit(sampler.step), []
    for index in range(_MAX_ROUNDS):
        state, info = step(jax.random.fold_in(key, index), state)
        dead.append(info)
        if state.integrator.logZ_live - state.integrator.logZ < np.log(_REMAINDER):
            run = blackjax.ns.utils.finalise(state, dead, update_info=False)
            log_z = scipy.special.logsumexp(blackjax.ns.utils.log_weights(volumes, run), axis=0)
            return Evidence(float(log_z.mean() + np.log(prior_mass)), float(log_z.std()))
    raise ValueError(f"Nested sampling has not converged in {_MAX_ROUNDS} rounds.")


def importance_evidence(
    posterior: Posterior, chains: Chains, *, draws: int = 20_000, seed: int = 0
) -> Evidence:
    """Compute the evidence by importance sampling from a heavy-tailed fit to each mode.

    Args:
        posterior: The likelihood counts as zero outside the ranges of its models.
        chains: Draws of it, or of a similar posterior with the same priors, as by an emulator.
        draws: The number of proposals for each mode.
        seed: Of the proposals.

    Returns:
        ln Z and its standard error.
    """
    size, mixture = len(chains.sampled), _refit_mixture(chains)
    proposal = scipy.stats.multivariate_t(np.zeros(size), np.eye(size), df=_TAIL_DEGREES, seed=seed)
    y = proposal.rvs(mixture.mode_count * draws).reshape(-1, size)

    def compute_log_density(row: tuple[Any, Any]) -> Array:
        position, log_factor = jax.tree.map(jnp.asarray, mixture).transform(*row)
        return posterior.log_density(dict(zip(chains.sampled, position, strict=True))) + log_factor

    modes = np.repeat(np.arange(mixture.mode_count), draws)
    densities = jax.jit(jax.vmap(in_chunks(compute_log_density)))((y, modes))
    log_weights = np.asarray(densities, float) + mixture.get_map(0).log_volume - proposal.logpdf(y)
    log_weights[np.isnan(log_weights)] = -np.inf  # A map overflows only far out in its tails.
    weights = np.exp(log_weights - log_weights.max()).reshape(-1, draws).sum(axis=0)
    error = weights.std() / weights.mean() / np.sqrt(draws)
    return Evidence(float(np.log(weights.mean()) + log_weights.max()), float(error))


def _refit_mixture(chains: Chains) -> Mixture:
    """The sampler's mixture, with maps that cover the kept draws of each well-sampled mode."""
    draws, transport_maps = np.stack([*chains.sampled.values()], axis=-1).astype(float), []
    bounds = np.transpose([chains.bounds[name] for name in chains.sampled])
    if (mixture := chains.mixture) is None:
        partition = Partition.from_approximations(
            [chains.frame], np.zeros(1)
        )  # Of one mode, it is 1.
        return Mixture.from_maps(partition, [fit_transport_map(np.vstack([*draws]), bounds)])
    for mode in range(mixture.mode_count):
        rows = draws[chains.mode_indices == mode]
        is_sampled = len(rows) >= _MIN_DRAWS_PER_PARAMETER * rows.shape[1]
        transport_maps.append(
            fit_transport_map(rows, bounds) if is_sampled else mixture.get_map(mode)
        )
    return Mixture.from_maps(mixture.partition, transport_maps)
