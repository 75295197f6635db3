"""What hydrodynamical simulations do to a data vector."""

from collections.abc import Sequence
from dataclasses import replace

import jax
import numpy as np

from jaxemu._core.ranges import enforce_concrete
from jaxemu.cosmology import named
from jaxemu.lensing.feedback import PAPER_SIMULATIONS, PowerRatio
from jaxemu.lensing.two_point import TwoPointModel, drop_removed_params
from jaxemu.model import Params


def baryon_effects(
    model: TwoPointModel,
    params: Params,
    simulations: Sequence[PowerRatio | str] = PAPER_SIMULATIONS,
) -> np.ndarray:
    """The vector with each simulation's feedback minus the one without: (simulation, entries).

    Give them to `survey.replace(baryon_effects=...)` to get principal components `Q_1`, `Q_2`, ...
    The model's own `baryons` is left out, and its entries in `params` are ignored.
    """
    reduced = replace(model, baryons=None)
    model, params = reduced, drop_removed_params(params, model, reduced)
    with jax.enable_x64():  # The weakest components are small differences of these differences.
        ratios = [PowerRatio.from_simulation(x) if isinstance(x, str) else x for x in simulations]
        if len(model.grids.distant_z):  # P(k, z) at those redshifts is not in `tables.log_power`.
            vectors = [replace(model, baryons=x)(params) for x in ratios]
            return np.array(vectors) - np.asarray(model(params))
        enforce_concrete(model.limits, params)
        params = model.complete(params)
        projection, c = model._projection, named.cosmology_of(params, model.cosmology)
        tables, project = jax.jit(projection.tabulate_cosmology)(c, params), jax.jit(model._project)
        log_k, z = model.grids.log_k, model.grids.power_z
        log_powers = [tables.log_power + x.compute_log_ratio(c, log_k, z, params) for x in ratios]
        vectors = [project(tables._replace(log_power=x), params) for x in log_powers]
        return np.array(vectors) - np.asarray(project(tables, params))
