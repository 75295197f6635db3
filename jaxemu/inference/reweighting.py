"""Checking and correcting an emulated chain with the exact model."""

from collections.abc import Mapping
from copy import copy
from dataclasses import replace
from typing import NamedTuple

import blackjax
import jax
import numpy as np

from jaxemu._core.names import require_known
from jaxemu._core.static import jit_with_lru_cache
from jaxemu.inference.chains import Chains
from jaxemu.inference.emulator_check import EmulatorCheck
from jaxemu.inference.posterior import Posterior
from jaxemu.inference.target import COMPILATION_CACHE_SIZE


class Reweighting(NamedTuple):
    """How a chain changes under another posterior."""

    weights: np.ndarray
    """Pareto-smoothed, with shape (chain, draw) and a mean of 1."""
    shifts: Mapping[str, float]
    """The change of each mean, in standard deviations of the chain."""
    efficiency: float
    """The fraction of the effective sample size that is left. Far below 1, sample again."""


def reweight(chains: Chains, exact: Posterior) -> Reweighting:
    """Weigh every draw by the density of `exact` over that from which it was drawn.

    Args:
        chains: Draws of a similar posterior.
        exact: A posterior of the same parameters.

    Returns:
        The weights, and how they change the means.

    Raises:
        ValueError: `exact` is not finite at any draw.
    """
    weights, check = compare_with_exact(chains, exact)
    return Reweighting(weights, check.shifts, check.efficiency)


def compare_with_exact(chains: Chains, exact: Posterior) -> tuple[np.ndarray, EmulatorCheck]:
    """The weights of `reweight`, and how they change the means and the errors."""
    require_known(exact.names, chains.sampled, "parameter of the chains")
    draws = {name: column.ravel() for name, column in chains.sampled.items()}
    log_ratios = np.asarray(_evaluate_draws(exact, draws), float)
    log_ratios = np.where(np.isnan(log_ratios), -np.inf, log_ratios) - chains.log_density.ravel()
    if not np.isfinite(log_ratios.max()):
        raise ValueError("The other posterior is not finite at the draws.")
    log_weights, pareto_k = _smooth_weights(log_ratios - log_ratios.max())
    weights = np.exp(np.asarray(log_weights, float)).reshape(chains.log_density.shape)
    weights /= weights.mean()
    shifts, error_ratios = {}, {}
    for name, column in chains.columns.items():
        if np.ptp(column) > 0:
            scores = (column - column.mean(dtype=float)) / column.std(dtype=float)
            shifts[name] = float(np.mean(weights * scores))
            error_ratios[name] = float(np.sqrt(np.mean(weights * (scores - shifts[name]) ** 2)))
    efficiency, max_weight = float(1 / np.mean(weights**2)), float(weights.max())
    return weights, EmulatorCheck(shifts, error_ratios, efficiency, float(pareto_k), max_weight)


def create_exact_posterior(posterior: Posterior) -> Posterior | None:
    """`posterior` with each emulator replaced by its exact model, or None if none knows one."""
    if all(likelihood.model.exact is None for likelihood in posterior.likelihoods):
        return None
    likelihoods = [copy(likelihood) for likelihood in posterior.likelihoods]  # Without caches.
    given, fixed = {*posterior.priors, *posterior.fixed, *posterior.tied}, dict(posterior.fixed)
    for likelihood in likelihoods:
        if (exact := likelihood.model.exact) is not None:
            # An emulator defaults to the values that its training fixed, and the exact model not.
            for name, value in likelihood.model.defaults.items():
                if name not in given and exact.defaults.get(name) != value:
                    fixed[name] = value
            vars(likelihood)["model"] = exact
    return replace(posterior, likelihoods=likelihoods, fixed=fixed)


@jit_with_lru_cache(COMPILATION_CACHE_SIZE)
def _evaluate_draws(posterior: Posterior, draws: Mapping[str, jax.Array]) -> jax.Array:
    return jax.vmap(posterior.log_density)(draws)


_smooth_weights = jax.jit(blackjax.diagnostics.psis_weights)
