"""A user's trained emulator of a boost or a spectrum, as a nonlinear model."""

from collections.abc import Iterable
from typing import Literal

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float
from numpy.typing import ArrayLike

from jaxemu._core.checked_methods import call_unchecked
from jaxemu._core.names import require_known
from jaxemu._core.numerics import Scalar, Values, as_float, matmul, namespace
from jaxemu._core.ranges import Limit, Ranges
from jaxemu._core.splines import SplineGrid
from jaxemu.cosmology import named
from jaxemu.cosmology.components import select_component_params
from jaxemu.cosmology.growth import GROWTH_TO_GEOMETRY
from jaxemu.cosmology.parameters import Cosmology, refuse_plug_ins
from jaxemu.cosmology.power.extrapolation import with_power_law_ends
from jaxemu.cosmology.power.linear import log_linear_power, power_limits
from jaxemu.cosmology.power.nonlinear import NonlinearPower, get_growth_side_limits, get_nodes
from jaxemu.cosmology.power.tabulated import check_axes, compute_spline_coefficients
from jaxemu.model import Model, Params
from jaxemu.parameters import Parameter

REQUIRED_K = (0.05, 5.0)
"""The outputs must span these h/Mpc: from nearly linear scales to where the boost flattens."""

_OVERSAMPLING = 4  # Nodes of the evenly spaced splines for each of the emulator's.
_OPTIONAL_FIELDS = ("w0", "wa", "m_nu", "N_eff")
_FIELDS = (*named.REQUIRED_FIELDS, *_OPTIONAL_FIELDS)


class EmulatedNonlinearPower(NonlinearPower):
    """The nonlinear spectrum from an emulator, or any other model, of a table in (z, k).

    The boost is interpolated by cubic splines. Its logarithm falls to zero as k^2 below the table,
    and continues linearly in ln k above it. The emulator's parameters that are not cosmological
    become those of this component.

    Args:
        emulator: Predicts an array of shape (z, k), or of shape (k,) if `z` is its parameter.
        k: Increasing wavenumbers of the outputs in h/Mpc, which span at least 0.05 to 5.
        z: Increasing redshifts of the outputs, at least 4. None if `z` is a parameter.
        quantity: "boost" for P_nonlinear / P_linear, or "power" for P_nonlinear in (Mpc/h)^3.
        ignored_names: Cosmological parameters that the emulator lacks and that may vary anyway.
            Otherwise it must have all, except that `w0`, `wa`, `m_nu` and `N_eff` may be left out
            and are then restricted to their defaults.

    Raises:
        ValueError: The axes do not match the emulator, or it lacks a cosmological parameter.
    """

    emulator: Model = eqx.field(static=True)
    k: tuple[float, ...] = eqx.field(static=True)
    z: tuple[float, ...] | None = eqx.field(static=True)
    quantity: Literal["boost", "power"] = eqx.field(static=True)
    ignored_names: tuple[str, ...] = eqx.field(static=True)

    def __init__(
        self,
        emulator: Model,
        k: ArrayLike,
        z: ArrayLike | None = None,
        *,
        quantity: Literal["boost", "power"],
        ignored_names: Iterable[str] = (),
    ) -> None:
        if not isinstance(emulator, Model):
            raise TypeError(f"emulator must be a Model, as from jaxemu.load, not {emulator!r}.")
        require_known([quantity], ("boost", "power"), "quantity")
        if (z is None) != ("z" in emulator.ranges):
            raise ValueError("Give z, unless it is a parameter of the emulator.")
        k_axis, z_axis = check_axes(k, np.arange(4) if z is None else z, REQUIRED_K)
        if (np.diff(k_axis) < 0).any() or (np.diff(z_axis) < 0).any():
            raise ValueError("k and z must increase.")
        self.emulator, self.quantity, self.ignored_names = emulator, quantity, tuple(ignored_names)
        self.k, self.z = tuple(k_axis.tolist()), None if z is None else tuple(z_axis.tolist())

    def __check_init__(self) -> None:
        require_known(self.ignored_names, _FIELDS, "cosmological parameter")
        for name in self.emulator.ranges.keys() & {"w1", *GROWTH_TO_GEOMETRY}:
            raise ValueError(f"The emulator must be of unsplit w0-wa cosmologies, but has {name}.")
        if missing := [
            name for name in self._find_missing_fields() if name not in _OPTIONAL_FIELDS
        ]:
            raise ValueError(
                f"The emulator lacks {missing}. Train it with them, varying or fixed, or"
                " list them in ignored_names if its outputs do not depend on them."
            )
        scalar = jax.ShapeDtypeStruct((), jnp.result_type(float))
        actual = jax.eval_shape(self._predict, dict.fromkeys(self.emulator.ranges, scalar)).shape
        expected = (len(self.k),) if self.z is None else (len(self.z), len(self.k))
        if actual != expected:
            raise ValueError(f"The emulator predicts shape {actual}, but z and k give {expected}.")

    def get_parameters(self) -> tuple[Parameter, ...]:
        """Return the emulator's parameters other than the cosmological ones and `z`."""
        emulator = self.emulator
        return tuple(
            Parameter(name, bounds, emulator.defaults.get(name), emulator.labels.get(name, ""))
            for name, bounds in emulator.ranges.items()
            if name not in named.RANGES and name != "z"
        )

    def get_cosmology_ranges(self) -> Ranges:
        """Return the emulator's ranges, within those of the linear spectrum."""
        return {
            name: (max(low, named.RANGES[name][0]), min(high, named.RANGES[name][1]))
            for name, (low, high) in self.emulator.ranges.items()
            if name in named.RANGES
        }

    def get_limits(self, c: Cosmology, z: Values, params: Params) -> list[Limit]:
        """Return the emulator's limits. Refuse the plug-ins that its parameters cannot express."""
        plug_ins = ("dark_energy", "growth", *(["power"] if self.quantity == "power" else []))
        refuse_plug_ins(c, plug_ins, "EmulatedNonlinearPower", 'Use "halofit" or "hmcode2020".')
        low, high = self.emulator.ranges["z"] if self.z is None else (self.z[0], self.z[-1])
        context = "of EmulatedNonlinearPower"

        def get_unsplit_limits(side: Cosmology) -> list[Limit]:
            inputs = self._compute_inputs(side, params) | ({"z": low} if self.z is None else {})
            limits = self.emulator.limits(inputs)
            for name in self._find_missing_fields():
                default, advice = getattr(Cosmology, name), "whose emulator lacks that parameter."
                limits.append(
                    Limit(name, getattr(side, name), default, default, f"{context}, {advice}")
                )
            return limits + power_limits(
                side, z if self.z is None or self.quantity == "boost" else np.array(self.z)
            )

        return [
            Limit("z", z, low, high, f"{context}."),
            *get_growth_side_limits(c, get_unsplit_limits),
        ]

    def compute_log_boost(
        self, c: Cosmology, log_k: Values | SplineGrid, z: Values, params: Params
    ) -> Float[Array, "z k"]:
        """Compute ln(boost) of an unsplit cosmology. The caller checks limits."""
        inputs, nodes, log_k = self._compute_inputs(c, params), np.log(self.k), get_nodes(log_k)
        if self.z is None:
            table = jnp.log(jax.vmap(lambda z: self._predict(inputs | {"z": z}))(as_float(z)))
        else:
            table = jnp.log(self._predict(inputs))
        if self.quantity == "power":
            table -= log_linear_power(c, nodes, z if self.z is None else np.array(self.z))
        if self.z is not None:
            time_grid, matrix = _build_resampling(np.log1p(self.z))
            table = matmul(matmul(time_grid.basis(namespace(z).log1p(z)), matrix), table)
        grid, matrix = _build_resampling(nodes)
        coefficients, xp = matmul(table, matrix.T), namespace(log_k)
        held = xp.maximum(log_k, grid.start)
        log_boost = with_power_law_ends(lambda x: grid.gather(coefficients, x), held, grid)
        return log_boost * xp.exp(2 * (log_k - held))

    def _predict(self, inputs: Params) -> Array:
        return call_unchecked(self.emulator.predict, self.emulator.complete(inputs))

    def _compute_inputs(self, c: Cosmology, params: Params) -> dict[str, Scalar]:
        names = [name for name in self.emulator.ranges if name in named.RANGES]
        return named.compute_named_values(c, names) | select_component_params(self, params)

    def _find_missing_fields(self) -> list[str]:
        known = {named.ALTERNATIVES.get(name, name) for name in self.emulator.ranges}
        return [name for name in _FIELDS if name not in {*known, *self.ignored_names}]


def _build_resampling(nodes: np.ndarray) -> tuple[SplineGrid, Values]:
    """Build an even grid, and the matrix from values at `nodes` to its spline coefficients."""
    grid = SplineGrid(nodes[0], nodes[-1], min(_OVERSAMPLING * (len(nodes) - 1), 1024) + 1)
    return grid, compute_spline_coefficients(nodes, np.eye(len(nodes)), grid)
