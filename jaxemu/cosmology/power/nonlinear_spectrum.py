"""The public, range-checked nonlinear spectrum of any `NonlinearPower`."""

import equinox as eqx
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxemu._core.names import require_known
from jaxemu._core.numerics import Scalar, Values, as_float
from jaxemu._core.ranges import Limit, jit_with_range_checks
from jaxemu.cosmology.components import (
    get_parameter_limits,
    select_component_params,
)
from jaxemu.cosmology.parameters import Cosmology
from jaxemu.cosmology.power.linear import spectrum_limits
from jaxemu.cosmology.power.nonlinear import (
    LOG10_T_AGN,
    NonlinearModel,
    NonlinearPower,
    resolve_nonlinear,
)
from jaxemu.model import Params, require_scalars


def nonlinear_power(
    c: Cosmology,
    k: ArrayLike,
    z: ArrayLike,
    log10_T_agn: Scalar | None = None,
    *,
    model: NonlinearPower | NonlinearModel = "halofit",
    params: Params | None = None,
) -> Array:
    """Compute the nonlinear power spectrum of all matter.

    Args:
        c: Cosmology with scalar parameters. Use `jax.vmap` for a batch.
        k: Wavenumbers in h/Mpc.
        z: Redshifts.
        log10_T_agn: log10(T_AGN / K) of "hmcode2020_feedback", by default 7.8.
        model: A `NonlinearPower`, or "halofit", "ee2" (EuclidEmulator2's boost), "ee2_casarini"
            (the same for any w(a)), "hmcode2020", "hmcode2020_feedback" or "linear".
        params: The values of the parameters that `model` declares.

    Returns:
        P(k, z) in (Mpc/h)^3, with shape `z.shape + k.shape`.

    Raises:
        OutOfRangeError: A concrete input is out of range. Traced inputs give NaN.
        ValueError: The model or one of `params` is unknown, or a parameter is missing.
    """
    values = dict(params or {})
    if log10_T_agn is not None:
        if LOG10_T_AGN.name in values:
            raise ValueError("Give log10_T_agn either as an argument or in params, not both.")
        values[LOG10_T_AGN.name] = log10_T_agn
    if isinstance(model, str):
        return _compute_nonlinear_power(c, k, z, values, None, static=model)
    arrays, static = eqx.partition(resolve_nonlinear(model), eqx.is_array)
    return _compute_nonlinear_power(c, k, z, values, arrays, static=static)


def _combine_model(arrays: NonlinearPower | None, static: NonlinearPower | str) -> NonlinearPower:
    return resolve_nonlinear(static if arrays is None else eqx.combine(arrays, static))


def _get_limits(
    c: Cosmology,
    k: Values,
    z: Values,
    params: Params,
    arrays: NonlinearPower | None,
    *,
    static: NonlinearPower | str,
) -> list[Limit]:
    model = _combine_model(arrays, static)
    label = repr(static) if isinstance(static, str) else type(model).__name__
    declared = [parameter.name for parameter in model.get_parameters()]
    if LOG10_T_AGN.name in params.keys() - declared:
        raise ValueError(f'log10_T_agn needs the model "hmcode2020_feedback", not {label}.')
    if params and not declared:
        raise ValueError(f"The model {label} has no parameters, but params has {list(params)}.")
    require_known(params, declared, f"parameter of {label}")
    require_scalars(params)
    limits = spectrum_limits(c, k, z) + get_parameter_limits(model, params)
    values = select_component_params(model, params)
    return limits + model.get_limits(c, jnp.ravel(as_float(z)), values)


@jit_with_range_checks(_get_limits)
def _compute_nonlinear_power(
    c: Cosmology,
    k: ArrayLike,
    z: ArrayLike,
    params: dict[str, Scalar],
    arrays: NonlinearPower | None,
    *,
    static: NonlinearPower | str,
) -> Array:
    model, k, z = _combine_model(arrays, static), as_float(k), as_float(z)
    values = select_component_params(model, params)
    log_power = model.compute_log_power(c, jnp.log(k).ravel(), z.ravel(), values)
    return jnp.exp(log_power).reshape(z.shape + k.shape)
