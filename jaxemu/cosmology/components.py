"""What the components of cosmology share: their parameters, and checks of users' results."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Float

from jaxemu._core.numerics import Scalar, Values, as_float
from jaxemu._core.ranges import Limit
from jaxemu.model import Params, require_present

if TYPE_CHECKING:  # This module imports equinox, which is slow to load.
    from jaxemu.parameters import Component, Parameter


def get_defaults(parameters: Iterable[Parameter]) -> dict[str, float]:
    """Return the default of each of `parameters` that has one."""
    return {p.name: p.default for p in parameters if p.default is not None}


def select_component_params(component: Component, params: Params) -> dict[str, Scalar]:
    """Return the value in `params`, or else the default, of each parameter of `component`."""
    from jaxemu.parameters import merge_parameters

    declared = merge_parameters(component.get_parameters())
    values = {**get_defaults(declared.values()), **params}
    require_present(declared, values)
    return {name: values[name] for name in declared}


def get_parameter_limits(component: Component, params: Params) -> list[Limit]:
    """Return the bounds that `component` declares, as limits on the values in `params`."""
    values, context = select_component_params(component, params), f"of {type(component).__name__}."
    return [Limit(p.name, values[p.name], *p.bounds, context) for p in component.get_parameters()]


def compute_log_table(method: str, values: ArrayLike, k: Values, z: Values) -> Float[Array, "z k"]:
    """Check the shape of the `values` that a user's `method` returned, and take their logarithm.

    A 1-D result is refused, because with as many redshifts as wavenumbers it would be ambiguous.
    """
    table, shape = as_float(values), (len(z), len(k))
    if table.ndim != 2 or any(n not in (1, m) for n, m in zip(table.shape, shape, strict=True)):
        raise ValueError(
            f"{method} returned shape {table.shape}, but (z, k) is {shape}. Use z[:, None] and"
            " k[None, :]; an axis of length 1 is broadcast."
        )
    return jnp.broadcast_to(jnp.log(table), shape)
