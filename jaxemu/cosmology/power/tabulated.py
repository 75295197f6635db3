"""A user's own P(k, z), given as a table."""

from dataclasses import dataclass, field
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
import scipy
from jax import Array
from numpy.typing import ArrayLike

from jaxemu._core.numerics import Scalar, Values, matmul, namespace
from jaxemu._core.ranges import Limit, nan_unless
from jaxemu._core.splines import SplineGrid
from jaxemu._core.static import Tables
from jaxemu._core.tracing import holds_tracers
from jaxemu.cosmology.parameters import Cosmology
from jaxemu.cosmology.power.extrapolation import with_power_law_ends

REQUIRED_K = (2e-3, 5.0)
"""A table must span these h/Mpc, so that its ends are power laws and not baryon wiggles."""

_LOG_K_STEP = 0.0125
_TIME_NODES = 64


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class TabulatedPower(Tables):
    """A bicubic spline of ln P in ln k and ln(1 + z), with power laws beyond its ends in k.

    Pass it as `Cosmology(..., power=table)`. The spectrum then no longer responds to the
    parameters, except for a growth-geometry split or modified growth. Distances and densities do.
    """

    coefficients: Values
    """Shape (field, z, k), with CDM + baryons first."""
    log_k_grid: SplineGrid = field(metadata={"static": True})
    time_grid: SplineGrid = field(metadata={"static": True})

    @classmethod
    def from_arrays(
        cls, k: ArrayLike, z: ArrayLike, power: ArrayLike, power_cb: ArrayLike | None = None
    ) -> Self:
        """Build from a table, whose axes may be in any order.

        Args:
            k: Concrete wavenumbers in h/Mpc, which span at least 0.002 to 5.
            z: At least 4 concrete redshifts.
            power: Linear P of all matter in (Mpc/h)^3, with shape (z, k). It may be traced.
            power_cb: The same for CDM + baryons. By default `power` serves for both fields.

        Returns:
            The spectrum. It is NaN if a traced table is not positive and finite.

        Raises:
            ValueError: An axis is traced or invalid, a shape is wrong, or a concrete table is not
                positive and finite.
        """
        k, z = check_axes(k, z, REQUIRED_K)
        log_k, time = np.log(np.sort(k)), np.log1p(np.sort(z))
        log_k_grid = SplineGrid(log_k[0], log_k[-1], int(np.ptp(log_k) / _LOG_K_STEP))
        time_grid = SplineGrid(time[0], time[-1], _TIME_NODES)

        def fit_spline(name: str, values: ArrayLike) -> Values:
            table = _compute_log_table(name, values, k, z)
            along_k = compute_spline_coefficients(log_k, table.T, log_k_grid)
            return compute_spline_coefficients(time, along_k.T, time_grid)

        total = fit_spline("power", power)
        cold = total if power_cb is None else fit_spline("power_cb", power_cb)
        return cls(namespace(cold, total).stack([cold, total]), log_k_grid, time_grid)

    def limits(self, c: Cosmology, z: Scalar | Values) -> list[Limit]:
        """Redshifts must lie within the table. An invalid traced table is NaN throughout."""
        low, high = np.expm1([self.time_grid.start, self.time_grid.stop]).tolist()
        return [
            Limit("z", z, low, high, "of the tabulated spectrum."),
            Limit("ln(power)", self.coefficients[:, 0, 0], context="of a positive, finite table."),
        ]

    def log_power(self, c: Cosmology, log_k: Values, z: Values, cold: bool) -> Array:
        """ln P / (Mpc/h)^3 with shape (z, k), of CDM + baryons if `cold`."""
        at_z = self.time_grid.evaluate(self.coefficients[0 if cold else 1].T, jnp.log1p(z)).T
        return with_power_law_ends(
            lambda x: self.log_k_grid.gather(at_z, x), log_k, self.log_k_grid
        )


def check_axes(
    k: ArrayLike, z: ArrayLike, required_k: tuple[float, float]
) -> tuple[np.ndarray, np.ndarray]:
    """Return a table's concrete axes as float64, if `k` spans `required_k`."""
    k, z = _check_axis("k", k), _check_axis("z", z)
    if k.min() <= 0 or z.min() < 0:
        raise ValueError(
            f"k must be positive and z must not be negative, but they start at {k.min():g} and"
            f" {z.min():g}"
        )
    if k.min() > required_k[0] or k.max() < required_k[1]:
        raise ValueError(
            f"k spans {k.min():g} to {k.max():g} h/Mpc, but must span at least"
            f" {required_k[0]:g} to {required_k[1]:g}"
        )
    return k, z


def compute_spline_coefficients(nodes: np.ndarray, values: Values, grid: SplineGrid) -> Values:
    """Resample the cubic splines through `values` (node, column) as coefficients on `grid`."""
    if isinstance(values, Array):
        return matmul(compute_spline_coefficients(nodes, np.eye(len(nodes)), grid), values)
    return grid.prefilter @ scipy.interpolate.make_interp_spline(nodes, values)(grid.nodes)


def convert_table(values: ArrayLike) -> Values:
    """Convert to a NumPy array of float64, or to a JAX array if `values` is traced."""
    return jnp.asarray(values, float) if holds_tracers(values) else np.array(values, float)


def _check_axis(name: str, values: ArrayLike) -> np.ndarray:
    if holds_tracers(values):
        raise ValueError(
            f"{name} is traced, but a table's axes must be concrete. Build {name} with NumPy, or"
            " outside jax.jit, jax.grad and jax.vmap. The table's values may be traced."
        )
    axis = np.asarray(values, float)
    if axis.ndim != 1 or len(np.unique(axis)) < max(len(axis), 4) or not np.isfinite(axis).all():
        raise ValueError(f"{name} must be a 1-D array of at least 4 finite, distinct values")
    return axis


def _compute_log_table(name: str, values: ArrayLike, k: np.ndarray, z: np.ndarray) -> Values:
    table = convert_table(values)
    xp = namespace(table)
    if table.shape != (len(z), len(k)):
        raise ValueError(f"{name} has shape {table.shape}, but (z, k) is {(len(z), len(k))}")
    is_valid = (xp.isfinite(table) & (table > 0)).all()
    if xp is jnp:
        table *= nan_unless(is_valid)
    elif not is_valid:
        raise ValueError(f"{name} must be positive and finite everywhere")
    return xp.log(table[np.argsort(z)][:, np.argsort(k)])
