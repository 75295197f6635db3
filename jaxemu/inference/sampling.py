"""Sampling a posterior: the search for its modes, the draws, and their checks."""

from dataclasses import replace
from typing import Any

import numpy as np

from jaxemu.inference.chains import Chains, ModeSummary
from jaxemu.inference.maxima import maximise_posterior
from jaxemu.inference.mcmc.nuts import run_nuts
from jaxemu.inference.modes import convert_approximation, create_target, find_modes
from jaxemu.inference.posterior import Posterior
from jaxemu.inference.prior_coverage import compute_prior_mass_out_of_range
from jaxemu.inference.reweighting import compare_with_exact, create_exact_posterior

MIN_DRAWS = 10

_BEST_DRAW_COUNT = 7


def sample(posterior: Posterior, *, draws: int = 1000, seed: int = 0, **options: Any) -> Chains:
    """Find the posterior's modes, and sample all of them by NUTS, each with its own weight.

    Where a likelihood has an emulator that knows its exact model, the draws are checked against
    that model.

    Args:
        posterior: The likelihoods and priors.
        draws: The number to keep from each chain.
        seed: Of the search and of the chains.
        **options: `chains` (4), `warmup` (500), `target_acceptance` (0.95), `progress` (False),
            and `checkpoint`, a file from which an interrupted run resumes.

    Returns:
        The draws. `summary()["converged"]` says whether they can be trusted.

    Raises:
        ValueError: The checkpoint is of other data, another model, other priors or settings.
    """
    if draws < MIN_DRAWS:
        raise ValueError(f"draws = {draws}, but diagnostics need at least {MIN_DRAWS}")
    search = find_modes(posterior, seed)
    result, mixture = run_nuts(
        create_target(posterior),
        [convert_approximation(posterior, mode.frame) for mode in search.modes],
        posterior.bounds,
        draws=draws,
        seed=seed,
        description=_describe_job(posterior),
        **options,
    )
    positions = posterior.to_real_space(result.positions)
    _, derived, outside, _ = posterior._describe_positions(positions)
    # The best draw of a mode can lead to a maximum on a bound, which its centre does not.
    fits = []
    for index, (centre, axes) in enumerate(mode.frame for mode in search.modes):
        is_own = result.modes == index
        best_draws = positions[is_own][np.argsort(result.log_density[is_own])[-_BEST_DRAW_COUNT:]]
        fits.append(maximise_posterior(posterior, np.vstack([centre, best_draws]), axes @ axes.T))
    for fit in fits:
        fit.warn_unless_converged()
    chains = Chains(
        sampled=dict(zip(posterior.names, np.moveaxis(result.positions, -1, 0), strict=True)),
        derived=derived,
        bounds={name: (prior.low, prior.high) for name, prior in posterior.priors.items()},
        log_density=result.log_density,
        divergent=result.divergent,
        positions=positions,
        outside_simulations=outside,
        frame=search.modes[0].frame,
        modes=[
            ModeSummary(
                float(np.mean(result.modes == index)),
                _compute_chi2(posterior, fit.params),
                fit.params,
            )
            for index, fit in enumerate(fits)
        ],
        mode_indices=result.modes,
        mixture=mixture,
        has_all_modes=search.is_complete,
        limit_fraction=float(result.reached_limit.mean()),
        prior_mass_out_of_range=compute_prior_mass_out_of_range(posterior),
        labels=posterior.labels,
    )
    exact = create_exact_posterior(posterior)
    if exact is None:
        return chains
    return replace(chains, emulator_check=compare_with_exact(chains, exact)[1])


def _compute_chi2(posterior: Posterior, params: dict[str, float]) -> float | None:
    """None if a likelihood has no moments, which define its chi-squared but are not sampled."""
    try:
        return float(posterior.compute_chi2(params))
    except NotImplementedError, TypeError:
        return None


def _describe_job(posterior: Posterior) -> Any:
    """The priors, and each likelihood's own arrays and numbers, such as its data and covariance.

    The sampler identifies the models by the values of the log-density.
    """
    likelihoods = [
        {
            name: value
            for name, value in likelihood.__getstate__().items()
            if isinstance(value, np.ndarray | str | int | float)
        }
        for likelihood in posterior.likelihoods
    ]
    priors = [*posterior.priors.items()], posterior.prior_precision
    return likelihoods, priors, dict(posterior.fixed), dict(posterior.tied)
