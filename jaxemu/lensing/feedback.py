"""Tabulated factors on P(k, z), such as the baryonic feedback of hydrodynamical simulations."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from jaxemu._core.frozen import cache_frozen
from jaxemu._core.names import require_known
from jaxemu._core.numerics import Values, as_float, matmul, namespace
from jaxemu._core.ranges import Limit, nan_unless
from jaxemu._core.splines import SplineGrid
from jaxemu._core.static import Tables
from jaxemu._core.tracing import holds_tracers
from jaxemu._io import datasets
from jaxemu.cosmology.parameters import Cosmology
from jaxemu.cosmology.power.tabulated import convert_table
from jaxemu.model import Params
from jaxemu.parameters import Parameter

PAPER_SIMULATIONS = (
    "TNG100",
    "HzAGN",
    "mb2",
    "cowls_AGN_T80",
    "cowls_AGN_T85",
    "BAHAMAS_T76",
    "BAHAMAS_T78",
    "BAHAMAS_T80",
)
"""The eight from which Zhong et al. (2024) build their components."""
SIMULATIONS = (*PAPER_SIMULATIONS, "cowls_AGN_T87", "eagle", "illustris", "owls_AGN")

# The header of this one file rounds its redshifts.
_HORIZON_AGN_Z = (
    4.9285,
    4.249,
    3.7384,
    3.33445,
    3.00295,
    1.96615,
    1.02715,
    0.519195,
    0.22878,
    0.017865,
    0,
)


@dataclass(frozen=True, eq=False)
class PowerRatio(Tables):
    """A tabulated factor on P(k, z): log-linear between its points, and constant beyond them.

    It is a pytree, and its arrays may be traced. An invalid traced table gives NaN.

    Args:
        k: Distinct wavenumbers in h/Mpc, in any order.
        z: Distinct redshifts, in any order.
        ratio: The positive factor, such as P_hydro / P_gravity.

    Raises:
        ValueError: The shapes disagree, or a concrete value is invalid.
    """

    k: Float[Values, " k"]
    z: Float[Values, " z"]
    ratio: Float[Values, "z k"]

    def __post_init__(self) -> None:
        k, z, ratio = map(convert_table, (self.k, self.z, self.ratio))
        if ratio.shape != z.shape + k.shape or ratio.ndim != 2 or min(ratio.shape) < 2:
            raise ValueError(
                f"ratio has shape {ratio.shape}, but must be (z, k) with two or more of each"
            )
        for x in (k, ratio):
            if isinstance(x, np.ndarray) and not (np.isfinite(x) & (x > 0)).all():
                raise ValueError("k and ratio must be positive and finite")
        for name, x in (("k", k), ("z", z)):
            if isinstance(x, np.ndarray) and len(np.unique(x[np.isfinite(x)])) < len(x):
                raise ValueError(f"{name} must have finite, distinct values, but is {x}")
        vars(self).update(k=k, z=z, ratio=ratio)

    @classmethod
    def from_simulation(cls, name: str) -> Self:
        """Load a simulation's table, from Huang et al. (2019, 2021).

        Args:
            name: One of `SIMULATIONS`, such as "BAHAMAS_T78" or "TNG100".

        Raises:
            ValueError: `name` is unknown.
        """
        require_known([name], SIMULATIONS, "simulation")
        path = datasets.fetch("baryon_pk_ratios", f"logPkRatio/logPkRatio_{name}.dat")
        header, *rows = path.read_text().splitlines()
        log10_k, *log10_ratio = np.loadtxt(rows).T
        z = (
            _HORIZON_AGN_Z
            if name == "HzAGN"
            else [float(f"{s[1]}.{s[2:]}") for s in header.split()[1:]]
        )
        return cls(10**log10_k, np.array(z), 10 ** np.array(log10_ratio))

    def get_parameters(self) -> tuple[Parameter, ...]:
        """Return no parameters."""
        return ()

    def get_limits(self, c: Cosmology, z: Values, params: Params) -> list[Limit]:
        """Return the checks of a traced table, which the constructor could not make."""
        if not holds_tracers(self):
            return []
        context = "of a valid PowerRatio."
        return [Limit("PowerRatio's table is valid", self._is_valid().astype(float), 1, 1, context)]

    def log_ratio(self, log_k: Values, z: Values) -> Float[Values, "z k"]:
        """Interpolate ln(ratio) at 1-D `log_k` (k in h/Mpc) and `z`."""
        return self._interpolate(_compute_weights(namespace(self.k).log(self.k), log_k), z)

    def compute_log_ratio(
        self, c: Cosmology, log_k: SplineGrid, z: Values, params: Params
    ) -> Float[Values, "z k"]:
        """Project ln(ratio) onto the grid `log_k`, which averages out the table's noise."""
        if holds_tracers(self.k):
            weights = log_k.project(partial(_compute_weights, jnp.log(self.k)))
        else:
            weights = _project_weights(tuple(np.log(self.k)), log_k)
        return self._interpolate(weights, z)

    def _interpolate(self, k_weights: Values, z: Values) -> Values:
        z_weights = _compute_weights(self.z, z).T
        if namespace(self.ratio, z_weights, k_weights) is np:
            return z_weights @ np.log(self.ratio) @ k_weights
        table = matmul(matmul(z_weights, jnp.log(as_float(self.ratio))), k_weights)
        return table * nan_unless(self._is_valid())

    def _is_valid(self) -> Array:
        k, z, ratio = map(as_float, (self.k, self.z, self.ratio))
        positive = [k, ratio.ravel(), jnp.diff(jnp.sort(k)), jnp.diff(jnp.sort(z))]
        values = jnp.concatenate(positive)
        return jnp.all(jnp.isfinite(values) & (values > 0))


def _compute_weights(nodes: Values, x: Values) -> Values:
    """Compute the matrix (node, x) of linear interpolation, which is constant beyond the nodes."""
    xp = namespace(nodes, x)
    order = xp.argsort(nodes)
    position = xp.interp(x, nodes[order], np.arange(len(nodes), dtype=float))
    return xp.maximum(1 - xp.abs(position - xp.argsort(order)[:, None]), 0)


@cache_frozen(32)
def _project_weights(nodes: tuple[float, ...], grid: SplineGrid) -> np.ndarray:
    return grid.project(partial(_compute_weights, np.array(nodes)))


def _unflatten(_: None, leaves: Iterable[Values]) -> PowerRatio:
    table = object.__new__(PowerRatio)  # JAX also passes placeholders, so skip __init__.
    vars(table).update(zip(("k", "z", "ratio"), leaves, strict=True))
    return table


jax.tree_util.register_pytree_node(PowerRatio, lambda x: ((x.k, x.z, x.ratio), None), _unflatten)
