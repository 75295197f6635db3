"""Models whose answers are known in closed form."""

from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np

from jaxemu import Model


@dataclass(frozen=True, eq=False)
class Line(Model):
    x = np.linspace(-1, 2, 7)
    ranges = {"slope": (-10.0, 10.0), "offset": (-10.0, 10.0)}
    defaults = {"offset": 0.0}

    def predict(self, params):
        return params["slope"] * self.x + params["offset"]

    def derived(self, params):
        return {"at_one": params["slope"] + params["offset"]}


@dataclass(frozen=True, eq=False)
class Banana(Model):
    """With data 0 and errors (1, 0.05), x is unit normal and y follows x^2 closely."""

    ranges = {"x": (-100.0, 100.0), "y": (-100.0, 100.0)}

    def predict(self, params):
        return jnp.stack([params["x"], params["y"] - 0.3 * params["x"] ** 2])
