"""The interface for a scale-independent modification of growth, and its usual form."""

from typing import TYPE_CHECKING, NamedTuple, Protocol

from jax import Array
from jaxtyping import Float

from jaxemu._core.numerics import Scalar
from jaxemu.cosmology.dark_energy import matter_fraction

if TYPE_CHECKING:
    from jaxemu.cosmology.parameters import Cosmology


class ModifiedGrowth(Protocol):
    """The strength of gravity in the growth equation. Implement it as a pytree of numbers.

    Light is deflected as in general relativity (Sigma = 1), and the background is unchanged.
    """

    def mu(self, c: Cosmology, a: Float[Array, " a"]) -> Float[Array, " a"]:
        """Return G_eff / G at the scale factors `a`. It must be smooth, and 1 at z = 1000."""


class DarkEnergyMu(NamedTuple):
    """mu(a) = 1 + mu0 Omega_de(a) / Omega_de(1), the parametrisation of CCL's `mu_0`.

    Args:
        mu0: G_eff / G - 1 today.
    """

    mu0: Scalar

    def mu(self, c: Cosmology, a: Float[Array, " a"]) -> Float[Array, " a"]:
        """Return G_eff / G at the scale factors `a`."""
        Omega_de = 1 - matter_fraction(c.Omega_m, c.equation_of_state, a)
        return 1 + self.mu0 * Omega_de / (1 - c.Omega_m)
