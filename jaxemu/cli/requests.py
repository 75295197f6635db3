"""What `jaxemu run` adds to a summary on request."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from jaxemu.config.analysis import AnalysisConfig
from jaxemu.inference.chains import Chains
from jaxemu.inference.evidence import importance_evidence, nested_evidence
from jaxemu.inference.maxima import best_fit, profile
from jaxemu.inference.posterior import Posterior
from jaxemu.inference.reweighting import compare_with_exact


def list_requests(
    config: AnalysisConfig, posterior: Posterior, result: Any
) -> dict[str, Callable[[], Any]]:
    """For each summary key that the config asks for, the function that computes its value."""
    requests: dict[str, Callable[[], Any]] = {}
    if config.best_fit:
        requests["best_fit"] = partial(best_fit, posterior, config.sampler.seed)
    if config.profiles:
        requests["profiles"] = partial(_compute_profiles, config, posterior)
    if config.evidence is not None:
        options = config.evidence.model_dump() | {"seed": config.sampler.seed}
        requests["evidence"] = partial(_compute_evidence, posterior, result, options)
    if config.reweight:
        requests["reweighting"] = lambda: (
            result.emulator_check or compare_with_exact(result, posterior)[1]
        ).summarise()
    return requests


def _compute_profiles(config: AnalysisConfig, posterior: Posterior) -> dict[str, Any]:
    profiles = {}
    for name, values in config.profiles.items():
        log_densities = profile(posterior, name, values, config.sampler.seed).tolist()
        finite = [value if np.isfinite(value) else None for value in log_densities]
        profiles[name] = {"values": values, "log_density": finite}
    return profiles


def _compute_evidence(posterior: Posterior, result: Any, options: dict[str, Any]) -> dict[str, Any]:
    estimates = {"nested": nested_evidence(posterior, **options)}
    if isinstance(result, Chains):
        estimates["importance"] = importance_evidence(posterior, result, seed=options["seed"])
    return {name: estimate._asdict() for name, estimate in estimates.items()}
