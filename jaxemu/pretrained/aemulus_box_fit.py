"""Fitting the multiplicity function to one simulation: Eq. 7 and 8 of McClintock et al. (2019)."""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxemu._core.numerics import gauss_legendre, matmul
from jaxemu.cosmology.parameters import Cosmology
from jaxemu.halos.calibration.simulations import Box
from jaxemu.halos.mass_functions.aemulus_2019 import log_multiplicity
from jaxemu.halos.mass_functions.base import log_jacobian
from jaxemu.halos.peaks import DELTA_C, peaks
from jaxemu.inference.mcmc.nuts import run_nuts
from jaxemu.inference.mcmc.transitions import Draws
from jaxemu.inference.optimisation import fit_laplace_approximations
from jaxemu.inference.target import Target

_NODES = 6
_PADDED_BINS = 160  # Every box has the same shapes, and so the same compiled code.
_TINKER_2008 = np.array([0.0, 1.0, 0.0, 0.5, 1.2, 0.0])


class BoxTables(NamedTuple):
    """All that the counts of a box depend on, but for the six fitted parameters."""

    log_sigma: np.ndarray
    """Shape (node, bin)."""
    halos_per_multiplicity: np.ndarray
    a: np.ndarray
    counts: np.ndarray
    whitening: np.ndarray

    @classmethod
    def from_box(cls, box: Box) -> Self:
        """Tabulate sigma(M) at the quadrature nodes of every bin."""
        z, low, high = (np.resize(x, _PADDED_BINS) for x in (box.z, box.M_low, box.M_high))
        nodes, weights = gauss_legendre(_NODES)
        log_M = np.log(low) + np.log(high / low) * nodes[:, None]
        log_sigma, jacobian = jax.device_get(_tabulate(box.cosmology, log_M, z))
        halos = box.volume * np.exp(jacobian) * np.log(high / low) * weights[:, None]
        padding = (0, _PADDED_BINS - len(box.z))
        whitening = np.pad(box._compute_whitening_matrix(), padding)
        return cls(log_sigma, halos, 1 / (1 + z), np.pad(box.counts, padding), whitening)

    def predicted_counts(self, fit: Array) -> Array:
        """Eq. 8, padded."""
        multiplicity = jnp.exp(log_multiplicity(fit, self.log_sigma, self.a))
        return jnp.sum(self.halos_per_multiplicity * multiplicity, axis=0)

    def log_posterior(self, fit: Array) -> Array:
        """Eq. 7, with flat priors wherever Eq. 2 is defined."""
        chi2 = jnp.sum(matmul(self.whitening, self.predicted_counts(fit) - self.counts) ** 2)
        return jnp.where(jnp.isfinite(chi2), -chi2 / 2, -jnp.inf)

    def peak_heights(self) -> np.ndarray:
        """nu at the middle of each bin, padded."""
        return DELTA_C * np.exp(-self.log_sigma.mean(axis=0))


def sample_box(tables: BoxTables, *, warmup: int, draws: int, seed: int) -> Draws:
    """The posterior of (d1, e0, e1, f0, g0, g1)."""
    target = Target(BoxTables.log_posterior, jax.device_put(tables))
    approximations, _ = fit_laplace_approximations(
        lambda positions, _: target.evaluate(positions), _TINKER_2008[None], max_width=0.3
    )
    return run_nuts(target, approximations, chains=2, warmup=warmup, draws=draws, seed=seed)[0]


@jax.jit
def _tabulate(c: Cosmology, log_M: Array, z: Array) -> tuple[Array, Array]:
    def one_bin(log_M: Array, z: Array) -> tuple[Array, Array]:
        table = peaks(c, log_M, z[None])
        return table.log_sigma[0], log_jacobian(c, log_M, table)[0]

    return jax.vmap(one_bin, (1, 0), 1)(log_M, z)
