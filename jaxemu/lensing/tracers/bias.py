"""Galaxy bias."""

from abc import abstractmethod

from jax import Array
from jaxtyping import Float

from jaxemu.lensing.tracers.base import KernelTerm, RadialTables, SampleComponent, qualify_name
from jaxemu.model import Params
from jaxemu.parameters import Parameter


class GalaxyBias(SampleComponent):
    """The galaxy density contrast as a multiple b(z) of the matter's. Define b(z)."""

    @abstractmethod
    def compute_bias(self, tables: RadialTables, params: Params) -> Float[Array, "*bin z"]:
        """Compute b at `tables.z`, for all bins or for each."""

    def compute_kernel_terms(self, tables: RadialTables, params: Params) -> tuple[KernelTerm, ...]:
        """Compute the galaxies' density terms."""
        return (KernelTerm(self.compute_bias(tables, params) * tables.distributions),)


class LinearBias(GalaxyBias):
    """A constant in each bin: `b_1`, `b_2`, ..., which default to 1."""

    def get_parameters(self) -> tuple[Parameter, ...]:
        """Return the biases."""
        name = qualify_name("b", self.sample_name)
        return self.declare_per_bin(Parameter(name, (-20.0, 20.0), 1.0, "b" * (name == "b")))

    def compute_bias(self, tables: RadialTables, params: Params) -> Float[Array, "bin 1"]:
        """Return the biases as a column."""
        return self.get_per_bin(params, qualify_name("b", self.sample_name))


BIASES = {"linear": LinearBias}
