"""Dark energy's equation of state, and the interface for plugging in another."""

from typing import NamedTuple, Protocol

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxemu._core.numerics import Scalar, Values, as_float
from jaxemu._core.ranges import Limit


class DarkEnergy(Protocol):
    """A smooth dark energy. Implement it as a pytree, such as a `NamedTuple` of parameters."""

    def w(self, a: Values) -> Values:
        """Pressure over density at scale factor `a`."""

    def log_density(self, a: Values) -> Values:
        """ln(rho(a) / rho(1)), which is 3 times the integral of (1 + w) dln(a) from `a` to 1."""


class CPL(NamedTuple):
    """w(a) = w0 + wa (1 - a).

    Args:
        w0: The equation of state today.
        wa: Minus its derivative by the scale factor.
    """

    w0: Scalar
    wa: Scalar

    def w(self, a: Values) -> Values:
        """Pressure over density at scale factor `a`."""
        return self.w0 + self.wa * (1 - a)

    def log_density(self, a: Values) -> Array:
        """ln(rho(a) / rho(1))."""
        return -3 * ((1 + self.w0 + self.wa) * jnp.log(a) + self.wa * (1 - a))


class TwoBins(NamedTuple):
    """w = w0 up to z = 1, w1 up to z = 2 and -1 beyond: Eq. 12 of Zhong et al. (2024).

    Args:
        w0: The equation of state for z <= 1.
        w1: The equation of state for 1 < z <= 2.
    """

    w0: Scalar
    w1: Scalar

    def w(self, a: Values) -> Array:
        """Pressure over density at scale factor `a`."""
        return jnp.where(a >= 1 / 2, self.w0, jnp.where(a >= 1 / 3, self.w1, -1))

    def log_density(self, a: Values) -> Array:
        """ln(rho(a) / rho(1))."""
        late, early = jnp.maximum(a, 1 / 2), 2 * jnp.clip(a, 1 / 3, 1 / 2)
        return -3 * ((1 + self.w0) * jnp.log(late) + (1 + self.w1) * jnp.log(early))


def get_dark_energy_limits(dark_energy: DarkEnergy | None) -> list[Limit]:
    """Require a user's `log_density` to agree with the integral of their `w`."""
    if dark_energy is None:
        return []
    if isinstance(dark_energy, CPL | TwoBins):
        return [Limit(name, value) for name, value in dark_energy._asdict().items()]
    span = np.log(4)
    w = dark_energy.w(as_float(np.exp(-span * (np.arange(64) + 0.5) / 64)))
    error = dark_energy.log_density(as_float(0.25)) - 3 * span * (1 + jnp.mean(w))
    name = f"{type(dark_energy).__name__}.log_density(0.25) minus the integral of 3 (1 + w) dln(a)"
    # The tolerance allows for the quadrature error at steps in w.
    return [Limit(name, error, -0.1, 0.1, "of a consistent dark energy.")]


def matter_fraction(Omega_m: Scalar, dark_energy: DarkEnergy, a: Values) -> Array:
    """Omega_m(a) in a flat universe of matter and dark energy alone."""
    return Omega_m / (Omega_m + jnp.exp(dark_energy.log_density(a)) * a**3 * (1 - Omega_m))
