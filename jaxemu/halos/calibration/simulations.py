"""Halo counts measured in an N-body simulation."""

from dataclasses import dataclass, fields, replace
from typing import Self

import jax
import numpy as np
from jax import Array
from jaxtyping import PyTree

from jaxemu._core.numerics import gauss_legendre
from jaxemu._core.static import Tables
from jaxemu._core.whitening import Whitening
from jaxemu.cosmology.parameters import Cosmology, require_cosmology
from jaxemu.halos.mass_functions.base import MassFunction

MIN_HALOS = 20
"""Bins with no more halos than this are too far from Gaussian to fit or to score."""

_NODES = 6
_PADDING = 64  # Boxes with nearly as many bins get the same shapes, and so the same compiled code.


@dataclass(frozen=True, eq=False)
class Box(Tables):
    """The halo counts of one simulation, in bins of M200m over all its snapshots.

    Args:
        cosmology: With scalar parameters.
        volume: In (Mpc/h)^3.
        z: The redshift of each bin, with shape (bins,), as have the next four.
        M_low: Lower bounds in Msun/h.
        M_high: Upper bounds in Msun/h.
        mean_mass: In Msun/h.
        counts: The number of halos.
        covariance: Of the counts, with shape (bins, bins). Snapshots must be uncorrelated.
        jackknife_regions: The number of samples that the covariance was estimated from, if it was.

    Raises:
        TypeError: `cosmology` is a dict instead of a `Cosmology`.
    """

    cosmology: Cosmology
    volume: float
    z: np.ndarray
    M_low: np.ndarray
    M_high: np.ndarray
    mean_mass: np.ndarray
    counts: np.ndarray
    covariance: np.ndarray
    jackknife_regions: int | None = None

    def __post_init__(self) -> None:
        require_cosmology(self.cosmology)
        for name in ("z", "M_low", "M_high", "mean_mass", "counts", "covariance"):
            # Products of integer masses overflow.
            object.__setattr__(self, name, np.asarray(getattr(self, name), float))

    def select(self, kept: np.ndarray) -> Self:
        """With only the bins that are `kept`."""
        names = [f.name for f in fields(self) if np.ndim(getattr(self, f.name)) == 1]
        selected = {name: getattr(self, name)[kept] for name in names}
        return replace(self, covariance=self.covariance[np.ix_(kept, kept)], **selected)

    def well_filled(self) -> Self:
        """With only the bins that have more than `MIN_HALOS`."""
        return self.select(self.counts > MIN_HALOS)

    def precision(self) -> np.ndarray:
        """Inverse covariance, with each snapshot's factor of Hartlap et al. (2007)."""
        return self._hartlap_factors[:, None] * np.linalg.inv(self.covariance)

    def _compute_whitening_matrix(self) -> np.ndarray:
        """W, with W^T W = `precision()`."""
        matrix = np.asarray(Whitening.from_covariance(self.covariance).compute_matrix())
        return np.sqrt(self._hartlap_factors)[:, None] * matrix

    @property
    def _hartlap_factors(self) -> np.ndarray:
        bins, regions = (self.z[:, None] == self.z).sum(axis=1), self.jackknife_regions
        if regions is None:
            return np.ones(len(bins))
        if regions <= bins.max(initial=0) + 2:
            raise ValueError(
                f"jackknife_regions = {regions} must exceed the {bins.max()} bins of a snapshot by"
                " more than 2, or the covariance cannot be inverted."
            )
        return (regions - bins - 2) / (regions - 1)

    def quadrature(self) -> tuple[np.ndarray, np.ndarray]:
        """ln M at nodes within each bin, and their volume times dlnM, with shape (bin, node)."""
        nodes, weights = gauss_legendre(_NODES)
        width = np.log(self.M_high / self.M_low)[:, None]
        return np.log(self.M_low)[:, None] + width * nodes, self.volume * width * weights

    def tabulate(self, function: jax.tree_util.Partial, log_M: np.ndarray) -> PyTree:
        """`function(c, log_M, z)` of shape (z, M, ...), for each bin at its row of `log_M`."""
        size = -(-len(self.z) // _PADDING) * _PADDING
        padded = np.resize(log_M, (size, log_M.shape[1])), np.resize(self.z, size)
        table = _map_over_bins(function, self.cosmology, *padded)
        return jax.tree.map(lambda x: np.asarray(x, float)[: len(self.z), 0], table)

    def predicted_counts(self, mass_function: MassFunction) -> np.ndarray:
        """A mass function's counts in these bins."""
        mass_function.log_dndlnM(
            self.cosmology, np.r_[self.M_low.min(), self.M_high.max()], self.z.max()
        )
        log_M, weights = self.quadrature()
        log_n = self.tabulate(jax.tree_util.Partial(_log_abundance, mass_function), log_M)
        return np.sum(weights * np.exp(log_n), axis=1)


def _log_abundance(hmf: MassFunction, c: Cosmology, log_M: Array, z: Array) -> Array:
    return hmf._compute_log_abundance(c, log_M, z)[0]


@jax.jit
def _map_over_bins(function: jax.tree_util.Partial, c: Cosmology, log_M: Array, z: Array) -> Array:
    return jax.vmap(function, (None, 0, 0))(c, log_M, z[:, None])
