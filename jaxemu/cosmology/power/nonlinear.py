"""The nonlinear matter spectrum: the linear one times a boost taken at the growth parameters."""

import re
from collections.abc import Callable
from typing import Literal

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from jaxemu._core.names import require_known
from jaxemu._core.numerics import Values, as_float, matmul
from jaxemu._core.ranges import Limit, Ranges, limits_of
from jaxemu._core.splines import SplineGrid
from jaxemu.cosmology.components import (
    compute_log_table,
    select_component_params,
)
from jaxemu.cosmology.growth import GROWTH_TO_GEOMETRY
from jaxemu.cosmology.parameters import Cosmology
from jaxemu.cosmology.power import casarini, euclid_boost
from jaxemu.cosmology.power.emulated_power import get_joint_limits
from jaxemu.cosmology.power.halofit import compute_log_halofit_boost
from jaxemu.cosmology.power.hmcode import HEATING_RANGE, compute_log_hmcode_boost
from jaxemu.cosmology.power.linear import log_linear_power, power_limits
from jaxemu.model import Params
from jaxemu.parameters import Component, Parameter

NonlinearModel = Literal[
    "ee2", "ee2_casarini", "halofit", "hmcode2020", "hmcode2020_feedback", "linear"
]

LOG10_T_AGN = Parameter("log10_T_agn", HEATING_RANGE, 7.8, r"\log_{10} T_\mathrm{AGN}")

_NOT_IMPLEMENTED = "{} has no {}. Evaluate it with cosmology.nonlinear_power(c, k, z, model=...)."


class NonlinearPower(Component):
    """A model of the nonlinear spectrum of all matter.

    A subclass implements either `compute_boost` or `compute_power`, and declares its parameters in
    `get_parameters`. Neither method sees a growth-geometry split: each receives the cosmology of
    the growth parameters, and the boost there multiplies the split linear spectrum.
    """

    def __check_init__(self) -> None:
        methods = ("compute_boost", "compute_power", "compute_log_boost")
        if sum(map(self._overrides, methods)) != 1:
            raise TypeError(
                f"{type(self).__name__} must implement one of compute_boost and compute_power."
            )

    def compute_boost(
        self, c: Cosmology, k: Float[Array, " k"], z: Float[Array, " z"], params: Params
    ) -> Float[Array, "z k"]:
        """Compute P_nonlinear / P_linear.

        Args:
            c: An unsplit cosmology.
            k: Wavenumbers in h/Mpc. Projections request values far beyond 10 h/Mpc.
            z: Redshifts.
            params: The values of the parameters in `get_parameters`.

        Returns:
            The positive boost. An axis of length 1 is broadcast.
        """
        raise NotImplementedError(_NOT_IMPLEMENTED.format(type(self).__name__, "compute_boost"))

    def compute_power(
        self, c: Cosmology, k: Float[Array, " k"], z: Float[Array, " z"], params: Params
    ) -> Float[Array, "z k"]:
        """Compute P_nonlinear in (Mpc/h)^3, from the same arguments as `compute_boost`."""
        raise NotImplementedError(_NOT_IMPLEMENTED.format(type(self).__name__, "compute_power"))

    def get_cosmology_ranges(self) -> Ranges:
        """Return the ranges of cosmological parameters that are narrower than the linear ones."""
        return {}

    def get_limits(self, c: Cosmology, z: Values, params: Params) -> list[Limit]:
        """Return the requirements beyond the linear spectrum's and the declared bounds.

        An override should extend the result of `super().get_limits`.
        """
        context = f"of {type(self).__name__}."

        def get_unsplit_limits(side: Cosmology) -> list[Limit]:
            own = limits_of(self.get_cosmology_ranges(), side.as_dict(), context)
            return own + (power_limits(side, z) if c.is_split else [])

        return get_growth_side_limits(c, get_unsplit_limits)

    def compute_log_power(
        self, c: Cosmology, log_k: Values | SplineGrid, z: Values, params: Params
    ) -> Float[Array, "z k"]:
        """Compute ln(P / (Mpc/h)^3) at 1-D `log_k` or a grid's nodes. The caller checks limits."""
        log_power: Array
        if isinstance(log_k, SplineGrid) and c.power is not None:  # A user's table may be noisy.
            log_power = log_k.project(lambda x: log_linear_power(c, x, z), samples=4)
        else:
            log_power = log_linear_power(c, get_nodes(log_k), z)
        return log_power + self.compute_log_boost(c.growth_side(), log_k, z, params)

    def compute_log_boost(
        self, c: Cosmology, log_k: Values | SplineGrid, z: Values, params: Params
    ) -> Float[Array, "z k"]:
        """Compute ln(boost) of an unsplit cosmology. The caller checks limits."""
        nodes = get_nodes(log_k)
        k, is_boost = jnp.exp(as_float(nodes)), self._overrides("compute_boost")
        method = "compute_boost" if is_boost else "compute_power"
        values = getattr(self, method)(c, k, as_float(z), params)
        table = compute_log_table(f"{type(self).__name__}.{method}", values, k, z)
        return table if is_boost else table - log_linear_power(c, nodes, z)

    def _overrides(self, method: str) -> bool:
        return getattr(type(self), method) is not getattr(NonlinearPower, method)


class LinearPower(NonlinearPower):
    """The linear spectrum itself: "linear"."""

    def get_limits(self, c: Cosmology, z: Values, params: Params) -> list[Limit]:
        """Return no limits."""
        return []

    def compute_log_boost(
        self, c: Cosmology, log_k: Values | SplineGrid, z: Values, params: Params
    ) -> Array:
        """Return zeros."""
        return jnp.zeros((len(z), len(get_nodes(log_k))))


class Halofit(NonlinearPower):
    """Halofit of Takahashi et al. (2012) and Bird et al. (2012): "halofit"."""

    def compute_log_boost(
        self, c: Cosmology, log_k: Values | SplineGrid, z: Values, params: Params
    ) -> Array:
        """Compute ln(boost) of an unsplit cosmology. The caller checks limits."""
        return compute_log_halofit_boost(c, get_nodes(log_k), z)


class HMcode(NonlinearPower):
    """HMcode-2020 (Mead et al. 2021): "hmcode2020" or "hmcode2020_feedback".

    Args:
        feedback: Whether to include baryonic feedback, with the parameter `log10_T_agn`.
    """

    feedback: bool = eqx.field(default=False, static=True)

    def get_parameters(self) -> tuple[Parameter, ...]:
        """Return log10(T_AGN / K) if there is feedback."""
        return (LOG10_T_AGN,) if self.feedback else ()

    def compute_log_boost(
        self, c: Cosmology, log_k: Values | SplineGrid, z: Values, params: Params
    ) -> Array:
        """Compute ln(boost) of an unsplit cosmology. The caller checks limits."""
        log10_T_agn = select_component_params(self, params).get(LOG10_T_AGN.name)
        return compute_log_hmcode_boost(c, get_nodes(log_k), z, log10_T_agn)


class EuclidEmulator2(NonlinearPower):
    """The boost of EuclidEmulator2: "ee2" or "ee2_casarini".

    With modified growth, it is at each redshift the boost of general relativity with the same
    linear amplitude there.

    Args:
        casarini: Whether to map any w(a) to a constant w at each redshift (Casarini et al. 2009).
    """

    casarini: bool = eqx.field(default=False, static=True)

    def get_cosmology_ranges(self) -> Ranges:
        """Return the simulated ranges, unless they apply only to the mapped cosmologies."""
        return {} if self.casarini else euclid_boost.RANGES

    def get_limits(self, c: Cosmology, z: Values, params: Params) -> list[Limit]:
        """Require the cosmology, or its equivalent at each redshift, to be in the simulated box."""
        limits = [] if self.casarini else euclid_boost.load_pretrained_boost().limits(c, z)
        if not self.casarini and c.growth is None:
            return limits
        mapping = "Casarini's mapping" if self.casarini else "matching the modified growth"
        context, side = f"of EuclidEmulator2, after {mapping}.", c.growth_side()
        mapped = jax.vmap(lambda z: self._map_cosmology(side, z).as_dict())(jnp.ravel(as_float(z)))
        limits.append(Limit("z", z, 0, euclid_boost.MAX_Z, context))
        return limits + limits_of(euclid_boost.RANGES, mapped, context)

    def compute_log_boost(
        self, c: Cosmology, log_k: Values | SplineGrid, z: Values, params: Params
    ) -> Array:
        """Compute ln(boost) of an unsplit cosmology. The caller checks limits."""
        boost = euclid_boost.load_pretrained_boost()
        if not self.casarini and c.growth is None:
            return boost.log_boost(c, log_k, z)
        amplitudes = jax.vmap(
            lambda z: boost.compute_amplitudes(self._map_cosmology(c, z), z[None])[0]
        )
        return matmul(amplitudes(as_float(z)), boost.compute_basis(log_k))

    def _map_cosmology(self, c: Cosmology, z: Array) -> Cosmology:
        if self.casarini:
            return casarini.build_equivalent_cosmology(c, z)
        return casarini.match_amplitude(c, c, z)


NONLINEAR_MODELS: dict[str, Callable[[], NonlinearPower]] = {
    "ee2": EuclidEmulator2,
    "ee2_casarini": lambda: EuclidEmulator2(casarini=True),
    "halofit": Halofit,
    "hmcode2020": HMcode,
    "hmcode2020_feedback": lambda: HMcode(feedback=True),
    "linear": LinearPower,
}
"""The constructor of each built-in model, by name."""


def resolve_nonlinear(model: NonlinearPower | str) -> NonlinearPower:
    """Return `model`, or the built-in model of that name."""
    if isinstance(model, NonlinearPower):
        return model
    if not isinstance(model, str):
        raise TypeError(
            f"The nonlinear model must be a name or an instance of NonlinearPower, not {model!r}."
        )
    require_known([model], NONLINEAR_MODELS, "nonlinear model")
    return NONLINEAR_MODELS[model]()


def get_nodes(log_k: Values | SplineGrid) -> Values:
    """Return the nodes of a grid, or an array itself."""
    return log_k.nodes if isinstance(log_k, SplineGrid) else log_k


def get_emulated_power_joint_limits(c: Cosmology, model: NonlinearPower | str) -> list[Limit]:
    """Return the emulated linear spectrum's joint limits, wherever `model` evaluates it."""
    if not c.is_split or isinstance(resolve_nonlinear(model), LinearPower | EuclidEmulator2):
        return get_joint_limits(c)
    return get_joint_limits(c) + get_growth_side_limits(c, get_joint_limits)


def get_growth_side_limits(
    c: Cosmology, get_limits: Callable[[Cosmology], list[Limit]]
) -> list[Limit]:
    """Apply `get_limits` to the growth side.

    The messages name the growth parameters, which are the ones that the caller has to change.
    """

    def rename_parameters(text: str) -> str:
        for growth, geometry in GROWTH_TO_GEOMETRY.items():
            if getattr(c, growth) is not None:
                text = re.sub(rf"\b{geometry}\b", growth, text)
        return text

    return [
        limit._replace(name=rename_parameters(limit.name), context=rename_parameters(limit.context))
        for limit in get_limits(c.growth_side())
    ]
