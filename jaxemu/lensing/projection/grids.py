"""The grids of a Limber integral, and the constant matrices between them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Self

import numpy as np

from jaxemu._core.numerics import gauss_legendre
from jaxemu._core.splines import SplineGrid
from jaxemu._core.static import Tables
from jaxemu.lensing.redshift_jumps import RedshiftJumps
from jaxemu.lensing.redshifts import MAX_Z, RedshiftBins, build_table_basis
from jaxemu.lensing.tracers.base import Tracer
from jaxemu.lensing.tracers.galaxies import GalaxyTracer
from jaxemu.lensing.tracers.photo_z import MAX_SHIFT

MAX_KERNEL_NODES = 4096

_NEAREST_Z = 0.002
_CHI_RANGE = (5.5, 6e4)  # Mpc/h, from `_NEAREST_Z` to the horizon at Omega_m = 0.01.
_SHELL_OFFSET = 0.03  # Shells are even in ln(z + this): dense nearby, where angles subtend least.
_MAX_STEP = 0.0125  # In z, of the kernels' grid.
_STEP_WITH_JUMPS = 0.003  # The largest cell in z if an n(z) has steps.
_MIN_TRACED_STEP = 0.005  # A traced n(z) cannot be inspected, so its table's step is taken.
_LOST_POWER = 2e-4  # The fraction of the integral of n(z)^2 that the kernels' grid may miss.
_DEFAULT_DEPTH = 3.0  # In z, of the shells, if every tracer reaches beyond `MAX_Z`.
_DISTANT_NODE_COUNT = 24


@dataclass(frozen=True, eq=False)
class LimberGrids(Tables):
    """Each factor of the integrand is tabulated only as finely as it varies."""

    kernel_redshifts: SplineGrid
    """Redshifts for the tracers' kernels, from 0."""
    shells: SplineGrid
    """ln(z + 0.03) at which spectra are projected on to angles."""
    power_redshifts: SplineGrid
    """ln(1 + z) at which P(k) is computed, out to the end of the n(z) tables."""
    multipoles: SplineGrid
    """ln(l + 1/2)."""
    padded: SplineGrid
    """`kernel_redshifts`, with room for photo-z shifts at both ends."""
    distributions: tuple[np.ndarray, ...]
    """For each tracer, the spline coefficients on `padded` of its bins' n(z).

    For a traced n(z) they are those of each row of its table."""
    jumps: RedshiftJumps
    """The steps of those n(z), with the bins of all tracers numbered consecutively.

    They are smoothed in `distributions`."""
    jump_sigma: np.ndarray
    """The smoothing scale of each step, in z."""
    distant_z: np.ndarray
    """Quadrature nodes beyond `kernel_redshifts`, if a tracer reaches beyond `MAX_Z`."""
    distant_weights: np.ndarray

    @classmethod
    def from_tracers(
        cls, tracers: Sequence[Tracer], multipoles: SplineGrid, accuracy: float
    ) -> Self:
        """Build grids for `tracers`, with `accuracy` times the usual density."""
        samples = [x.redshifts if isinstance(x, GalaxyTracer) else None for x in tracers]
        depths = [tracer.max_redshift for tracer in tracers]
        depth = max((z for z in depths if z <= MAX_Z), default=_DEFAULT_DEPTH)
        z_max, step = depth + MAX_SHIFT, _MAX_STEP
        for bins in samples:
            if bins is not None and bins.is_traced:
                step = min(step, max(np.median(np.diff(bins.z)), _MIN_TRACED_STEP))
        parts = [RedshiftJumps.create_empty() if x is None else x.jumps for x in samples]
        jumps = RedshiftJumps.concatenate(parts, [tracer.bin_count for tracer in tracers])
        sigma_in_cells = compute_sigma_in_cells(jumps)
        if len(jumps):
            step = max(min(jumps.z.min() / 30, _STEP_WITH_JUMPS), z_max / 1000)
            z_max = max(z_max, max(jumps.z + 6 * sigma_in_cells * step / accuracy) + MAX_SHIFT)
            depth = max(depth, min(jumps.z.max() + MAX_SHIFT, MAX_Z))

        stretch = max([1, *(x.photo_z.max_stretch for x in tracers if isinstance(x, GalaxyTracer))])
        concrete = [bins for bins in samples if bins is not None and not bins.is_traced]
        cell_count = max(int(z_max / step), 64)
        while True:
            kernel_grid, padded = _build_kernel_grids(z_max, int(cell_count * accuracy) + 1)
            tables = {id(bins): _project_distributions(bins, padded) for bins in concrete}
            if all(_is_resolved(bins, tables[id(bins)], padded) for bins in concrete):
                break
            cell_count = int(1.5 * cell_count)
        if stretch > 1:  # An n(z) that is narrowed needs a finer grid.
            kernel_grid, padded = _build_kernel_grids(z_max, int(kernel_grid.size * stretch))
            tables = {}
        distributions = tuple(
            np.empty((0, padded.size + 2))
            if bins is None
            else (tables[id(bins)] if id(bins) in tables else _project_distributions(bins, padded))
            @ padded.prefilter.T
            for bins in samples
        )
        near, far = np.log(np.array([_NEAREST_Z, z_max]) + _SHELL_OFFSET)
        return cls(
            kernel_grid,
            SplineGrid(near, far, int(accuracy * max((far - near) / 0.075, 24))),
            SplineGrid(0.0, np.log1p(depth), int(accuracy * (4 + np.log1p(depth) / 0.09)) + 2),
            multipoles,
            padded,
            distributions,
            jumps,
            sigma_in_cells * kernel_grid.step,
            *_build_distant_quadrature(z_max, max(depths), accuracy),
        )

    @property
    def shell_z(self) -> np.ndarray:
        """Redshifts of `shells`."""
        return np.exp(self.shells.nodes) - _SHELL_OFFSET

    @property
    def power_z(self) -> np.ndarray:
        """Redshifts of `power_redshifts`."""
        return np.expm1(self.power_redshifts.nodes)

    def build_power_matrix(self, z: np.ndarray) -> np.ndarray:
        """Interpolation from `power_z` to `z`. Tails shifted past the last see a straight line."""
        grid, time = self.power_redshifts, np.log1p(z)
        excess, last = np.maximum(time - grid.stop, 0)[:, None] / grid.step, np.eye(grid.size)[-2:]
        return grid.matrix(np.minimum(time, grid.stop)) + excess * (last[1] - last[0])

    def build_shell_matrix(self, z: np.ndarray) -> np.ndarray:
        """Interpolation from `shells` to `z`, held constant nearer than the first shell."""
        return self.shells.matrix(np.log(np.maximum(z, _NEAREST_Z) + _SHELL_OFFSET))

    @cached_property
    def log_k(self) -> SplineGrid:
        """Wavenumbers with the spacing of `multipoles`, so that each shell reads a shifted run."""
        step, start = self.multipoles.step, self.multipoles.start - np.log(_CHI_RANGE[1])
        size = self.multipoles.size + int(np.log(_CHI_RANGE[1] / _CHI_RANGE[0]) / step) + 2
        return SplineGrid(start, start + step * (size - 1), size)

    @cached_property
    def quadrature(self) -> np.ndarray:
        """Matrix (kernel z, shell) that integrates over z the product of splines on both grids."""
        grid = self.kernel_redshifts
        u = self.shells.midpoints(40 * grid.size // self.shells.size + 8)
        z, dz = np.exp(u) - _SHELL_OFFSET, np.exp(u) * (u[1] - u[0])
        overlap = grid.sparse_basis(z).T @ self.shells.sparse_basis(u).multiply(dz[:, None])
        return grid.prefilter.T @ overlap.toarray() @ self.shells.prefilter


def _build_kernel_grids(z_max: float, size: int) -> tuple[SplineGrid, SplineGrid]:
    if size > MAX_KERNEL_NODES:
        raise ValueError(
            f"n(z) has features finer than {MAX_KERNEL_NODES} redshifts can resolve; smooth it, or"
            " end its table at a lower redshift."
        )
    grid = SplineGrid(0.0, z_max, size)
    margin = int(MAX_SHIFT / grid.step) + 2
    return grid, SplineGrid(-margin * grid.step, z_max + margin * grid.step, size + 2 * margin)


def compute_sigma_in_cells(jumps: RedshiftJumps) -> np.ndarray:
    """Compute each step's smoothing, which widens with z as the cells beyond Limber do."""
    return np.clip(4 * jumps.z * (1 + jumps.z / 3), 2.5, 8)


def _project_distributions(bins: RedshiftBins, padded: SplineGrid) -> np.ndarray:
    if bins.is_traced:
        return padded.project(build_table_basis(bins.z), samples=8)
    sigma = compute_sigma_in_cells(bins.jumps) * padded.step
    smooth = partial(bins.jumps.compute_smoothing_change, bin_count=len(bins), sigma=sigma)
    return padded.project(lambda z: bins(z) + smooth(z), samples=8)


def _is_resolved(bins: RedshiftBins, table: np.ndarray, padded: SplineGrid) -> bool:
    sigma = compute_sigma_in_cells(bins.jumps) * padded.step
    kept = padded.step * np.sum(table**2, axis=1) + bins.jumps.compute_lost_power(len(bins), sigma)
    return bool((np.abs(1 - kept / bins.integrate_square()) < _LOST_POWER).all())


def _build_distant_quadrature(
    start: float, stop: float, accuracy: float
) -> tuple[np.ndarray, np.ndarray]:
    """Gauss-Legendre nodes in (1 + z)^(-1/2), which is linear in chi when matter dominates."""
    if stop <= start:
        return np.empty(0), np.empty(0)
    nodes, weights = gauss_legendre(int(_DISTANT_NODE_COUNT * accuracy))
    near, far = (1 + start) ** -0.5, (1 + stop) ** -0.5
    u = near + (far - near) * nodes
    return u**-2 - 1, 2 * (near - far) * weights / u**3
