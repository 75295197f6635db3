"""Modifiers as a user would write them."""

from dataclasses import field
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from jaxemu import cosmology
from jaxemu.parameters import Parameter

K, Z = np.geomspace(1e-4, 50, 300), np.linspace(0, 3, 8)


class LinearW(NamedTuple):
    """The same as w0 = slope - 1 and wa = -slope."""

    slope: float

    def w(self, a):
        return -1 + self.slope * a

    def log_density(self, a):
        return 3 * self.slope * (1 - jnp.asarray(a))


class Thawing(cosmology.CosmologyModifier):
    def get_parameters(self):
        return (Parameter("slope", (-0.5, 0.5), 0.0, "s"),)

    def apply(self, c, params):
        return c.replace(dark_energy=LinearW(params["slope"]))


class ModifiedGravity(cosmology.CosmologyModifier):
    def get_parameters(self):
        return (Parameter("mu0", (-1.0, 1.0), 0.0, r"\mu_0"),)

    def apply(self, c, params):
        return c.replace(growth=cosmology.DarkEnergyMu(params["mu0"]))


class Tilt(cosmology.CosmologyModifier):
    """The same as adding `tilt` to n_s."""

    k: np.ndarray = field(default_factory=K.copy)

    def get_parameters(self):
        return (Parameter("tilt", (-0.1, 0.1)),)

    def apply(self, c, params):
        power = cosmology.linear_power(c, self.k, Z) * (self.k * c.h / 0.05) ** params["tilt"]
        return c.replace(power=cosmology.TabulatedPower.from_arrays(self.k, Z, power))
