"""The power in the steps of n(z) that a redshift grid cannot resolve.

A step has power at every radial wavenumber. The grids hold n(z) with smoothed steps, which changes
only the products of two n(z), and only near the steps. That change has a closed form.
"""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxemu._core.numerics import as_float, einsum, matmul
from jaxemu.cosmology.power.linear import log_linear_power
from jaxemu.lensing.projection.grids import LimberGrids
from jaxemu.lensing.projection.limber import CosmologyTables, Kernels

_FREQUENCY_EDGES = np.geomspace(2.0, 1e5, 49)  # Radial wavenumbers, in radians per unit redshift.


class Steps(NamedTuple):
    """How the steps of the grids enter the kernels."""

    factors: Kernels
    """The kernels per unit n(z)."""
    shifts: Array
    """The photo-z shift of every bin."""


def compute_jump_weights(
    tables: CosmologyTables,
    grids: LimberGrids,
    steps: Steps,
    terms: Sequence[int | None],
    pairs: np.ndarray,
) -> Array:
    """Compute what the steps add to `compute_pair_weights`.

    Args:
        tables: The tabulated cosmology.
        grids: Grids that have `jumps`.
        steps: Their factors and shifts.
        terms: For both bins of a pair, an index into `Kernels.loops`, or None for matter.
        pairs: Indices of bins, with shape (pair, 2).

    Returns:
        Weights of shape (pair, shell).
    """
    jumps, (factors, shifts) = grids.jumps, steps
    amplitudes = [factors.density if x is None else factors.loops[x][0] for x in terms]
    deficit = jumps.compute_overlap_deficit(shifts, grids.jump_sigma)
    first, second = np.eye(len(shifts))[:, jumps.bin_index][pairs.T]
    # Each pair of steps deposits half of its deficit at either step.
    by_step = (first * matmul(second, deficit) + second * matmul(first, deficit)) / 2
    overlap = matmul(by_step, jnp.exp(_compute_log_profiles(grids, shifts)))
    product = amplitudes[0][pairs[:, 0]] * amplitudes[1][pairs[:, 1]] * overlap
    return matmul(product / tables.dchi_dz, grids.quadrature)


def compute_jump_clustering(
    tables: CosmologyTables, grids: LimberGrids, terms: Steps, bins: np.ndarray
) -> Array:
    """Compute what the lenses' steps add to the exact minus the Limber clustering spectra.

    The unresolved radial wavelengths are far shorter than the distance, so the sky is flat: a mode
    has the power (b + f mu^2)^2 P(k), where Limber gives it b^2 P((l + 1/2) / chi).

    Args:
        tables: The tabulated cosmology.
        grids: Grids that have `jumps`.
        terms: Their factors and shifts.
        bins: The indices of the lens bins.

    Returns:
        Spectra of shape (lens bin, lens bin, multipole node).
    """
    jumps, shifts, factors = grids.jumps, terms.shifts, terms.factors.select(bins)
    steps = np.flatnonzero(np.isin(jumps.bin_index, bins))
    membership = np.equal.outer(bins, jumps.bin_index[steps]).astype(float)

    # The cross-spectrum of two steps, cos(q dz) / q^2, is integrated over each interval in q.
    q, q_width = np.sqrt(_FREQUENCY_EDGES[1:] * _FREQUENCY_EDGES[:-1]), np.diff(_FREQUENCY_EDGES)
    weights, variances = (
        x[:, steps[:, None], steps, None] for x in jumps.get_pair_mixture(grids.jump_sigma)
    )
    unresolved = np.sum(weights * np.exp(-variances * q**2 / 2), axis=0) * q_width / (np.pi * q**2)
    separation = jumps.compute_separations(shifts)[steps[:, None], steps, None]
    cosine = jnp.cos(separation * (_FREQUENCY_EDGES[:-1] + q_width / 2))
    cosine *= jnp.sinc(separation * q_width / (2 * np.pi))
    spectrum = einsum("bt,stq->sbq", membership, unresolved * cosine)

    # Values at each step are averages over its profile, which vary smoothly with the shift.
    log_profiles = _compute_log_profiles(grids, shifts)[steps, 1:]
    visible_fraction = grids.kernel_redshifts.step * jnp.sum(jnp.exp(log_profiles), axis=1)
    log_growth = matmul(grids.build_power_matrix(grids.kernel_redshifts.nodes), tables.log_growth)
    profiles = jax.nn.softmax(log_profiles).T
    radial_tables = jnp.stack([tables.chi, tables.dchi_dz, log_growth])[:, 1:]
    chi, dchi_dz, log_growth = matmul(radial_tables, profiles)[..., None, None]
    bias, rate = matmul(jnp.stack([factors.density, -factors.velocity])[..., 1:], profiles)

    # The axes are now (step, multipole node, q).
    transverse, radial = np.exp(grids.multipoles.nodes)[:, None] / chi, q / dchi_dz
    k_squared = transverse**2 + radial**2
    log_power = log_linear_power(tables.cosmology, grids.log_k.nodes, np.zeros(1))[0]
    splines = grids.log_k.local_coefficients(log_power)
    exact, limber = (
        jnp.exp(grids.log_k.gather(splines, jnp.clip(log_k, grids.log_k.start, grids.log_k.stop)))
        for log_k in (jnp.log(k_squared) / 2, jnp.log(transverse))
    )
    mu_squared = radial**2 / k_squared
    scale = visible_fraction[:, None, None] * jnp.exp(2 * log_growth) / (chi**2 * dchi_dz)
    powers = scale * jnp.stack([exact - limber, mu_squared * exact, mu_squared**2 * exact])
    own_bias, own_rate = (jnp.sum(membership * x, axis=0) for x in (bias, rate))
    products = jnp.stack([own_bias * bias, own_bias * rate + own_rate * bias, own_rate * rate])
    by_step = einsum("ibs,isbl->sbl", products, einsum("sbq,islq->isbl", spectrum, powers))
    change = einsum("as,sbl->abl", membership, by_step)
    return (change + change.transpose(1, 0, 2)) / 2


def _compute_log_profiles(grids: LimberGrids, shifts: Array) -> Array:
    """The logarithm of a unit Gaussian about each shifted step, with shape (step, kernel z)."""
    z, sigma = as_float(grids.jumps.z) + shifts[grids.jumps.bin_index], grids.jump_sigma[:, None]
    distance = (z[:, None] - grids.kernel_redshifts.nodes) / sigma
    return -(distance**2) / 2 - np.log(sigma * np.sqrt(2 * np.pi))
