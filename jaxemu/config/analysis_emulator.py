"""The emulator of an analysis: its exact two-point model, over its priors."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from jaxemu.config.analysis import AnalysisConfig
from jaxemu.config.emulator import EmulatorConfig
from jaxemu.config.reading import validated
from jaxemu.config.two_point import TheorySection, TwoPointSection
from jaxemu.cosmology import named
from jaxemu.priors import Normal, Prior

_SIGMAS = 5  # A Gaussian prior has under 1e-6 beyond, which a posterior lets pass.
_MAX_FACTOR_TERMS = 2000
_DEFAULTS = {"design": {"size": 32768}, "validation": {"size": 1000}}


def emulator_config(analysis: AnalysisConfig, directory: Path) -> EmulatorConfig:
    """For the analysis's `two_point` entry, with the changes in its `emulator` section."""
    if analysis.cosmology is not None:
        raise ValueError(
            "cosmology: an emulator of two-point functions cannot follow a CosmologyModifier."
            " Remove this key, or run the analysis with its exact model."
        )
    entries = [x for x in analysis.likelihoods if isinstance(x, TwoPointSection)]
    if len(entries) != 1:
        raise ValueError(f"An emulator needs one likelihood of type two_point, not {len(entries)}.")
    model, changes = entries[0].model(directory), analysis.emulator
    analytic = model.scaling_names + [n for n in model.ranges if n.startswith("Q_")]
    priors = analysis.marginal_priors(directory)
    priors |= {
        n: priors[x] for n, x in analysis.parameters.items() if isinstance(x, str) and x in priors
    }
    ranges = {
        n: _get_bounds(p) for n, p in priors.items() if n in model.ranges and n not in analytic
    }
    if "A_s_1e9" in ranges:
        ranges["ln10As"] = tuple(np.log(10 * np.array(ranges.pop("A_s_1e9"))).tolist())
    ranges |= changes.get("design", {}).get("ranges", {})
    for name in ranges.keys() & named.ALTERNATIVES.keys():
        if named.ALTERNATIVES[name] not in ranges:
            raise ValueError(
                f"The prior is on {name}, so give emulator.design.ranges a range of"
                f" {named.ALTERNATIVES[name]}."
            )
        del ranges[name]
    fixed = {n: x for n, x in analysis.fixed.items() if n in model.ranges and n not in ranges}
    fiducial = None if analysis.fiducial is None else analysis.fixed | analysis.fiducial
    simulator = entries[0].model_dump(include=set(TheorySection.model_fields))
    content: dict[str, Any] = {"simulator": simulator, "fiducial": fiducial, **changes}
    content |= {key: {**own, **changes.get(key, {})} for key, own in _DEFAULTS.items()}
    flat = [name for name in ranges if not isinstance(priors.get(name), Normal)]
    content["design"] = {
        "fixed": fixed,
        "favour_edges": flat,
        **content["design"],
        "ranges": ranges,
    }
    if "architecture" not in content:
        content["architecture"] = _build_grouped_polynomial(list(ranges))
    return validated(content, EmulatorConfig, "emulator")


def _build_grouped_polynomial(names: list[str]) -> dict[str, Any]:
    """A factor for the cosmology, one for the alignments, and one for the shifts and the rest."""
    cosmological = [name for name in names if name in named.RANGES or name == "log10_T_agn"]
    aligning = [name for name in names if name.endswith(("_IA", "_TA"))]
    others = [name for name in names if name not in cosmological + aligning]
    groups = []
    for inputs, highest, rank in ((cosmological, 6, 48), (aligning, 14, 24), (others, 5, 48)):
        terms = {d: math.comb(len(inputs) + d, d) for d in range(1, highest + 1)}
        degree = max((d for d, count in terms.items() if count <= _MAX_FACTOR_TERMS), default=1)
        if inputs:
            groups.append({"inputs": inputs, "degree": degree, "rank": min(rank, terms[degree])})
    return {"type": "polynomial", "max_terms": 1200, "groups": groups}


def _get_bounds(prior: Prior) -> tuple[float, ...]:
    if not isinstance(prior, Normal):
        return prior.low, prior.high
    half_width = _SIGMAS * prior.std
    return max(prior.low, prior.mean - half_width), min(prior.high, prior.mean + half_width)
