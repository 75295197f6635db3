"""The choices in which codes differ."""

from dataclasses import dataclass

import numpy as np
from jax import Array

from jaxemu._core.numerics import Values
from jaxemu.cosmology.parameters import Cosmology
from jaxemu.lensing.projection.grids import LimberGrids
from jaxemu.lensing.projection.limber import CosmologyTables, Kernels
from jaxemu.lensing.statistics.base import compute_shear_factor

GROWTH_K = 0.01
"""The wavenumber in h/Mpc at which D(z) is read from the linear spectrum.

It is far inside the horizon, so dark energy is smooth, and amid the scales where Limber fails.
"""


@dataclass(frozen=True)
class Convention:
    """The textbook choices. A subclass reproduces another code."""

    max_exact_multipole = np.inf
    """The l + 1/2 above which clustering takes Limber's approximation."""

    def compute_shear_factor(self, ell: np.ndarray) -> np.ndarray:
        """Compute what each tracer of spin 2 adds to a statistic's weights."""
        return compute_shear_factor(ell)

    def compute_log_growth_k(self, c: Cosmology) -> Values:
        """Compute ln(k / (h/Mpc)) at which D(z) is read, with shape (1,)."""
        return np.log([GROWTH_K])

    def adjust_auto_spectra(
        self, change: Array, tables: CosmologyTables, grids: LimberGrids, kernels: Kernels
    ) -> Array:
        """Adjust the exact minus the Limber spectrum (bin, node) of each row of `kernels`."""
        return change
