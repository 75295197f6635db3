"""The spectra of terms with second-order fields, at one loop."""

from collections.abc import Callable, Mapping
from itertools import product

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxemu._core.numerics import matmul
from jaxemu.lensing.projection.grids import LimberGrids
from jaxemu.lensing.projection.limber import CosmologyTables, compute_growth, evaluate_at_multipoles
from jaxemu.lensing.projection.tidal_spectra import tidal_spectra

LOOP_FIELDS = ("density_weighted_tidal", "tidal_squared")

# Rows of `tidal_spectra`: of each field with matter, and of each pair's E and B modes.
_MATTER_ROWS, _E_ROWS, _B_ROWS = slice(0, 2), slice(2, 5), slice(5, 8)


def compute_loop_spectra(
    tables: CosmologyTables,
    grids: LimberGrids,
    fields: list[Mapping[str, Array]],
    compute_weights: Callable[[int | None, int | None], Array],
) -> tuple[Array, Array]:
    """Compute what second-order terms add to the E and the B mode, of shape (pair, node).

    Args:
        tables: The tabulated cosmology.
        grids: Its grids.
        fields: For each term, the coefficients of its fields at the kernels' redshifts.
        compute_weights: The shell weights of each pair for two terms, where None means matter.
    """
    to_shells = grids.kernel_redshifts.matrix(grids.shell_z)
    squared_growth = compute_growth(tables, grids, grids.shell_z) ** 2
    zeros = np.zeros(grids.kernel_redshifts.size)
    coefficients = [
        matmul(jnp.stack([term.get(name, zeros) + zeros for name in LOOP_FIELDS]), to_shells.T)
        * squared_growth
        for term in fields
    ]
    splines = grids.log_k.local_coefficients(tidal_spectra(tables.cosmology, grids.log_k.nodes))

    def project(*shell_splines: Array) -> tuple[Array, ...]:
        power = evaluate_at_multipoles(grids, tables.shell_chi, jnp.stack(shell_splines, axis=1))
        return jnp.unstack(power / tables.shell_chi[:, None, None] ** 2, axis=1)

    E_terms, B_terms = [], []
    for (i, first), (j, second) in product(enumerate(coefficients), repeat=2):
        mixed = first[0] * second[1] + first[1] * second[0]
        products = jnp.stack([first[0] * second[0], mixed, first[1] * second[1]], axis=1)
        shell_splines = [matmul(products, splines[rows]) for rows in (_E_ROWS, _B_ROWS)]
        if i == j:
            shell_splines.append(matmul((first * squared_growth).T, splines[_MATTER_ROWS]))
        (E, B, *with_matter), weights = project(*shell_splines), compute_weights(i, j)
        E_terms.append(matmul(weights, E))
        B_terms.append(matmul(weights, B))
        for power in with_matter:
            E_terms.append(matmul(compute_weights(i, None) + compute_weights(None, i), power))
    return sum(E_terms[1:], E_terms[0]), sum(B_terms[1:], B_terms[0])
