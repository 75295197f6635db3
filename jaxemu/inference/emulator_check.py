"""The verdict on an emulated chain, from its importance weights under the exact model."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

MAX_SHIFT = 0.1
"""Of any mean under the exact model, in standard deviations."""
MAX_ERROR_CHANGE = 0.1
"""The fractional change of any standard deviation."""

_MAX_PARETO_K = 0.7
# Weights that are all near 1 can have any k, which then describes only their rounding errors.
_NEGLIGIBLE_WEIGHT = 5.0


class EmulatorCheck(NamedTuple):
    """How the exact model changes a chain."""

    shifts: Mapping[str, float]
    """The change of each mean, in standard deviations of the chain."""
    error_ratios: Mapping[str, float]
    """Each standard deviation under the exact model, over that of the chain."""
    efficiency: float
    """The fraction of the effective sample size that is left."""
    pareto_k: float
    """The shape of the tail of the weights (Vehtari et al. 2024)."""
    max_weight: float
    """Relative to the mean."""

    def list_failures(self) -> list[str]:
        """The reason why the chain does not represent the exact posterior, if there is one."""
        advice = "Sample the exact model, or train the emulator on more or nearer points."
        changes = {name: ratio - 1 for name, ratio in self.error_ratios.items()}
        if (name := _find_largest(self.shifts, MAX_SHIFT)) is not None:
            return [
                f"The exact model moves the mean of {name} by {self.shifts[name]:.2f} sigma, above"
                f" the limit of {MAX_SHIFT}. {advice}"
            ]
        if (name := _find_largest(changes, MAX_ERROR_CHANGE)) is not None:
            return [
                f"The exact model changes the error of {name} by {changes[name]:+.0%}, above the"
                f" limit of {MAX_ERROR_CHANGE:.0%}. {advice}"
            ]
        if self.pareto_k > _MAX_PARETO_K and self.max_weight >= _NEGLIGIBLE_WEIGHT:
            return [
                "The emulated draws are too far from the exact posterior to be checked: a few"
                f" dominate the weights (Pareto k = {self.pareto_k:.2f}). {advice}"
            ]
        return []

    def summarise(self) -> dict[str, Any]:
        """Plain Python, ready for JSON."""
        return self._asdict() | {"pareto_k": self.pareto_k if np.isfinite(self.pareto_k) else None}


def _find_largest(values: Mapping[str, float], limit: float) -> str | None:
    """The name of the value of largest magnitude, if that exceeds `limit`."""
    names = [name for name, value in values.items() if abs(value) > limit]
    return max(names, key=lambda name: abs(values[name]), default=None)
