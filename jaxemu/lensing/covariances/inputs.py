"""All that a covariance takes from a model and its survey."""

from functools import partial
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from jaxemu._core.numerics import Values, as_float
from jaxemu._core.ranges import (
    Limit,
    are_constraints_satisfied,
    enforce_concrete,
    limits_of,
    nan_unless,
)
from jaxemu._core.static import jit_with_lru_cache
from jaxemu._core.tracing import holds_tracers
from jaxemu.cosmology import named
from jaxemu.cosmology.constants import STERADIAN_PER_DEG2
from jaxemu.cosmology.parameters import Cosmology
from jaxemu.halos.halo_model import get_halo_model_limits
from jaxemu.lensing.layout import Layout
from jaxemu.lensing.projection.kernels import compute_kernels
from jaxemu.lensing.statistics.base import compute_shear_factor
from jaxemu.lensing.statistics.correlation_function import ARCMIN
from jaxemu.lensing.survey import Survey
from jaxemu.lensing.two_point import TwoPointModel
from jaxemu.model import Params

_SIZE_TRACERS = {
    "area_deg2": "",
    "shape_noise": "source",
    "source_density": "source",
    "lens_density": "lens",
}
_SMALLEST = 1e-10
_WHOLE_SKY_DEG2 = 4 * np.pi / STERADIAN_PER_DEG2 * (1 + 1e-5)


class CovarianceInputs(NamedTuple):
    """The tracers are the source bins and then the lens bins."""

    solid_angle: Float[Array, ""]
    noise: Float[Array, " tracer"]
    """The white noise spectrum, in steradians."""
    spectra: Float[Array, "tracer tracer node"]
    """C_l with its shear factors, at the multipole nodes."""
    kernels: Float[Array, "tracer z"]
    """W(chi) at the kernels' redshifts above 0."""
    dchi: Float[Array, " z"]
    mean_bias: Float[Array, "tracer z"]
    """The response of each tracer's measured mean density to the background; 0 for shear."""
    shell_chi: Float[Array, " shell"]
    shell_power: Float[Array, "shell node"]
    """P / chi^2."""
    log_power_today: Float[Array, " k"]
    """ln P on the grids' `log_k`."""
    nan_mask: Float[Array, ""]
    """1, or NaN if an input is out of range."""


def check_tracers(layout: Layout) -> None:
    """Raise a `ValueError` if an observable has another tracer than the sources and the lenses."""
    for observable in layout.observables:
        for name in set(observable.tracers) - {"source", "lens"}:
            raise ValueError(
                f"{observable.probe} has the tracer {name!r}, whose noise and response to"
                " super-sample modes are unknown. Leave it out of the model's `probes`, or attach"
                " your own matrix with survey.replace(covariance=...)."
            )


def tabulate_inputs(
    model: TwoPointModel, at: Params | Cosmology
) -> tuple[Cosmology, CovarianceInputs]:
    """Check the concrete inputs, and tabulate the model at `at`."""
    c, params = (at, {}) if isinstance(at, Cosmology) else (None, at)
    params = model.complete(params)
    enforce_concrete(partial(_get_limits, model), c, params)
    return _build_cosmology(model, c, params), _tabulate(model, c, params)


@jit_with_lru_cache(2)
def _tabulate(model: TwoPointModel, c: Cosmology | None, params: Params) -> CovarianceInputs:
    projection, grids, layout = model._projection, model.grids, model.survey.layout
    count = layout.n_source + layout.n_lens
    is_source = np.arange(count)[:, None] < layout.n_source
    tables = projection.tabulate_cosmology(_build_cosmology(model, c, params), params)
    spectra = projection.compute_spectra(
        tables, params, np.indices((count, count)).reshape(2, -1).T
    )
    factors = np.where(is_source, compute_shear_factor(np.exp(grids.multipoles.nodes) - 0.5), 1)
    per_galaxy = compute_kernels(projection.tracers, tables, grids, params, per_galaxy=True)
    area, shape_noise, source_density, lens_density = map(
        as_float, _get_sizes(model.survey).values()
    )
    return CovarianceInputs(
        STERADIAN_PER_DEG2 * area[0],
        ARCMIN**2 * jnp.concatenate([shape_noise**2 / source_density, 1 / lens_density]),
        spectra.compute_E().reshape(count, count, -1) * as_float(factors * factors[:, None]),
        (projection.compute_kernels(tables, params).matter / tables.dchi_dz)[:count, 1:],
        grids.kernel_redshifts.step * as_float(tables.dchi_dz[1:]),
        jnp.where(is_source, 0, per_galaxy.density[:count, 1:]),
        as_float(tables.shell_chi),
        spectra.shell_power,
        as_float(tables.log_power[0]),
        nan_unless(are_constraints_satisfied(_get_limits(model, c, params))),
    )


def _build_cosmology(model: TwoPointModel, c: Cosmology | None, params: Params) -> Cosmology:
    if c is None:
        return named.cosmology_of(params, model.cosmology)
    return model._modify_cosmology(c, params)


def _get_limits(model: TwoPointModel, c: Cosmology | None, params: Params) -> list[Limit]:
    if c is None:
        limits = model.limits(params)
    else:
        limits = limits_of(model.ranges, params, "of TwoPointModel.") + model.cosmology_limits(
            c, params
        )
    limits += get_halo_model_limits(_build_cosmology(model, c, params), model.grids.power_z)
    for name, values in _get_sizes(model.survey).items():
        largest = _WHOLE_SKY_DEG2 if name == "area_deg2" else np.inf
        limits.append(Limit(name, values, _SMALLEST, largest, "of a covariance."))
    return limits


def _get_sizes(survey: Survey) -> dict[str, Values]:
    """The area, and the shape noise and densities of each bin, or 1 where no block reads them."""
    layout, sizes = survey.layout, {}
    used = {"", *(name for observable in layout.observables for name in observable.tracers)}
    for name, tracer in _SIZE_TRACERS.items():
        count = layout.bin_counts.get(tracer, 1)
        if (value := getattr(survey, name) if tracer in used else 1.0) is None:
            raise ValueError(f"A covariance needs the survey's {name}; set it with survey.replace.")
        xp = jnp if holds_tracers(value) else np
        if (values := xp.array(value, float, ndmin=1)).shape not in ((1,), (count,)):
            raise ValueError(f"{name} has shape {values.shape}, but needs 1 or {count} numbers.")
        sizes[name] = xp.broadcast_to(values, (count,))
    return sizes
