"""What Limber's approximation misses in galaxy clustering, redshift-space distortions included.

The linear part is integrated exactly, and the nonlinear rest stays with Limber (Fang et al. 2020).
At k = (l + 1/2) / chi, the exact Bessel transform of a kernel is that kernel smoothed along
ln(chi). The smoothing is a product in Fourier space, and it vanishes at high l.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import jax.numpy as jnp
import numpy as np
import scipy
from jax import Array

from jaxemu._core.numerics import einsum, matmul
from jaxemu._core.ranges import Limit
from jaxemu._core.splines import SplineGrid
from jaxemu._core.static import Tables
from jaxemu.cosmology.power.linear import log_linear_power
from jaxemu.lensing.projection.grids import LimberGrids, compute_sigma_in_cells
from jaxemu.lensing.projection.limber import CosmologyTables, Kernels, compute_growth
from jaxemu.lensing.tracers.galaxies import GalaxyTracer

_CHI_RANGE = (3.0, 2.5e4)  # Mpc/h. It is wide enough that the smoothing does not wrap around.
_MULTIPOLE_STEP = 0.18  # In ln(l + 1/2).
_LOST_POWER = 2e-3  # The share of the integral of n(z)^2 that the distance grid may miss.
_MAX_REFINEMENT = 256
_MAX_STEP_REFINEMENT = 64
_NODES_PER_PERIOD = 2.5
_TRACED_REFINEMENT = 16  # It resolves a Gaussian n(z) with a width of 1% of its redshift.


@dataclass(frozen=True, eq=False)
class BesselGrids(Tables):
    """The constants of the exact integral."""

    log_chi: np.ndarray
    log_k: np.ndarray
    wavenumber: np.ndarray
    """Index into `log_k` of (l + 1/2) / chi, with shape (multipole, chi)."""
    filters: np.ndarray
    """Of the density and of the velocity, with shape (2, multipole, frequency)."""
    to_nodes: np.ndarray
    """Interpolates from the multipoles here to those of the Limber grids."""

    @classmethod
    def from_samples(
        cls,
        samples: Sequence[GalaxyTracer],
        limber: LimberGrids,
        accuracy: float,
        max_multipole: float,
    ) -> Self:
        """Build grids that resolve `samples`, with `accuracy` times the usual density."""
        ell_step = _MULTIPOLE_STEP / accuracy
        refinement = max(_compute_refinement(sample, limber) for sample in samples)
        step = ell_step / refinement
        size = scipy.fft.next_fast_len(int(np.log(_CHI_RANGE[1] / _CHI_RANGE[0]) / step), real=True)
        log_chi = np.log(_CHI_RANGE[1]) - step * np.arange(size)[::-1]

        # Limber holds far above the highest frequency in ln(chi), and the rest falls as 1 / l^2.
        start = limber.multipoles.start
        count = int((np.log(6 * np.pi / step) - start) / ell_step) + 1
        count = int(min(count, (np.log(max_multipole) - start) / ell_step + 2))
        multipoles = SplineGrid(start, start + ell_step * (count - 1), count)
        nodes = limber.multipoles.nodes
        fade = np.exp(-3 * np.maximum(nodes - multipoles.stop, 0))
        to_nodes = fade[:, None] * multipoles.matrix(np.minimum(nodes, multipoles.stop))

        wavenumber = refinement * np.arange(count)[:, None] + np.arange(size)[::-1]
        log_k = start - log_chi[-1] + step * np.arange(wavenumber.max() + 1)
        frequencies = 2 * np.pi * np.fft.rfftfreq(size, step)
        filters = _compute_bessel_filters(np.exp(multipoles.nodes)[:, None] - 0.5, frequencies)
        return cls(log_chi, log_k, wavenumber, filters, to_nodes.T)


def compute_exact_minus_limber(
    tables: CosmologyTables,
    limber: LimberGrids,
    grids: BesselGrids,
    kernels: Kernels,
    *,
    cross: bool,
) -> Array:
    """Compute what to add to Limber's spectra of the density and velocity terms of `kernels`.

    Both spectra take P(k, 0) D(z)^2, so that an error in D only rescales their difference.

    Returns:
        Shape (bin, bin, multipole node) if `cross`, and else (bin, multipole node).
    """
    grid, chi = limber.kernel_redshifts, np.exp(grids.log_chi)
    growth = compute_growth(tables, limber, grid.nodes)
    sources = jnp.stack([kernels.density, kernels.velocity]) * (growth / tables.dchi_dz)
    z = jnp.interp(chi, tables.chi, grid.nodes)
    resampled = grid.gather(grid.local_coefficients(sources), z)
    transformed = jnp.fft.rfft(resampled)[:, :, None] * grids.filters[:, None]
    exact = jnp.fft.irfft(transformed[0] + transformed[1], len(chi))

    power = jnp.exp(log_linear_power(tables.cosmology, grids.log_k, np.zeros(1))[0])
    weights = power[grids.wavenumber] * (np.gradient(grids.log_chi) / chi)
    density = resampled[0]
    if cross:
        change = einsum("alx,blx,lx->abl", exact, exact, weights)
        change -= einsum("ax,bx,lx->abl", density, density, weights)
    else:
        change = jnp.sum((exact**2 - density[:, None] ** 2) * weights, axis=-1)
    return matmul(change, grids.to_nodes)


def _compute_bessel_filters(ell: np.ndarray, frequency: np.ndarray) -> np.ndarray:
    """Mellin transforms of j_l and of its second derivative, over their limit at high l."""
    s = 1 + 1j * frequency
    log_gamma = scipy.special.loggamma((ell + s) / 2) - scipy.special.loggamma((3 + ell - s) / 2)
    density = np.exp(log_gamma + (s - 1.5) * np.log(2) + (1.5 - s) * np.log(ell + 0.5))
    return np.stack([density, density * (s - 1) * (s - 2) / ((ell + s - 2 + 1e-9) * (3 + ell - s))])


def get_resolution_limit(sample: GalaxyTracer, accuracy: float) -> Limit:
    """Return the check that the distance grid resolves a traced n(z)."""
    z, frequencies = _build_probe_grid()
    highest = _TRACED_REFINEMENT * accuracy / (_NODES_PER_PERIOD * _MULTIPOLE_STEP)
    power = jnp.abs(jnp.fft.rfft(sample.redshifts(z))) ** 2
    lost = power[:, frequencies > highest].sum(axis=1) / power.sum(axis=1)
    name = f"The fraction of n(z)^2 of {sample.name!r} that the grid beyond Limber loses"
    return Limit(name, lost, 0, _LOST_POWER, "of a traced n(z). Raise `accuracy`.")


def _build_probe_grid() -> tuple[np.ndarray, np.ndarray]:
    """Redshifts that are even in ln(z / (1 + z / 3)), and the frequencies of their transform.

    That variable stands in for ln(chi), so that the grid does not depend on cosmology.
    """
    u, step = np.linspace(-7, 1, 8192, retstep=True)
    return 1 / (np.exp(-u) - 1 / 3), np.fft.rfftfreq(len(u), step)


def _compute_refinement(sample: GalaxyTracer, limber: LimberGrids) -> int:
    """How many distances a step in multipole needs, for the sharpest bin."""
    lenses, stretch = sample.redshifts, sample.photo_z.max_stretch
    if lenses.is_traced:
        return int(_TRACED_REFINEMENT * stretch)
    (z, frequencies), jumps = _build_probe_grid(), lenses.jumps
    sigma = compute_sigma_in_cells(jumps) * limber.kernel_redshifts.step
    n = lenses(z) + jumps.compute_smoothing_change(z, len(lenses), sigma)
    power = np.abs(np.fft.rfft(n)) ** 2
    resolved = np.cumsum(power, axis=1) / power.sum(axis=1, keepdims=True)
    highest = frequencies[np.argmax(resolved.min(axis=0) > 1 - _LOST_POWER)]
    refinement = _NODES_PER_PERIOD * highest * stretch * _MULTIPOLE_STEP
    if refinement > _MAX_REFINEMENT:
        raise ValueError(
            f"n(z) of the sample {sample.name!r} has features that are too narrow for the integral"
            " beyond Limber. Smooth it, or set limber=True."
        )
    # A smoothed step needs 1.5 nodes in each sigma, or its aliases ripple as dz_lens changes.
    for_steps = 1.5 * jumps.z * (1 + jumps.z / 3) / sigma * _MULTIPOLE_STEP
    return int(np.ceil(max([6, refinement, *np.minimum(for_steps, _MAX_STEP_REFINEMENT)])))
