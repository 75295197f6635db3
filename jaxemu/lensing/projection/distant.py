"""The Limber integral beyond the shells, for pairs of tracers that reach last scattering."""

from collections.abc import Callable, Sequence

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxemu._core.numerics import Values, matmul
from jaxemu.cosmology import growth
from jaxemu.cosmology.background import compute_unchecked_comoving_distance, expansion_rate
from jaxemu.cosmology.constants import HUBBLE_DISTANCE
from jaxemu.cosmology.parameters import Cosmology
from jaxemu.lensing.projection.grids import LimberGrids
from jaxemu.lensing.projection.limber import evaluate_at_multipoles, select_rows
from jaxemu.lensing.redshifts import MAX_Z
from jaxemu.lensing.tracers.base import RadialTables, Tracer
from jaxemu.model import Params

MAX_POWER_Z = 10.0
"""Beyond it the spectrum keeps its shape, and follows the growth equation."""


def compute_distant_spectra(
    c: Cosmology,
    params: Params,
    grids: LimberGrids,
    tracers: Sequence[Tracer],
    pairs: np.ndarray,
    compute_log_power: Callable[[np.ndarray], Values],
) -> Array:
    """Compute the spectra (pair, node) from `grids.distant_z`.

    Args:
        c: The cosmology.
        params: Complete parameters.
        grids: Grids that have `distant_z`.
        tracers: All tracers. Those that end before `MAX_Z` contribute nothing.
        pairs: Indices of their bins, with shape (pair, 2).
        compute_log_power: ln P on `grids.log_k` at redshifts up to `MAX_POWER_Z`.
    """
    z, power_z = grids.distant_z, np.minimum(grids.distant_z, MAX_POWER_Z)
    log_G = growth.log_growth_table(c.growth_side())
    log_growth, power_log_growth = (
        growth.at_redshifts(log_G - log_G[-1], np.minimum(x, growth.START_Z)) - np.log1p(x)
        for x in (z, power_z)
    )
    distinct_z, indices = np.unique(power_z, return_inverse=True)
    log_power = select_rows(compute_log_power(distinct_z), indices)
    log_power += 2 * (log_growth - power_log_growth)[:, None]
    chi, dchi_dz = (
        compute_unchecked_comoving_distance(c, z),
        HUBBLE_DISTANCE / expansion_rate(c, 1 / (1 + z)),
    )
    rate = growth.growth_rate(c, np.minimum(z, growth.START_Z))
    radial = RadialTables(z, chi, dchi_dz, jnp.exp(log_growth), rate, c, jnp.zeros((0, len(z))))
    kernels = []
    for tracer in tracers:
        terms = tracer.compute_kernel_terms(radial, params) if tracer.max_redshift > MAX_Z else ()
        linear = [x.kernel for x in terms if x.field == "matter" and x.bessel_order != 2]
        kernels.append(
            sum(linear, jnp.zeros((tracer.bin_count, len(z)))) * (z < tracer.max_redshift)
        )
    first, second = (select_rows(jnp.concatenate(kernels), rows) for rows in pairs.T)
    power = jnp.exp(evaluate_at_multipoles(grids, chi, grids.log_k.local_coefficients(log_power)))
    return matmul(first * second * (grids.distant_weights / (dchi_dz * chi**2)), power)
