import numpy as np
import pytest


def approx(expected, **tolerances):
    """`pytest.approx`, which cannot take a JAX array."""
    return pytest.approx(np.asarray(expected, float), **tolerances)
