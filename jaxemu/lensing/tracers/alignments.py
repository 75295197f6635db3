"""Intrinsic alignments."""

from abc import abstractmethod
from copy import copy
from typing import Self

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from jaxemu._core.numerics import Scalar
from jaxemu.lensing.tracers.base import KernelTerm, RadialTables, SampleComponent, qualify_name
from jaxemu.model import Params
from jaxemu.parameters import Parameter

ALIGNMENT_NORM = 0.01389  # C_1 times the critical density.
DEFAULT_PIVOT_Z = 0.62

_AMPLITUDE = Parameter("A_IA", (-20.0, 20.0), 0.0, r"A_\mathrm{IA}")


class Alignments(SampleComponent):
    """Shapes that follow the nonlinear tidal field: -A(z) C_1 rho_m / D(z). Define A(z)."""

    @abstractmethod
    def compute_amplitude(self, tables: RadialTables, params: Params) -> Float[Array, "*bin z"]:
        """Compute A at `tables.z`, for all bins or for each."""

    def compute_kernel_terms(self, tables: RadialTables, params: Params) -> tuple[KernelTerm, ...]:
        """Compute what the alignments add to the shear. Override it for other fields."""
        amplitude = self.compute_amplitude(tables, params)
        return (KernelTerm(_compute_linear_response(tables, amplitude) * tables.distributions),)


class NLA(Alignments):
    """A = `A_IA` ((1 + z) / (1 + `pivot_z`))^`eta_IA`.

    All samples with these alignments share `A_IA` and `eta_IA`.

    Args:
        pivot_z: None takes the survey's `ia_pivot_z`, or 0.62 without a survey.
    """

    pivot_z: float | None = eqx.field(default=None, static=True)
    _inherits_pivot: bool = eqx.field(default=False, static=True, init=False, repr=False)

    def bind(self, sample_name: str, bin_count: int) -> Self:
        """Return a copy that belongs to the sample `sample_name`, and has a numeric `pivot_z`."""
        bound = super().bind(sample_name, bin_count)
        return bound.inherit_pivot(DEFAULT_PIVOT_Z) if self.pivot_z is None else bound

    def inherit_pivot(self, pivot_z: float) -> Self:
        """Return a copy with `pivot_z`, unless the constructor was given one."""
        if self.pivot_z is not None and not self._inherits_pivot:
            return self
        result = copy(self)
        vars(result).update(pivot_z=pivot_z, _inherits_pivot=True)
        return result

    def get_parameters(self) -> tuple[Parameter, ...]:
        """Return `A_IA` and `eta_IA`."""
        return _AMPLITUDE, Parameter("eta_IA", (-10.0, 10.0), 0.0, r"\eta_\mathrm{IA}")

    def compute_amplitude(self, tables: RadialTables, params: Params) -> Float[Array, " z"]:
        """Compute the power law at `tables.z`."""
        return self._compute_power_law(tables, params["A_IA"], params["eta_IA"])

    def _compute_power_law(self, tables: RadialTables, amplitude: Scalar, slope: Scalar) -> Array:
        pivot_z = DEFAULT_PIVOT_Z if self.pivot_z is None else self.pivot_z
        return amplitude * jnp.exp(slope * np.log((1 + tables.z) / (1 + pivot_z)))


class TATT(NLA):
    """NLA with tidal torquing and density weighting (Blazek et al. 2019), as DES Y3 defines it."""

    def get_parameters(self) -> tuple[Parameter, ...]:
        """Return those of NLA, and `A2_IA`, `eta2_IA` and `b_TA`, whose defaults give NLA."""
        return (
            *super().get_parameters(),
            Parameter("A2_IA", (-20.0, 20.0), 0.0, r"A_{2,\mathrm{IA}}"),
            Parameter("eta2_IA", (-10.0, 10.0), 0.0, r"\eta_{2,\mathrm{IA}}"),
            Parameter("b_TA", (-10.0, 10.0), 0.0, r"b_\mathrm{TA}"),
        )

    def compute_kernel_terms(self, tables: RadialTables, params: Params) -> tuple[KernelTerm, ...]:
        """Compute the linear term, and one for the two second-order fields."""
        linear = _compute_linear_response(tables, self.compute_amplitude(tables, params))
        torquing = self._compute_power_law(tables, params["A2_IA"], params["eta2_IA"])
        fields = {
            "density_weighted_tidal": params["b_TA"] * linear,
            "tidal_squared": -5 * _compute_linear_response(tables, torquing) / tables.growth,
        }
        return KernelTerm(linear * tables.distributions), KernelTerm(tables.distributions, fields)


class PerBinAlignments(Alignments):
    """NLA with a constant amplitude in each bin: `A_IA_1`, `A_IA_2`, ...

    For a sample with another name than "source" they are `A_IA_NAME_1`, ... In a `TwoPointModel`
    they default to the survey's fiducial `A_IA`.
    """

    @property
    def amplitude_name(self) -> str:
        """The name of the amplitudes, without the number of the bin."""
        return qualify_name("A_IA", self.sample_name)

    def get_parameters(self) -> tuple[Parameter, ...]:
        """Return the amplitudes."""
        name = self.amplitude_name
        label = r"A^\mathrm{IA}" if name == "A_IA" else ""
        return self.declare_per_bin(_AMPLITUDE._replace(name=name, label=label))

    def compute_amplitude(self, tables: RadialTables, params: Params) -> Float[Array, "bin 1"]:
        """Return the amplitudes as a column."""
        return self.get_per_bin(params, self.amplitude_name)


ALIGNMENTS = {"nla": NLA, "tatt": TATT, "per_bin": PerBinAlignments}


def _compute_linear_response(tables: RadialTables, amplitude: Array) -> Array:
    return -ALIGNMENT_NORM * tables.cosmology.Omega_m * amplitude / tables.growth
