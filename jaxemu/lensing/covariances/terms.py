"""The covariance of any survey's two-point data vector."""

from collections.abc import Callable, Iterator, Sequence
from typing import Self

import jax
import jax.core
import numpy as np
from jax.extend.core import get_opaque_trace_state

from jaxemu._core.names import require_known
from jaxemu._core.numerics import Values
from jaxemu._core.static import intern_constant
from jaxemu._core.tracing import holds_tracers
from jaxemu.cosmology.parameters import Cosmology
from jaxemu.lensing.covariances.gaussian import compute_gaussian_term
from jaxemu.lensing.covariances.inputs import check_tracers, tabulate_inputs
from jaxemu.lensing.covariances.non_gaussian import (
    ProjectionTables,
    Recipe,
    compute_non_gaussian_terms,
    tabulate_halos,
)
from jaxemu.lensing.covariances.rows import build_overlaps, index_rows
from jaxemu.lensing.covariances.tiles import Tiling
from jaxemu.lensing.two_point import TwoPointModel
from jaxemu.model import Params

MAX_ENTRIES = 15_000


@jax.tree_util.register_pytree_node_class
class CovarianceTerms:
    """Three matrices over every entry of the data vector: a pytree that unpacks like a tuple.

    Under tracing, each part is computed when it is first read.
    """

    def __init__(self, *parts: Sequence[Values] | Callable[[], Sequence[Values]]) -> None:
        """Take the Gaussian term and the two others, as two sequences or functions for them."""
        self._parts, self._trace_state = list(parts), None
        if any(map(callable, parts)):
            self._trace_state = get_opaque_trace_state()

    @property
    def gaussian(self) -> Values:
        """Cosmic variance and noise."""
        return self._get_part(0)[0]

    @property
    def super_sample(self) -> Values:
        """From modes larger than the survey."""
        return self._get_part(1)[0]

    @property
    def connected(self) -> Values:
        """From the trispectrum of modes within the survey."""
        return self._get_part(1)[1]

    @property
    def total(self) -> Values:
        """Their sum."""
        gaussian, super_sample, connected = self
        return gaussian + super_sample + connected

    def __iter__(self) -> Iterator[Values]:
        return iter([*self._get_part(0), *self._get_part(1)])

    def tree_flatten(self) -> tuple[list[Values], None]:
        """Return the three terms."""
        return list(self), None

    @classmethod
    def tree_unflatten(cls, _: None, terms: Sequence[Values]) -> Self:
        """Wrap three terms."""
        return cls(terms[:1], terms[1:])

    def _get_part(self, index: int) -> Sequence[Values]:
        if isinstance(part := self._parts[index], Sequence):
            return part
        terms = part()
        if get_opaque_trace_state() == self._trace_state:  # An inner trace's values would leak.
            self._parts[index] = terms
        return terms


def covariance(
    model: TwoPointModel, at: Params | Cosmology, *, recipe: Recipe = "halo_model"
) -> CovarianceTerms:
    """Compute the covariance of a model's data vector.

    It works under `jit`, `grad` and `vmap`, with respect to `at` and to the survey's n(z), area,
    densities and shape noise. Reading only `gaussian` then skips the halo model.

    Args:
        model: Its survey may have any statistics of source and lens bins. It needs `area_deg2`,
            and the densities and shape noise of those galaxies.
        at: A dict of scalar parameters, or a `Cosmology`, which takes the survey's fiducials.
        recipe: "cosmocov" repeats that code's choices in the non-Gaussian terms, for comparisons.

    Returns:
        The matrices `gaussian`, `super_sample`, `connected` and `total`, of shape (entry, entry).
        They are NumPy float64 if no input is traced, and else have JAX's current precision.

    Raises:
        ValueError: A property of the survey is missing, an observable has another tracer or
            weights at only some multipoles, or the data vector is too long.
        OutOfRangeError: A concrete input is out of range. Traced inputs give NaN.
    """
    require_known([recipe], ("halo_model", "cosmocov"), "recipe")
    if (size := model.survey.layout.size) > MAX_ENTRIES:
        raise ValueError(
            f"The survey has {size} entries, but a covariance is limited to {MAX_ENTRIES}."
        )
    if holds_tracers(model, at):
        return _defer_terms(model, at, recipe)
    # Float32 rounding could spoil the cancellations between strongly correlated bins.
    with jax.core.eval_context(), jax.enable_x64():
        return jax.tree.map(np.array, _defer_terms(model, at, recipe))


def _defer_terms(model: TwoPointModel, at: Params | Cosmology, recipe: Recipe) -> CovarianceTerms:
    layout, grids, accuracy = model.survey.layout, model.grids, model.accuracy
    check_tracers(layout)
    rows, observable_rows = index_rows(layout, accuracy)
    c, inputs = tabulate_inputs(model, at)

    shear_factor = model._projection.convention.compute_shear_factor
    transforms, block_rows = np.empty((len(rows), grids.multipoles.size)), []
    for observable, indices in zip(layout.observables, observable_rows, strict=True):
        transforms[indices] = observable.statistic.build_projection_matrix(
            grids.multipoles, rows[indices[0]].spin_count, shear_factor, accuracy
        )[0]
        block_rows += [indices] * len(observable.pairs or ())
    tables = ProjectionTables(
        layout.block_tracers,
        Tiling.from_block_rows(block_rows),
        layout.entry_blocks,
        np.concatenate(block_rows),
        transforms,
        grids.build_shell_matrix(grids.kernel_redshifts.nodes[1:]),
    )
    overlaps = build_overlaps(rows, grids.multipoles, shear_factor, accuracy)
    tables, overlaps = jax.tree.map(intern_constant, (tables, overlaps))
    z = np.minimum(grids.shell_z, grids.power_z[-1])
    return CovarianceTerms(
        lambda: [compute_gaussian_term(inputs, tables.pairs, tables.tiling, overlaps)],
        lambda: compute_non_gaussian_terms(
            tabulate_halos(c, z), inputs, tables, grids.multipoles, grids.log_k, recipe
        ),
    )
