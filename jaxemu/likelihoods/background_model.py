"""The base class of models that depend only on the background cosmology."""

import jax
import numpy as np
from jax import Array

from jaxemu._core.numerics import as_float
from jaxemu._core.ranges import Ranges
from jaxemu._core.static import jit_with_lru_cache
from jaxemu.cosmology import named
from jaxemu.cosmology.model import CosmologicalModel
from jaxemu.cosmology.parameters import Cosmology
from jaxemu.model import Params

_COMPILATION_CACHE_SIZE = 16


class BackgroundModel(CosmologicalModel):
    """Accepts every cosmological parameter, so that one dict serves all probes."""

    @property
    def ignored_names(self) -> tuple[str, ...]:
        """The cosmological parameters that are not in `ranges`."""
        ranges = self.ranges
        return tuple(name for name in (*named.RANGES, "tau") if name not in ranges)

    def derived(self, params: Params) -> dict[str, Array]:
        """No derived parameters."""
        return {}

    def _get_own_ranges(self) -> Ranges:
        return named.BACKGROUND_RANGES

    def _build_cosmology(self, params: Params) -> Cosmology:
        return self._build_background(params, {})

    def _build_background(self, params: Params, placeholders: Params) -> Cosmology:
        """Build the cosmology, with `placeholders` for the unused fields that `params` lacks.

        A modifier receives NaN for those, so that it cannot silently depend on a placeholder.
        """
        c = named.background_of({**placeholders, **params})
        if self.cosmology is None:
            return c
        missing = {name: x for name, x in placeholders.items() if name not in params}
        missing |= named.SPECTRUM_PLACEHOLDERS
        inputs = jax.tree.map(as_float, (c.replace(**dict.fromkeys(missing, np.nan)), dict(params)))
        return self._modify_background(*inputs).replace(**missing)

    @jit_with_lru_cache(_COMPILATION_CACHE_SIZE)
    def _modify_background(self, c: Cosmology, params: Params) -> Cosmology:
        """Under `jit`, a spectrum that the modifier computes from NaN raises no error."""
        assert self.cosmology is not None
        return named.apply_modifier(self.cosmology, c, params).replace(power=None, growth=None)
