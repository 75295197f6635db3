"""The pieces of Limber's C_ab(l) = integral dchi W_a W_b P((l + 1/2) / chi, z) / chi^2."""

from collections.abc import Mapping
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxemu._core.numerics import Values, einsum, matmul
from jaxemu.cosmology.parameters import Cosmology
from jaxemu.lensing.projection.grids import LimberGrids


class CosmologyTables(NamedTuple):
    """All that the integral needs from cosmology, on the grids."""

    chi: Values
    """Comoving distance at the kernels' redshifts."""
    dchi_dz: Values
    shell_chi: Values
    log_power: Values
    """ln P with shape (power_z, log_k)."""
    log_growth: Values
    """ln(D / D(0)) at `power_z`."""
    cosmology: Cosmology


class Kernels(NamedTuple):
    """The terms of all tracers, summed by kind. Each has shape (bin of any tracer, kernel z)."""

    matter: Array
    """The density and lensing terms together."""
    density: Array
    velocity: Array
    loops: tuple[tuple[Array, Mapping[str, Array]], ...]
    """Each term of second-order fields, with their coefficients."""
    has_velocity: bool

    def select(self, rows: np.ndarray) -> Kernels:
        """Return the linear terms of some bins."""
        matter, density, velocity = (
            jnp.asarray(select_rows(x, rows)) for x in (self.matter, self.density, self.velocity)
        )
        return Kernels(matter, density, velocity, (), self.has_velocity)


def select_rows(array: Values, rows: np.ndarray) -> Values:
    """Select by a slice, or by a product with a 0/1 matrix; a gather differentiates slowly."""
    if (np.diff(rows) == 1).all():
        return array[rows[0] : rows[-1] + 1]
    return matmul(np.eye(len(array))[rows], array)


def compute_shell_power(tables: CosmologyTables, grids: LimberGrids) -> Array:
    """Compute P((l + 1/2) / chi, z) / chi^2 with shape (shell, multipole node)."""
    coefficients = grids.log_k.local_coefficients(tables.log_power)
    at_shells = matmul(grids.build_power_matrix(grids.shell_z), coefficients)
    log_power = evaluate_at_multipoles(grids, tables.shell_chi, at_shells)
    return jnp.exp(log_power - 2 * jnp.log(tables.shell_chi)[:, None])


def evaluate_at_multipoles(grids: LimberGrids, chi: Values, splines: Array) -> Array:
    """Evaluate `splines` in ln k, of shape (chi, ..., k), at k = (l + 1/2) / `chi`."""
    shifts = grids.multipoles.start - jnp.log(chi) - grids.log_k.start
    read = jax.vmap(lambda row, shift: grids.log_k.shift(row, shift, grids.multipoles.size))
    return read(splines, shifts)


def compute_growth(tables: CosmologyTables, grids: LimberGrids, z: np.ndarray) -> Array:
    """Compute D(z) / D(0)."""
    return jnp.exp(matmul(grids.build_power_matrix(z), tables.log_growth))


def compute_growth_rate(tables: CosmologyTables, grids: LimberGrids) -> Array:
    """Compute f = dlnD/dlna at the kernels' redshifts."""
    z = grids.kernel_redshifts.nodes
    difference = grids.build_power_matrix(z + 1e-4 * (1 + z)) - grids.build_power_matrix(z)
    return -matmul(difference / np.log1p(1e-4), tables.log_growth)


def compute_pair_weights(
    tables: CosmologyTables, grids: LimberGrids, first: Array, second: Array, pairs: np.ndarray
) -> Array:
    """Compute the weight of each shell for `pairs` (pair, 2) of rows of `first` and `second`."""
    product = select_rows(first, pairs[:, 0]) * select_rows(second, pairs[:, 1])
    return matmul(product / tables.dchi_dz, grids.quadrature)


def compute_limber_distortions(
    tables: CosmologyTables, grids: LimberGrids, kernels: Kernels, pairs: np.ndarray
) -> Array:
    """Compute what velocities add to the Limber spectra of `pairs`, by multipole node.

    By the recurrence of j_l'', a kernel is read at chi and at chi (l + 3/2) / (l + 1/2)
    (Chisari et al. 2019, Eq. 40).
    """
    grid, nu = grids.kernel_redshifts, np.exp(grids.multipoles.nodes)[:, None]
    growth, velocity = compute_growth(tables, grids, grid.nodes), kernels.velocity
    farther_chi = tables.chi * (1 + 1 / nu)
    farther_z = jnp.interp(farther_chi, tables.chi, grid.nodes)
    splines = grid.local_coefficients(velocity * growth / tables.dchi_dz)
    farther = grid.gather(splines, farther_z) * (farther_chi < tables.chi[-1])
    distortion = 2 * nu**0.5 / (nu + 1) ** 1.5 * farther * tables.dchi_dz / growth
    distortion -= (2 * nu - 0.75) / nu**2 * velocity[:, None]
    first, second = distortion[pairs.T]
    first_matter, second_matter = kernels.matter[pairs.T, None]
    product = first * (second_matter + second) + first_matter * second
    weights = matmul(product / tables.dchi_dz, grids.quadrature)
    return einsum("pls,sl->pl", weights, compute_shell_power(tables, grids))
