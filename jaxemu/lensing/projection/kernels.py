"""Evaluating the kernels of a list of tracers on the grids."""

from collections.abc import Mapping, Sequence

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxemu._core.names import require_known
from jaxemu._core.numerics import Values, matmul
from jaxemu._core.ranges import Limit
from jaxemu._core.static import create_array_view
from jaxemu.lensing.projection.grids import LimberGrids
from jaxemu.lensing.projection.limber import (
    CosmologyTables,
    Kernels,
    compute_growth,
    compute_growth_rate,
)
from jaxemu.lensing.projection.loop_terms import LOOP_FIELDS
from jaxemu.lensing.tracers.base import KernelTerm, RadialTables, Tracer
from jaxemu.lensing.tracers.galaxies import GalaxyTracer
from jaxemu.lensing.tracers.photo_z import DistributionTable, PhotoZShift
from jaxemu.model import Params

_MAX_LOST_POWER = 2e-3  # Of the integral of a traced n(z)^2.
_MAX_ROUGHNESS = 1e-3


def compute_kernels(
    tracers: Sequence[Tracer],
    tables: CosmologyTables,
    grids: LimberGrids,
    params: Params,
    *,
    per_galaxy: bool = False,
) -> Kernels:
    """Compute and sum the terms of `tracers`.

    With `per_galaxy` every n(z) is 1, so the local terms are the factors that multiply it.
    """
    z = grids.kernel_redshifts.nodes
    growth, rate = compute_growth(tables, grids, z), compute_growth_rate(tables, grids)
    chi, dchi_dz = jnp.asarray(tables.chi), jnp.asarray(tables.dchi_dz)
    rows: dict[int, list[Array]] = {-1: [], 0: [], 2: []}
    has_velocity, loops, offsets = False, [], np.cumsum([0, *(x.bin_count for x in tracers)])
    for index, tracer in enumerate(tracers):
        n, shape = jnp.zeros((0, len(z))), (tracer.bin_count, len(z))
        if isinstance(tracer, GalaxyTracer):
            table = DistributionTable(z, grids.padded, _get_coefficients(tracer, grids, index))
            n = jnp.ones(shape) if per_galaxy else tracer.photo_z.apply(table, params)
        radial = RadialTables(z, chi, dchi_dz, growth, rate, tables.cosmology, n)
        terms = [_check_term(tracer, x, z) for x in tracer.compute_kernel_terms(radial, params)]
        for order, parts in rows.items():
            own = [x.kernel for x in terms if x.bessel_order == order and x.field == "matter"]
            parts.append(sum(own[1:], own[0]) if own else jnp.zeros(shape))
        has_velocity |= any(term.bessel_order == 2 for term in terms)
        padding = (offsets[index], offsets[-1] - offsets[index + 1]), (0, 0)
        loops += [(jnp.pad(x.kernel, padding), x.field) for x in terms if x.field != "matter"]
    matter = jnp.concatenate([x + y for x, y in zip(rows[-1], rows[0], strict=True)])
    density, velocity = jnp.concatenate(rows[0]), jnp.concatenate(rows[2])
    return Kernels(matter, density, velocity, tuple(loops), has_velocity)


def get_shifts(tracers: Sequence[Tracer], params: Params) -> Array:
    """Return the photo-z shift that moves the steps of each bin of `tracers`."""
    return jnp.concatenate(
        [
            x.photo_z.get_shifts(params)[:, 0]
            if isinstance(x, GalaxyTracer) and isinstance(x.photo_z, PhotoZShift)
            else jnp.zeros(x.bin_count)
            for x in tracers
        ]
    )


def get_distribution_limits(tracers: Sequence[Tracer], grids: LimberGrids) -> list[Limit]:
    """Return the checks of each traced n(z), including that the grid resolves it."""
    limits = []
    for index, tracer in enumerate(tracers):
        if isinstance(tracer, GalaxyTracer) and tracer.redshifts.is_traced:
            basis = grids.padded.basis(grids.padded.nodes)
            n = matmul(_get_coefficients(tracer, grids, index), basis.T)
            kept = grids.padded.step * jnp.sum(n**2, axis=1) / tracer.redshifts.integrate_square()
            name = f"The fraction of n(z)^2 of {tracer.name!r} that the grid loses"
            limits += [
                *tracer.redshifts.get_limits(),
                Limit(name, abs(1 - kept), 0, _MAX_LOST_POWER),
            ]
    return limits


def get_roughness_limit(tracer: Tracer, kernels: Array) -> Limit:
    """Return the check that the grid resolves `kernels` (..., z), which no table describes."""
    scaled = kernels / jnp.maximum(jnp.abs(kernels).max(axis=-1, keepdims=True), 1e-30)
    # The fourth difference, over 16, passes the Nyquist frequency and little below half of it.
    roughness = jnp.sum((jnp.diff(scaled, 4) / 16) ** 2, axis=-1)
    return Limit(
        f"The fraction of {type(tracer).__name__}'s squared kernel at the scale of the grid",
        roughness / jnp.maximum(jnp.sum(scaled**2, axis=-1), 1),
        0,
        _MAX_ROUGHNESS,
        "of a smooth kernel. Raise `accuracy`, or give its n(z) to a GalaxyTracer.",
    )


def _get_coefficients(tracer: GalaxyTracer, grids: LimberGrids, index: int) -> Values:
    table = create_array_view(grids.distributions[index])
    if tracer.redshifts.is_traced:
        return matmul(tracer.redshifts.normalise_traced_table(), table)
    return table


def _check_term(tracer: Tracer, term: KernelTerm, z: np.ndarray) -> KernelTerm:
    """`term` with a kernel of shape (bin, z), and a second-order field as a mapping."""
    name, shape = type(tracer).__name__, (tracer.bin_count, len(z))
    if not isinstance(term, KernelTerm):
        raise TypeError(f"{name}.compute_kernel_terms must return a tuple of KernelTerm.")
    if np.shape(term.kernel) not in (shape, shape[1:], (1, len(z))):
        raise ValueError(
            f"A kernel of {name} has shape {np.shape(term.kernel)}, but (bin, z) is {shape}."
        )
    if term.bessel_order not in (-1, 0, 2):
        raise ValueError(f"bessel_order = {term.bessel_order} of {name} must be -1, 0 or 2.")
    kernel, field = jnp.broadcast_to(term.kernel, shape), term.field
    if not isinstance(tracer, GalaxyTracer):  # Another tracer may extend the grid.
        kernel *= z <= tracer.max_redshift
    if field != "matter":
        field = field if isinstance(field, Mapping) else {field: jnp.ones(len(z))}
        require_known(field, LOOP_FIELDS, f"second-order field of {name}")
        if tracer.spin != 2 or term.bessel_order:
            raise ValueError(f"Tidal fields of {name} need spin = 2 and bessel_order = 0.")
    return KernelTerm(kernel, field, term.bessel_order)
