import numpy as np
import pytest
from scipy.special import eval_jacobi

from jaxemu.lensing.statistics.base import build_multipole_grid, compute_shear_factor
from jaxemu.lensing.statistics.correlation_function import (
    ARCMIN,
    CorrelationFunction,
    iterate_bin_kernels,
)

NODES, WEIGHTS = np.polynomial.legendre.leggauss(200)


@pytest.mark.parametrize("edges", [(2.5, 3.1), (60.0, 90.0), (700.0, 900.0)])
@pytest.mark.parametrize("ell", [2, 7, 100])
def test_kernels_are_bin_averages_of_wigner_functions(edges, ell):
    low, high = np.cos(ARCMIN * np.array(edges))
    x = low + (high - low) * (NODES + 1) / 2
    wigner = [
        ((1 + x) / 2) ** 2 * eval_jacobi(ell - 2, 0, 4, x),
        ((1 - x) / 2) ** 2 * eval_jacobi(ell - 2, 4, 0, x),
        np.sqrt((ell + 1) * (ell + 2) / (ell * (ell - 1)))
        * (1 - x * x)
        / 4
        * eval_jacobi(ell - 2, 2, 2, x),
        eval_jacobi(ell, 0, 0, x),
    ]
    kernel = next(iterate_bin_kernels(edges, 1.0))[:, ell - 1] * 4 * np.pi / (2 * ell + 1)
    np.testing.assert_allclose(kernel, np.array(wigner) @ WEIGHTS / 2, rtol=1e-5, atol=1e-8)


def test_a_gaussian_spectrum_gives_a_gaussian_correlation_without_ringing():
    edges, scale = (2.5, 2.501, 5.0, 5.001), 1000.0
    statistic = CorrelationFunction(edges, "w")
    grid = build_multipole_grid(statistic.get_max_multipole(), 1.0)
    matrix = statistic.build_projection_matrix(grid, 0, compute_shear_factor, 1.0)[0]
    actual = matrix @ np.exp(-((np.exp(grid.nodes) / scale) ** 2) / 2)
    theta = ARCMIN * np.array([2.5005, 5.0005])
    expected = scale**2 / (2 * np.pi) * np.exp(-((scale * theta) ** 2) / 2)
    np.testing.assert_allclose(actual[::2], expected, rtol=2e-5)
