"""Errors of redshift distributions."""

from abc import abstractmethod
from typing import ClassVar, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import ArrayLike, Float

from jaxemu._core.numerics import Values, einsum, matmul
from jaxemu._core.splines import SplineGrid
from jaxemu.lensing.redshifts import RedshiftBins, build_table_basis, check_table
from jaxemu.lensing.tracers.base import SampleComponent
from jaxemu.model import Params
from jaxemu.parameters import Parameter

MAX_SHIFT = 0.15
"""The largest photo-z shift."""


class DistributionTable(NamedTuple):
    """A sample's fiducial n(z), as splines on the grid of the line-of-sight integral."""

    z: Float[np.ndarray, " z"]
    """The redshifts at which the result is needed."""
    grid: SplineGrid
    coefficients: Values

    def evaluate(self, z: Float[ArrayLike, "#bin z"]) -> Float[Array, "bin z"]:
        """Evaluate each bin's n(z) at its own row of `z`. It is 0 outside its table."""
        z = jnp.broadcast_to(z, (len(self.coefficients), np.shape(z)[-1]))
        clipped = jnp.clip(z, self.grid.start, self.grid.stop)
        return jnp.where(z == clipped, jax.vmap(self.grid.gather)(self.coefficients, clipped), 0)

    def shift(self, shifts: Float[Array, "bin 1"]) -> Float[Array, "bin z"]:
        """Evaluate n(z - shift) at `z`, faster than `evaluate`. A shift over 0.15 gives NaN."""
        read = jax.vmap(lambda row, distance: self.grid.shift(row, distance, len(self.z)))
        invalid = jnp.where(jnp.abs(shifts) <= MAX_SHIFT * 1.001, 0, jnp.nan)
        return read(self.coefficients, -self.grid.start - (shifts + invalid)[:, 0])

    @property
    def mean_z(self) -> Float[Array, "bin 1"]:
        """The mean redshift of each bin."""
        z = self.grid.start + self.grid.step * np.arange(-1, self.grid.size + 1)
        return (matmul(self.coefficients, z) / jnp.sum(self.coefficients, axis=1))[:, None]


class PhotoZErrors(SampleComponent):
    """A parametrised change of a sample's n(z). Define the changed n(z); it is then normalised."""

    max_stretch: ClassVar[float] = 1.0
    """The most by which it widens or narrows an n(z). The grids allow for that, and for a shift."""

    @abstractmethod
    def compute_distributions(
        self, table: DistributionTable, params: Params
    ) -> Float[Array, "bin z"]:
        """Compute n(z) at `table.z`, with any normalisation."""

    def apply(self, table: DistributionTable, params: Params) -> Float[Array, "bin z"]:
        """Compute the n(z) that the kernels use."""
        n = self.compute_distributions(table, params)
        return n / jnp.trapezoid(n, dx=table.z[1])[:, None]

    def get_max_redshift(self, redshifts: RedshiftBins) -> float:
        """Return the end of the changed n(z), before any shift. The default covers the table."""
        return redshifts.z[-1] * self.max_stretch

    def _declare_shifts(self) -> tuple[Parameter, ...]:
        label = {"source": r"\Delta z^\mathrm{s}", "lens": r"\Delta z^\mathrm{l}"}
        name, bounds = f"dz_{self.sample_name}", (-MAX_SHIFT, MAX_SHIFT)
        return self.declare_per_bin(Parameter(name, bounds, 0.0, label.get(self.sample_name, "")))

    def get_shifts(self, params: Params) -> Float[Array, "bin 1"]:
        """Return `dz_SAMPLE_1`, `dz_SAMPLE_2`, ... as a column."""
        return self.get_per_bin(params, f"dz_{self.sample_name}")


class PhotoZShift(PhotoZErrors):
    """n(z - dz), with `dz_source_1`, ... As in CosmoLike, galaxies shifted below z = 0 are lost."""

    def get_parameters(self) -> tuple[Parameter, ...]:
        """Return the shifts."""
        return self._declare_shifts()

    def compute_distributions(
        self, table: DistributionTable, params: Params
    ) -> Float[Array, "bin z"]:
        """Compute the shifted n(z)."""
        return table.shift(self.get_shifts(params))

    def apply(self, table: DistributionTable, params: Params) -> Float[Array, "bin z"]:
        """Compute the shifted n(z), which only a subclass normalises again."""
        if type(self) is not PhotoZShift:
            return super().apply(table, params)
        return self.compute_distributions(table, params)

    def get_max_redshift(self, redshifts: RedshiftBins) -> float:
        """Return the last redshift with galaxies. A subclass may fill the rest of the table."""
        return redshifts.max_z if type(self) is PhotoZShift else super().get_max_redshift(redshifts)


class PhotoZStretch(PhotoZErrors):
    """A shift, and a factor `stretch_source_1`, ... on each bin's width about its mean."""

    max_stretch: ClassVar[float] = 2.0

    def get_parameters(self) -> tuple[Parameter, ...]:
        """Return the shifts and the stretches."""
        stretch = Parameter(f"stretch_{self.sample_name}", (1 / self.max_stretch, 2.0), 1.0)
        return *self._declare_shifts(), *self.declare_per_bin(stretch)

    def compute_distributions(
        self, table: DistributionTable, params: Params
    ) -> Float[Array, "bin z"]:
        """Compute n(mean + (z - mean - dz) / stretch)."""
        mean, stretches = table.mean_z, self.get_per_bin(params, f"stretch_{self.sample_name}")
        return table.evaluate(mean + (table.z - mean - self.get_shifts(params)) / stretches)


class PhotoZModes(PhotoZErrors):
    """n(z) of unit area plus `u_source_1` times the first of `modes`, and so on.

    Args:
        z: The redshifts of the modes' table.
        modes: Shape (mode, bin, z), per unit redshift.
    """

    z: tuple[float, ...] = eqx.field(static=True)
    modes: Values

    def __init__(self, z: ArrayLike, modes: ArrayLike) -> None:
        nodes, self.modes = check_table("modes", z, modes, ("mode", "bin"))
        self.z = tuple(nodes.tolist())

    def get_max_redshift(self, redshifts: RedshiftBins) -> float:
        """Return the end of n(z) or of the modes' table, whichever is higher."""
        return max(redshifts.max_z, self.z[-1])

    def get_parameters(self) -> tuple[Parameter, ...]:
        """Return the amplitudes."""
        if self.modes.shape[1] != self.bin_count:
            raise ValueError(
                f"modes has shape {self.modes.shape}, but the sample {self.sample_name!r} has"
                f" {self.bin_count} bins."
            )
        names = [f"u_{self.sample_name}_{index + 1}" for index in range(len(self.modes))]
        return tuple(Parameter(name, (-20.0, 20.0), 0.0) for name in names)

    def compute_distributions(
        self, table: DistributionTable, params: Params
    ) -> Float[Array, "bin z"]:
        """Compute the sum."""
        amplitudes = jnp.array([params[parameter.name] for parameter in self.get_parameters()])
        basis = table.grid.project(build_table_basis(np.array(self.z)), samples=8)
        change = matmul(einsum("m,mbz->bz", amplitudes, self.modes), basis @ table.grid.prefilter.T)
        changed = table._replace(coefficients=table.coefficients + change)
        return changed.shift(jnp.zeros((self.bin_count, 1)))


PHOTO_Z_ERRORS = {"shift": PhotoZShift, "stretch": PhotoZStretch}
