"""The base class of models that build a cosmology from their parameters."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

from jax import Array

from jaxemu._core.frozen import freeze
from jaxemu._core.ranges import Ranges
from jaxemu.cosmology import named
from jaxemu.cosmology.components import get_defaults
from jaxemu.cosmology.parameters import Cosmology
from jaxemu.model import Model, Params

if TYPE_CHECKING:  # This module imports equinox, which is slow to load.
    from jaxemu.cosmology.modifier import CosmologyModifier


@dataclass(frozen=True, eq=False)
class CosmologicalModel(Model):
    """Adds the parameters of a `CosmologyModifier` to those of a subclass."""

    cosmology: CosmologyModifier | None = field(default=None, kw_only=True)
    """A w(a), linear spectrum or modified growth, whose parameters the model then takes."""

    def __post_init__(self) -> None:
        own_ranges = self._get_own_ranges()
        for parameter in named.check_modifier(self.cosmology):
            if parameter.name in own_ranges:
                raise ValueError(
                    f"{type(self.cosmology).__name__} declares {parameter.name}, which is already"
                    f" a parameter of {type(self).__name__}. Choose another name."
                )

    @property
    def ranges(self) -> Ranges:
        """Every parameter that the model takes, with its valid range."""
        return self._own_and_modifier_ranges

    @property
    def defaults(self) -> Mapping[str, float]:
        """Values of the parameters that may be left out."""
        return get_defaults(named.check_modifier(self.cosmology))

    @property
    def labels(self) -> Mapping[str, str]:
        """LaTeX of the modifier's parameters."""
        return {p.name: p.label for p in named.check_modifier(self.cosmology) if p.label}

    def derived(self, params: Params) -> dict[str, Array]:
        """Omega_m, sigma8 and S8."""
        return named.derived(self._build_cosmology(params))

    @cached_property
    def _own_and_modifier_ranges(self) -> Ranges:
        """Cached under a private name, so that an override of `ranges` can call `super()`."""
        added = {p.name: p.bounds for p in named.check_modifier(self.cosmology)}
        return freeze({**self._get_own_ranges(), **added})

    def _get_own_ranges(self) -> Ranges:
        return named.RANGES

    def _build_cosmology(self, params: Params) -> Cosmology:
        return named.cosmology_of(params, self.cosmology)
