"""The super-sample and connected covariance of two-point statistics (Krause & Eifler 2017).

Both are Limber integrals over the halo model, with galaxies linearly biased.
"""

from functools import partial
from typing import Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy
from jax import Array
from jaxtyping import Float, Int

from jaxemu._core.numerics import Values, as_float, einsum, matmul
from jaxemu._core.splines import SplineGrid
from jaxemu.cosmology.parameters import Cosmology
from jaxemu.halos.halo_model import HaloModel, HaloPopulation, compute_tree_level_response
from jaxemu.halos.perturbations import LogPowerSpline
from jaxemu.lensing.covariances.inputs import CovarianceInputs
from jaxemu.lensing.covariances.tiles import Tiling

Recipe = Literal["halo_model", "cosmocov"]

# CosmoCov has two of the four 1 + 3 terms, and its output shows no four-halo term.
_COSMOCOV_WEIGHTS = (1, 1, 0.5, 1, 0)
_PADDED_SHELL_COUNT = 80


class ProjectionTables(NamedTuple):
    """The constants of the integrals over redshift and multipole."""

    pairs: Int[Values, "block 2"]
    """The tracers of each block."""
    tiling: Tiling
    entry_blocks: Int[Values, " entry"]
    entry_rows: Int[Values, " entry"]
    transforms: Float[Values, "row node"]
    """From a spectrum without shear factors."""
    shell_matrix: Float[Values, "z shell"]
    """Interpolation from the shells to the kernels' redshifts above 0."""


def tabulate_halos(c: Cosmology, z: np.ndarray) -> HaloPopulation:
    """Tabulate the halos at `z`, and at some padding, so that surveys share the compiled code."""
    return _tabulate_halos(c, np.resize(z, len(z) + -len(z) % _PADDED_SHELL_COUNT))


_tabulate_halos = jax.jit(HaloPopulation.from_cosmology)


@partial(jax.jit, static_argnames=["multipoles", "log_k_grid", "recipe"])
def compute_non_gaussian_terms(
    populations: HaloPopulation,
    inputs: CovarianceInputs,
    tables: ProjectionTables,
    multipoles: SplineGrid,
    log_k_grid: SplineGrid,
    recipe: Recipe,
) -> tuple[Float[Array, "entry entry"], Float[Array, "entry entry"]]:
    """Compute the super-sample and the connected term, at the nodes `multipoles` in ln(l + 1/2)."""

    @jax.checkpoint
    def compute_shell(shell: tuple[HaloPopulation, Array]) -> tuple[Array, Array, Array]:
        population, chi = shell
        halos = HaloModel.from_population(population, as_float(multipoles.nodes) - jnp.log(chi))
        if recipe == "halo_model":
            response = halos.compute_response()
            trispectrum = sum(halos.compute_trispectrum(multipoles.step))
        else:
            slope = log_k_grid.with_slope(inputs.log_power_today, halos.log_k)[1]
            response = compute_tree_level_response(slope)
            terms = halos.rescale_bias().compute_trispectrum(multipoles.step)
            trispectrum = sum(w * x for w, x in zip(_COSMOCOV_WEIGHTS, terms, strict=True) if w)
        projected = matmul(matmul(tables.transforms, trispectrum / chi**4), tables.transforms.T)
        radius = chi * jnp.sqrt(inputs.solid_angle / np.pi)
        return response, _compute_disc_variance(population.log_linear_power, radius), projected

    shells = jax.tree.map(lambda x: x[: len(inputs.shell_chi)], (populations, inputs.shell_chi))
    response, variance, trispectra = jax.lax.map(compute_shell, shells)
    return (
        inputs.nan_mask * _integrate_super_sample(inputs, tables, response, variance),
        inputs.nan_mask * _integrate_connected(inputs, tables, trispectra),
    )


def _integrate_super_sample(
    inputs: CovarianceInputs,
    tables: ProjectionTables,
    response: Float[Array, "shell node"],
    variance: Float[Array, " shell"],
) -> Array:
    """From modes larger than a flat disc of the survey's area."""
    spectra = jnp.stack([response * inputs.shell_power, inputs.shell_power])
    by_row = einsum("rn,tsn->trs", tables.transforms, spectra)
    matter, mean = matmul(by_row, tables.shell_matrix.T)[:, tables.entry_rows]
    # Galaxy densities are measured against the survey's own mean, which rises with the background.
    pairs = tables.pairs[tables.entry_blocks]
    mean_bias = inputs.mean_bias[pairs[:, 0]] + inputs.mean_bias[pairs[:, 1]]
    factor = inputs.kernels[pairs[:, 0]] * inputs.kernels[pairs[:, 1]] * (matter - mean_bias * mean)
    factor *= jnp.sqrt(matmul(tables.shell_matrix, variance) * inputs.dchi)
    matrix = matmul(factor, factor.T)
    return (matrix + matrix.T) / 2


def _integrate_connected(
    inputs: CovarianceInputs, tables: ProjectionTables, trispectra: Float[Array, "shell row row"]
) -> Array:
    """From the trispectrum of modes within the survey."""
    chi = matmul(tables.shell_matrix, inputs.shell_chi)
    weights = inputs.kernels[tables.pairs[:, 0]] * inputs.kernels[tables.pairs[:, 1]]
    weights *= jnp.sqrt(inputs.dchi / inputs.solid_angle) / chi

    def compute_coefficients(left: Array, right: Array) -> Array:
        return matmul(weights[left, None] * weights[right], tables.shell_matrix)

    return tables.tiling.assemble_matrix(compute_coefficients, jnp.moveaxis(trispectra, 0, -1))


def _compute_disc_variance(log_power: LogPowerSpline, radius: Array) -> Array:
    """The power per unit depth of the linear field, averaged over a disc of `radius` Mpc/h."""
    x = np.geomspace(0.01, 300, 2000)
    weights = (2 * scipy.special.j1(x)) ** 2 * np.log(x[1] / x[0]) / (2 * np.pi)
    weights[[0, -1]] /= 2
    power = jnp.exp(log_power.evaluate(as_float(np.log(x)) - jnp.log(radius))[0])
    return matmul(power, weights) / radius**2
