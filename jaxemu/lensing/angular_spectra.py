"""The angular spectrum of any two tracers."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import ArrayLike, Float

from jaxemu._core.names import require_known
from jaxemu._core.numerics import Scalar, as_float
from jaxemu._core.ranges import Limit, jit_with_range_checks
from jaxemu._core.static import Static
from jaxemu._core.tracing import holds_tracers
from jaxemu.cosmology.parameters import Cosmology
from jaxemu.cosmology.power.baryons import Baryons
from jaxemu.cosmology.power.nonlinear import NonlinearPower, resolve_nonlinear
from jaxemu.lensing.feedback import PowerRatio
from jaxemu.lensing.projection.projection import Projection
from jaxemu.lensing.statistics.bandpowers import Mode
from jaxemu.lensing.statistics.base import build_multipole_grid, compute_shear_factor
from jaxemu.lensing.tracers.base import Tracer
from jaxemu.model import Params, require_present, require_scalars

MAX_MULTIPOLE = 10**5

_CACHE_SIZE = 16


def angular_power(
    c: Cosmology,
    first: Tracer,
    second: Tracer,
    ell: ArrayLike,
    params: Params | None = None,
    *,
    nonlinear: NonlinearPower | str = "halofit",
    baryons: Baryons | PowerRatio | None = None,
    limber: bool = True,
    mode: Mode = "E",
    accuracy: float = 1.0,
) -> Float[Array, "first_bin second_bin *ell"]:
    """Compute C_ell of every bin of one tracer with every bin of another.

    It is compiled once for each pair of tracer objects, so create those outside a loop.

    Args:
        c: Cosmology with scalar parameters. Use `jax.vmap` for a batch.
        first: Such as `WeakLensing`, `NumberCounts` or `CMBLensing`.
        second: Another tracer, or the same object.
        ell: Multipoles from 2 to 100,000.
        params: The parameters of the tracers, of `nonlinear` and of `baryons`. Those left out take
            their defaults.
        nonlinear: A name that `nonlinear_power` takes, or a `NonlinearPower`.
        baryons: A factor on P(k, z).
        limber: With False, the density and velocity terms of two `NumberCounts` are exact in linear
            theory. Other terms and tracers always take Limber's approximation.
        mode: "E", or "B" for two tracers of spin 2.
        accuracy: Multiplies the density of every grid.

    Returns:
        The dimensionless spectra without noise, of shape `(first bins, second bins) + ell.shape`.

    Raises:
        OutOfRangeError: A concrete input is out of range. Traced inputs give NaN.
    """
    require_known([mode], ("E", "B"), "mode")
    components = _Identities(first, second, nonlinear, baryons)
    create = _create_pair.__wrapped__ if holds_tracers(components.objects) else _create_pair
    return create(components, limber, mode, accuracy).compute(c, ell, dict(params or {}))


class _Identities:
    """A cache key for objects whose arrays make them unhashable. It keeps them alive."""

    def __init__(self, *objects: Any) -> None:
        self.objects, self.key = objects, tuple(x if isinstance(x, str) else id(x) for x in objects)

    def __hash__(self) -> int:
        return hash(self.key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Identities) and self.key == other.key


@lru_cache(_CACHE_SIZE)
def _create_pair(components: _Identities, limber: bool, mode: Mode, accuracy: float) -> _TracerPair:
    first, second, nonlinear, baryons = components.objects
    projection = Projection(
        (first,) if first is second else (first, second),
        build_multipole_grid(MAX_MULTIPOLE, accuracy),
        resolve_nonlinear(nonlinear),
        () if baryons is None else (baryons,),
        limber,
        accuracy=accuracy,
        has_shear_distortions=True,
    )
    if mode == "B" and any(tracer.spin != 2 for tracer in projection.tracers):
        raise ValueError('mode="B" needs two tracers of spin 2.')
    return _TracerPair(projection, mode)


@dataclass(frozen=True, eq=False)
class _TracerPair(Static):
    projection: Projection
    mode: Mode

    def complete(self, params: Params) -> dict[str, Scalar]:
        declared = self.projection.parameters
        require_known(params, declared, "parameter of these tracers")
        require_scalars(params)
        values = {n: x.default for n, x in declared.items() if x.default is not None} | dict(params)
        require_present(declared, values)
        return {name: as_float(value) for name, value in values.items()}

    def get_limits(self, c: Cosmology, ell: ArrayLike, params: Params) -> list[Limit]:
        params = self.complete(params)
        return [
            *(Limit(n, params[n], *x.bounds) for n, x in self.projection.parameters.items()),
            Limit("ell", ell, 2, MAX_MULTIPOLE, "of angular_power."),
            *self.projection.get_limits(c, params),
        ]

    @jit_with_range_checks(get_limits)
    def compute(self, c: Cosmology, ell: ArrayLike, params: Params) -> Array:
        projection, params, ell = self.projection, self.complete(params), as_float(ell)
        first, second, grid = projection.tracers[0], projection.tracers[-1], projection.multipoles
        shape = first.bin_count, second.bin_count
        pairs = np.indices(shape).reshape(2, -1).T + np.array(
            [0, 0 if first is second else shape[0]]
        )
        spectra = projection.compute_spectra(
            projection.tabulate_cosmology(c, params), params, pairs
        )
        nodes = spectra.compute_E() if self.mode == "E" else spectra.B
        if nodes is None:
            return jnp.zeros(shape + ell.shape)
        for tracer in (first, second):
            nodes *= tracer.compute_angular_factor(np.exp(grid.nodes) - 0.5)
        table = grid.interpolate(nodes.reshape(*shape, -1), jnp.log(ell + 0.5))
        for _ in range((first.spin + second.spin) // 2):
            table *= compute_shear_factor(ell)
        return table
