import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.interpolate import CubicSpline

from jaxemu._core.splines import SplineGrid

GRID = SplineGrid(-1.0, 3.0, 17)
pytestmark = pytest.mark.usefixtures("float64")


@given(seed=st.integers(0, 1000))
def test_every_route_gives_scipys_spline(seed):
    rng = np.random.default_rng(seed)
    values, x = rng.normal(size=GRID.size), rng.uniform(-1, 3, 9)
    spline = CubicSpline(GRID.nodes, values)
    np.testing.assert_allclose(GRID.interpolate(values, x), spline(x), atol=1e-10)
    np.testing.assert_allclose(GRID.interpolate(values, jnp.asarray(x)), spline(x), atol=1e-10)
    np.testing.assert_allclose(GRID.gather(GRID.prefilter @ values, x), spline(x), atol=1e-10)
    np.testing.assert_allclose(
        GRID.antiderivative[-1] @ values, spline.integrate(-1, 3), atol=1e-10
    )


@given(distance=st.floats(0, 1.5))
def test_shift_reads_a_moved_run_of_nodes(distance):
    values = np.sin(GRID.nodes)
    shifted = GRID.shift(GRID.prefilter @ values, jnp.asarray(distance), 10)
    expected = CubicSpline(GRID.nodes, values)(GRID.nodes[:10] + distance)
    np.testing.assert_allclose(shifted, expected, atol=1e-10)


def test_projection_averages_noise_that_sampling_would_alias():
    projected = GRID.project(lambda x: x**2 + np.cos(2 * np.pi * x / GRID.step * 4))
    np.testing.assert_allclose(projected[3:-3], GRID.nodes[3:-3] ** 2, atol=0.01)
