"""Toy simulators."""

import ctypes
import time

import jax.numpy as jnp
import numpy as np

from jaxemu import FunctionModel
from jaxemu.emulation import Design

X = np.linspace(0, 1, 12)
RANGES = {"amplitude": (-2.0, 2.0), "decay": (0.3, 3.0), "phase": (0.0, 1.0)}
DESIGN = Design(ranges=RANGES, size=1024, logarithmic=("decay",))
VALIDATION_DESIGN = Design(ranges=RANGES, size=200, method="uniform", seed=1)
COVARIANCE = 0.02**2 * 0.5 ** np.abs(np.subtract.outer(range(12), range(12)))


def wave(p, xp=np):
    x = X.view()  # JAX caches an array object's conversion across changes of precision.
    return p["amplitude"] * xp.exp(-p["decay"] * x) * xp.cos(4 * x + p["phase"])


WAVE = FunctionModel(lambda p: wave(p, jnp), RANGES)


def unreliable(p):
    match int(p["row"]):
        case 1:
            raise RuntimeError("no convergence")
        case 3:
            time.sleep(600)
        case 4:
            ctypes.string_at(0)
        case 6:
            return np.array([np.nan, 0])
        case 7:
            return np.zeros(3)
    return np.array([p["row"], 1])
