"""The temporary memory of a compiled `vmap` does not grow with the batch."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxemu import Cosmology, cosmology, lensing
from tests.cosmologies import TABLE_1

MAX_BYTES = 5e6  # Both cases need under 3e6, and their results take 4e7 and 6e8.
LSST = lensing.TwoPointModel(lensing.Survey.lsst_y1(), limber=True)


def compute_spectrum(params):
    return cosmology.linear_power(Cosmology(0.3, 0.05, params["h"], 0.96, 3.0), np.ones(10), 0.5)


@pytest.mark.parametrize(
    ("function", "names", "row_count"),
    [(compute_spectrum, ["h"], 10**6), (LSST, TABLE_1, 10**5)],
    ids=["linear_power", "two_point"],
)
def test_a_large_batch_needs_little_temporary_memory(function, names, row_count):
    batch = dict.fromkeys(names, jax.ShapeDtypeStruct((row_count,), jnp.float32))
    compiled = jax.jit(jax.vmap(function)).lower(batch).compile()
    assert 0 < compiled.memory_analysis().temp_size_in_bytes < MAX_BYTES
