import jax.numpy as jnp
import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from jaxemu.lensing.covariances.tiles import Tiling

ROWS = st.sampled_from([[0], [0, 1, 2], [2, 1], [3, 4, 5, 6, 0], [*range(7)]])


@settings(max_examples=3)
@given(st.lists(ROWS, min_size=5, max_size=12))
def test_tiled_sum_equals_the_direct_sum(block_rows):
    rng = np.random.default_rng(0)
    factors, kernel = rng.normal(size=(len(block_rows), 3)), rng.normal(size=(7, 7, 3))
    kernel += kernel.swapaxes(0, 1)
    blocks = np.repeat(np.arange(len(block_rows)), [len(rows) for rows in block_rows])
    rows, table = np.concatenate(block_rows), jnp.array(factors)
    expected = (factors[blocks, None] * factors[blocks] * kernel[np.ix_(rows, rows)]).sum(axis=-1)
    actual = Tiling.from_block_rows(block_rows).assemble_matrix(
        lambda left, right: table[left, None] * table[right], jnp.array(kernel)
    )
    np.testing.assert_allclose(actual, expected, atol=1e-4)
