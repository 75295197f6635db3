"""From parameters to a regression's inputs."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Self

import numpy as np

from jaxemu._core.numerics import Values, namespace
from jaxemu._core.ranges import Ranges
from jaxemu._core.static import Tables


@dataclass(frozen=True, eq=False)
class InputScaling(Tables):
    """Eq. 1 of Zhong et al. (2024), but on to [-1, 1], and in the log of some parameters."""

    names: tuple[str, ...]
    bounds: np.ndarray
    """Shape (2, names)."""
    logarithmic: np.ndarray

    @classmethod
    def from_ranges(cls, ranges: Ranges, logarithmic: Collection[str]) -> Self:
        """For the parameters of `ranges` that vary."""
        names = tuple(name for name, (low, high) in ranges.items() if low < high)
        bounds = np.array([ranges[name] for name in names]).T
        return cls(names, bounds, np.array([name in logarithmic for name in names]))

    def __call__(self, values: Values) -> Values:
        """The scaled `values`, which have `names` on their last axis."""
        low, high = self._apply_log(self.bounds)
        return (self._apply_log(values) - (low + high) / 2) * (2 / (high - low))

    def compute_inverse_derivative(self, values: np.ndarray) -> np.ndarray:
        """The derivative of each parameter by its scaled value."""
        return (
            np.where(self.logarithmic, values, 1)
            * np.diff(self._apply_log(self.bounds), axis=0)
            / 2
        )

    def _apply_log(self, values: Values) -> Values:
        if not self.logarithmic.any():
            return values
        xp = namespace(values)
        return xp.where(self.logarithmic, xp.log(xp.where(self.logarithmic, values, 1)), values)
