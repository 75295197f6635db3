"""Every way in which CosmoLike (v4.11) departs from the textbook calculation."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxemu._core.numerics import as_float, matmul
from jaxemu.cosmology.parameters import Cosmology
from jaxemu.cosmology.power.linear import log_linear_power
from jaxemu.lensing.projection.convention import Convention
from jaxemu.lensing.projection.grids import LimberGrids
from jaxemu.lensing.projection.limber import CosmologyTables, Kernels, compute_shell_power

_GROWTH_K = 5e-4  # In 1/Mpc. This is the horizon scale, where dark energy clusters.
_BLOCK_ENDS = np.arange(16, 150, 16)  # In l + 1/2.
_TOLERANCE = 0.01


class CosmoLikeConvention(Convention):
    """For comparisons with that code. With it, w jumps as the parameters change."""

    max_exact_multipole = _BLOCK_ENDS[-1]

    def compute_shear_factor(self, ell: np.ndarray) -> np.ndarray:
        """Compute the textbook factor times the root of (l - 1)(l + 2) / (l (l + 1))."""
        ratio = (ell - 1) * (ell + 2) / (ell * (ell + 1))
        return super().compute_shear_factor(ell) * np.sqrt(ratio)

    def compute_log_growth_k(self, c: Cosmology) -> Array:
        """Compute ln(k / (h/Mpc)) of the horizon scale."""
        return jnp.log(_GROWTH_K / c.h)[None]

    def adjust_auto_spectra(
        self, change: Array, tables: CosmologyTables, grids: LimberGrids, kernels: Kernels
    ) -> Array:
        """Apply its two departures beyond Limber.

        It subtracts the Limber spectrum of P(k, z), not of P(k, 0) D(z)^2. And it keeps the result
        up to the first block of 16 multipoles that ends within 1% of Limber, or else to l = 143.
        """
        log_linear = log_linear_power(tables.cosmology, grids.log_k.nodes, grids.power_z)
        log_separable = log_linear[0] + 2 * tables.log_growth[:, None]
        linear, separable, nonlinear = (
            compute_shell_power(tables._replace(log_power=table), grids)
            for table in (log_linear, log_separable, tables.log_power)
        )
        weights = matmul(kernels.density**2 / tables.dchi_dz, grids.quadrature)
        change += matmul(weights, separable - linear)

        # Its test for 1% is against a Limber spectrum with velocities, which can tip the balance.
        grid = grids.multipoles
        tested = grid.matrix(np.minimum(np.log(_BLOCK_ENDS - 0.5), grid.stop)).T
        velocity, factors = _expand_velocity(tables, grids, -kernels.velocity, _BLOCK_ENDS - 0.5)
        cross_weights = matmul(2 * kernels.density * velocity, grids.quadrature)
        terms = matmul(cross_weights, matmul(linear, tested))
        excess = matmul(change, tested) - jnp.sum(terms * factors[:, None], axis=0)
        threshold = _TOLERANCE * matmul(matmul(weights, nonlinear), tested)
        is_last = (jnp.abs(excess) < threshold) | (_BLOCK_ENDS[-1] == _BLOCK_ENDS)
        steps = grid.project(lambda x: 1.0 * (x < np.log(_BLOCK_ENDS)[:, None]))
        return change * as_float(steps)[jnp.argmax(is_last, axis=1)]


def _expand_velocity(
    tables: CosmologyTables, grids: LimberGrids, kernel: Array, nu: np.ndarray
) -> tuple[Array, np.ndarray]:
    """Its Limber kernel of the distortions, as a Taylor series in 1 / nu = 1 / (l + 1/2).

    With v = f n dz/dchi, that is near v(chi) - far v(chi + chi / nu). Returns the terms
    (order, bin, z) and their factors (order, nu).
    """
    terms = [kernel / tables.dchi_dz]
    for _ in range(2):
        slope = jnp.asarray(jnp.gradient(terms[-1], grids.kernel_redshifts.step, axis=1))
        terms.append(slope / tables.dchi_dz)
    near, far = (1 + 8 * nu) / (2 * nu + 1) ** 2, 4 * np.sqrt(2 * nu + 1) / (2 * nu + 3) ** 1.5
    factors = np.array([near - far, -far / nu, -far / nu**2 / 2])
    return jnp.stack([term * tables.chi**order for order, term in enumerate(terms)]), factors
