"""Spherical-overdensity mass definitions, such as "200m" and "500c"."""

import re
from typing import NamedTuple, Self

import numpy as np

from jaxemu._core.numerics import Values, as_float
from jaxemu._core.ranges import Limit
from jaxemu.cosmology.background import expansion_rate
from jaxemu.cosmology.parameters import Cosmology

OVERDENSITY_RANGE = (200.0, 3200.0)
"""Of the fits of Tinker et al. (2008, 2010), relative to the mean density."""


class MassDefinition(NamedTuple):
    """A halo is a sphere whose density is `overdensity` times the critical or the mean density."""

    overdensity: float
    is_critical: bool

    @classmethod
    def from_name(cls, name: str) -> Self:
        """Parse a number followed by "c" (critical density), or by "m" or "b" (mean density).

        Raises:
            ValueError: The name has another form, or the overdensity is outside
                `OVERDENSITY_RANGE` in every cosmology.
        """
        low, high = OVERDENSITY_RANGE
        match = re.fullmatch(r"(\d+(?:\.\d+)?)([mbc])", str(name).lower())
        if match is None:
            raise ValueError(
                f"mass_definition = {name!r} must be an overdensity followed by 'm' (mean density)"
                " or 'c' (critical density), such as '200m' or '500c'."
            )
        definition = cls(float(match[1]), match[2] == "c")
        if not 0 < definition.overdensity <= high or (
            definition.overdensity < low and not definition.is_critical
        ):
            raise ValueError(
                f"mass_definition = {name!r} is outside the range of the Tinker fits, which is"
                f" {low:g} to {high:g} times the mean density."
            )
        return definition

    @property
    def name(self) -> str:
        """The canonical spelling."""
        return f"{self.overdensity:.10g}{'c' if self.is_critical else 'm'}"

    def compute_mean_overdensity(self, c: Cosmology, z: Values) -> Values:
        """The overdensity relative to the mean density of CDM + baryons; it broadcasts with `z`."""
        if not self.is_critical:
            return np.array(self.overdensity)
        return self.overdensity * expansion_rate(c, 1 / (1 + z)) ** 2 / (c.Omega_cb * (1 + z) ** 3)

    def get_limits(self, c: Cosmology, z: Values | float) -> list[Limit]:
        """Require an overdensity within `OVERDENSITY_RANGE` at every redshift."""
        if not self.is_critical:
            return []
        return [
            Limit(
                f"The overdensity of {self.name!r} relative to the mean density",
                self.compute_mean_overdensity(c, as_float(z)),
                *OVERDENSITY_RANGE,
                f"of the Tinker fits. It is {self.overdensity:g} / Omega_cb(z), so it depends on"
                " Omega_m and z.",
            )
        ]
