import jax
import numpy as np
import pytest

from jaxemu.emulation.regression.gaussian_process import GaussianProcesses


def test_a_fit_in_seven_dimensions_is_georges():
    george = pytest.importorskip("george")
    rng, widths = np.random.default_rng(0), np.geomspace(1e-3, 10, 7)
    x, test_points = rng.random((2, 40, 7)) * widths
    y, variances = np.sin(x / widths @ rng.random(7)), rng.uniform(1e-5, 1e-4, 40)
    processes = GaussianProcesses.fit(x, y[:, None], variances[:, None])

    def create_george_process(lengths):
        kernel = george.kernels.ExpSquaredKernel(lengths**2, ndim=7)
        process = george.GP(kernel, mean=y.mean(), white_noise=-100)
        process.compute(x, np.sqrt(variances))
        return process

    points = np.vstack([x, test_points])
    expected = create_george_process(processes.lengths[0]).predict(y, points, return_cov=False)
    for x64, tolerance in ((False, 1e-4), (True, 1e-9)):
        with jax.enable_x64(x64):
            actual = jax.jit(jax.vmap(processes))(points)
        np.testing.assert_allclose(np.ravel(actual), expected, rtol=0, atol=tolerance)
    best = create_george_process(processes.lengths[0]).log_likelihood(y)
    for step in (*0.05 * np.eye(7), *-0.05 * np.eye(7)):
        assert (
            create_george_process(processes.lengths[0] * np.exp(step)).log_likelihood(y)
            < best + 1e-3
        )
