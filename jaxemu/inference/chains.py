"""Posterior draws, their summary and their conversions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from jaxemu._core.extras import optional_import
from jaxemu._core.labels import latex_label
from jaxemu._io.files import PathLike
from jaxemu.inference import diagnostics
from jaxemu.inference.emulator_check import EmulatorCheck
from jaxemu.inference.getdist_files import create_getdist_names, write_chains
from jaxemu.inference.mcmc.mixture import Mixture
from jaxemu.inference.modes import MAX_MODE_COUNT
from jaxemu.inference.target import LaplaceApproximation

_MAX_LIMIT_FRACTION = 0.01


class ModeSummary(NamedTuple):
    """One mode of a posterior."""

    weight: float
    """The fraction of the draws that belong to it."""
    chi2: float | None
    """Of the data at `best_fit`, summed over the likelihoods, or None if one has no `moments`."""
    best_fit: dict[str, float]
    """Its maximum of likelihood times prior."""


@dataclass(frozen=True, eq=False)
class Chains:
    """Draws after warm-up, all of equal weight. Every array has shape (chain, draw)."""

    sampled: Mapping[str, np.ndarray]
    derived: Mapping[str, np.ndarray]
    bounds: Mapping[str, tuple[float, float]]
    """Of the priors."""
    log_density: np.ndarray
    divergent: np.ndarray
    positions: np.ndarray
    """The draws in the posterior's unbounded space, with the parameters on a last axis."""
    outside_simulations: Mapping[str, np.ndarray]
    """For each model fitted to simulations, the draws at which it extrapolates."""
    frame: LaplaceApproximation
    """Laplace's approximation of the main mode, in the unbounded space."""
    modes: Sequence[ModeSummary] = ()
    """The modes that were sampled."""
    mode_indices: np.ndarray | None = None
    """For each draw, its index in `modes`."""
    mixture: Mixture | None = field(default=None, repr=False)
    """The sampler's approximation of each mode, from which `importance_evidence` proposes."""
    has_all_modes: bool = True
    """False if the search suggests that `modes` lacks some."""
    limit_fraction: float = 0.0
    """The fraction of the trajectories that ended at the limit of a model's range."""
    prior_mass_out_of_range: float = 0.0
    """The fraction of the prior that the models' ranges remove."""
    emulator_check: EmulatorCheck | None = None
    """The check against the exact model, if the posterior has an emulator that knows it."""
    labels: Mapping[str, str] = field(default_factory=dict, repr=False)
    """The LaTeX labels that the models declare."""

    @property
    def columns(self) -> dict[str, np.ndarray]:
        """The sampled and the derived parameters."""
        return {**self.sampled, **self.derived}

    def summary(self) -> dict[str, Any]:
        """Moments, intervals, modes and diagnostics as plain Python, ready for JSON."""
        parameters = {
            name: _describe(draws) | self._diagnostics[name] for name, draws in self.columns.items()
        }
        # A sampled parameter that never moved has no R-hat, and that is a failure.
        checked = [p for n, p in parameters.items() if n in self.sampled or p["rhat"] is not None]
        stuck = any(p["rhat"] is None for p in checked)
        statistics = {
            "rhat_max": None if stuck else max(p["rhat"] for p in checked),
            "ess_min": 0.0 if stuck else min(p["ess"] for p in checked),
            "ess_tail_min": 0.0 if stuck else min(p["ess_tail"] for p in checked),
            "divergences": int(self.divergent.sum()),
        }
        failures = _list_mixing_failures(**statistics) + self._list_validity_failures()
        modes = sorted(self.modes, key=lambda mode: -mode.weight)
        return {
            "parameters": parameters,
            **statistics,
            "converged": not failures,
            "convergence_failures": failures,
            "chi2_min": min((mode.chi2 for mode in modes if mode.chi2 is not None), default=None),
            "modes": [mode._asdict() for mode in modes],
            "prior_mass_out_of_range": self.prior_mass_out_of_range,
            "share_outside_simulations": {
                n: float(x.mean()) for n, x in self.outside_simulations.items()
            },
            **({"reweighting": self.emulator_check.summarise()} if self.emulator_check else {}),
        }

    def to_getdist(self) -> Any:
        """A `getdist.MCSamples`, with labels and prior bounds. It names `log M` as `log_M`."""
        from getdist import MCSamples

        names = create_getdist_names(self.columns)
        return MCSamples(
            samples=list(np.stack(list(self.columns.values()), axis=-1).astype(float)),
            loglikes=list(-self.log_density),
            names=[names[name] + "*" * (name in self.derived) for name in self.columns],
            labels=[*self._get_labels().values()],
            ranges={
                names[name]: [bound if np.isfinite(bound) else None for bound in pair]
                for name, pair in self.bounds.items()
            },
        )

    def to_arviz(self) -> Any:
        """The draws, the log-density and the divergences, as the `DataTree` that ArviZ takes."""
        arviz = optional_import("arviz", "arviz")
        statistics = {"lp": self.log_density, "diverging": self.divergent}
        return arviz.from_dict({"posterior": self.columns, "sample_stats": statistics})

    def save(self, root: PathLike) -> None:
        """Write `root_1.txt`, ..., `root.paramnames` and `root.ranges` in GetDist's format.

        Chains that were saved at the same `root` are replaced, and no other file is.

        Raises:
            FileExistsError: Another file has one of those names, or GetDist would read it as a
                further chain.
        """
        write_chains(
            root, self.log_density, self.sampled, self.derived, self.bounds, self._get_labels()
        )

    @cached_property
    def _diagnostics(self) -> dict[str, dict[str, Any]]:
        """For each column, R-hat and ESS. All are None if a chain is constant or one is NaN."""
        draws = np.array([*self.columns.values()], float)
        statistics = diagnostics.compute_diagnostics(draws)
        is_finite = np.isfinite(np.stack(statistics)).all(axis=0)
        is_defined = np.ptp(draws, axis=2).all(axis=1) & is_finite
        return {
            name: {
                key: float(values[index]) if is_defined[index] else None
                for key, values in statistics._asdict().items()
            }
            for index, name in enumerate(self.columns)
        }

    def _get_labels(self) -> dict[str, str]:
        return {name: self.labels.get(name) or latex_label(name) for name in self.columns}

    def _list_validity_failures(self) -> list[str]:
        """Reasons why chains that mix well may still not represent the posterior."""
        failures = []
        if not self.has_all_modes:
            failures.append(
                "The search could not list the modes: the posterior has a deep funnel, very many"
                f" local maxima, or more than {MAX_MODE_COUNT} modes."
                " Narrow the priors, or reparametrise."
            )
        if self.limit_fraction > _MAX_LIMIT_FRACTION:
            failures.append(
                f"{self.limit_fraction:.1%} of the trajectories end at the limit of a model's"
                " range, which therefore truncates the posterior. Use a model with a wider range,"
                " or narrow the priors."
            )
        return failures + (self.emulator_check.list_failures() if self.emulator_check else [])


def _list_mixing_failures(
    rhat_max: float | None, ess_min: float, ess_tail_min: float, divergences: int
) -> list[str]:
    failures, advice = [], "Raise `draws`."
    if rhat_max is None:
        failures.append(
            "A chain is stuck, so R-hat is undefined. Raise `warmup`, or reparametrise."
        )
    elif rhat_max >= diagnostics.MAX_RHAT:
        failures.append(f"R-hat is {rhat_max:.3f}, not below {diagnostics.MAX_RHAT}. {advice}")
    for kind, ess in {"bulk": ess_min, "tail": ess_tail_min}.items():
        if ess < diagnostics.MIN_ESS:
            failures.append(f"The {kind} ESS is {ess:.0f}, below {diagnostics.MIN_ESS}. {advice}")
    if divergences:
        failures.append(f"{divergences} transitions diverged. Raise `target_acceptance`.")
    return failures


def _describe(draws: np.ndarray) -> dict[str, Any]:
    draws = draws.astype(float)
    quantiles = np.quantile(draws, [0.025, 0.1587, 0.5, 0.8413, 0.975]).tolist()
    return {
        "mean": float(draws.mean()),
        "std": float(draws.std(ddof=1)),
        "median": quantiles[2],
        "interval_68": quantiles[1::2],
        "interval_95": quantiles[::4],
    }
