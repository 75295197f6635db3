"""The interface between a tracer and the line-of-sight integral."""

from abc import abstractmethod
from collections.abc import Mapping
from copy import copy
from typing import ClassVar, Literal, NamedTuple, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from jaxemu._core.numerics import Values
from jaxemu.cosmology.constants import HUBBLE_DISTANCE
from jaxemu.cosmology.parameters import Cosmology
from jaxemu.model import Params
from jaxemu.parameters import Component, Parameter


class RadialTables(NamedTuple):
    """The cosmology at the redshifts where a tracer evaluates its kernels."""

    z: Float[np.ndarray, " z"]
    chi: Float[Array, " z"]
    """The comoving distance in Mpc/h."""
    dchi_dz: Float[Array, " z"]
    """c / H(z) in Mpc/h."""
    growth: Float[Array, " z"]
    """D(z) / D(0) of the linear spectrum."""
    growth_rate: Float[Array, " z"]
    """dlnD / dlna."""
    cosmology: Cosmology
    distributions: Float[Array, "bin z"]
    """The n(z) of a `GalaxyTracer`, after its photo-z errors. Other tracers have no rows."""

    def compute_lensing_kernel(self, efficiency: Values) -> Array:
        """Compute the convergence per unit z and density contrast.

        Args:
            efficiency: The mean of max(1 - chi / chi_source, 0) over the sources, at each `z`.
        """
        geometry = 1.5 / HUBBLE_DISTANCE**2 * (1 + self.z) * self.chi * self.dchi_dz
        return jnp.multiply(self.cosmology.Omega_m * geometry, efficiency)

    def compute_lensing_efficiency(self) -> Float[Array, "bin z"]:
        """Compute the integral of `distributions` times 1 - chi / chi' over z' > z."""
        n, step = self.distributions, self.z[1]
        inverse_chi = jnp.concatenate([jnp.zeros(1), 1 / self.chi[1:]])
        behind = jax.lax.cumsum(jnp.stack([n, n * inverse_chi]), axis=2, reverse=True)
        end_correction = step / 12 * n * self.dchi_dz * inverse_chi  # Of the trapezoid rule.
        return step * (behind[0] - self.chi * behind[1] + end_correction)


class KernelTerm(NamedTuple):
    """One contribution to a tracer: the integral over z of `kernel` times `field`."""

    kernel: Float[Array, "#bin z"]
    """The weight per unit redshift, such as b n(z)."""
    field: str | Mapping[str, Float[Array, " z"]] = "matter"
    """"matter", or a sum of second-order fields with a coefficient at each z.

    Those are "density_weighted_tidal" and "tidal_squared", for a tracer of spin 2."""
    bessel_order: Literal[-1, 0, 2] = 0
    """0 for a field at the galaxies' own position, 2 for redshift-space distortions, and -1 for
    lensing by the matter in front of them."""


class Tracer(Component):
    """A field on the sky, in one or more bins. Set `max_redshift`, and define its kernels.

    They take Limber's approximation, and are refused unless they are smooth over 0.02 in z. A
    `GalaxyTracer` has grids that follow its n(z), and can go beyond Limber.
    """

    max_redshift: eqx.AbstractVar[float]
    """The kernels are zero beyond it. It must be concrete, and at most 9.8."""
    is_distant: ClassVar[bool] = False
    """Allows a `max_redshift` of up to 1500, for a kernel of matter as broad as the CMB's lensing.

    Beyond the other tracers, it is then evaluated in a second call at only 24 redshifts, so it
    must not be normalised over `tables.z`."""
    spin: ClassVar[int] = 0
    """0, or 2 for shear."""

    @property
    def bin_count(self) -> int:
        """The number of bins."""
        return 1

    @abstractmethod
    def compute_kernel_terms(self, tables: RadialTables, params: Params) -> tuple[KernelTerm, ...]:
        """Compute the terms at `tables.z`, from the `params` that `get_parameters` declares."""

    def compute_angular_factor(self, ell: np.ndarray) -> np.ndarray:
        """Compute a smooth, constant factor of the tracer's multipoles, such as a beam."""
        return np.ones_like(ell)


class SampleComponent(Component):
    """A component of a sample of galaxies. The tracer that holds it sets its name and its bins."""

    sample_name: str = eqx.field(default="", static=True, init=False, repr=False)
    bin_count: int = eqx.field(default=0, static=True, init=False, repr=False)

    def bind(self, sample_name: str, bin_count: int) -> Self:
        """Return a copy that belongs to the sample `sample_name`."""
        bound = copy(self)
        vars(bound).update(sample_name=sample_name, bin_count=bin_count)
        return bound

    def declare_per_bin(self, parameter: Parameter) -> tuple[Parameter, ...]:
        """Return `parameter` for each bin, with _1, _2, ... after its name."""
        return declare_per_bin(parameter, self.bin_count)

    def get_per_bin(self, params: Params, name: str) -> Float[Array, "bin 1"]:
        """Return the values of `name_1`, `name_2`, ... as a column."""
        return get_per_bin(params, name, self.bin_count)


def declare_per_bin(parameter: Parameter, bin_count: int) -> tuple[Parameter, ...]:
    """Return `parameter` for each bin, with _1, _2, ... after its name and its label."""
    name, bounds, default, label = parameter
    return tuple(
        Parameter(f"{name}_{number}", bounds, default, label and f"{label}_{{{number}}}")
        for number in range(1, bin_count + 1)
    )


def get_per_bin(params: Params, name: str, bin_count: int) -> Float[Array, "bin 1"]:
    """Return the values of `name_1`, `name_2`, ... as a column."""
    return jnp.array([params[f"{name}_{index + 1}"] for index in range(bin_count)])[:, None]


def qualify_name(name: str, sample_name: str) -> str:
    """Return `name` for the samples "source" and "lens", and `name_sample` for any other."""
    return name if sample_name in ("source", "lens") else f"{name}_{sample_name}"
