"""Comparison of the emulated linear spectrum with CLASS."""

from pathlib import Path

import numpy as np

from jaxemu import cosmology
from jaxemu.cosmology import boltzmann

MODEL_CONFIGS = Path(__file__).parents[2] / "configs" / "models"


def compute_error_against_class(c):
    """Return P / P_CLASS - 1 for k <= 5 h/Mpc, with shape (field, z, k)."""
    k, z = boltzmann.TRAINING_K[: boltzmann.N_LARGE_SCALES], boltzmann.TRAINING_Z
    actual = [cosmology.linear_power(c, k, z, field=field) for field in ("cb", "total")]
    return np.array(actual) / np.exp(boltzmann.large_scale_spectrum(c.as_dict())) - 1
