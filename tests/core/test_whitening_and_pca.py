"""Whitening and PCA on random matrices, against dense inverses and eigendecompositions."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy

from jaxemu._core.principal_components import PrincipalComponents
from jaxemu._core.whitening import Whitening

MASK = np.array([True, False, True, True, False, True])


def draw_inputs(seed):
    """A covariance whose errors span four decades, and 9 samples."""
    rng = np.random.default_rng(seed)
    root = 10 ** rng.uniform(-2, 2, (6, 1)) * rng.normal(size=(6, 12))
    return root @ root.T, rng.normal(size=(9, 12)) @ root.T


@pytest.mark.parametrize("seed", range(5))
def test_whitening_matches_the_dense_gaussian(seed):
    covariance, samples = draw_inputs(seed)
    whitening = Whitening.from_covariance(covariance, MASK)
    covariance, samples = covariance[MASK][:, MASK], samples[:, MASK].reshape(3, 3, 4)
    matrix = whitening.compute_matrix()
    assert type(matrix) is np.ndarray
    np.testing.assert_allclose(matrix @ covariance @ matrix.T, np.eye(4), atol=1e-12)
    np.testing.assert_allclose(whitening.whiten(samples), samples @ matrix.T, atol=1e-12)
    np.testing.assert_allclose(
        whitening.compute_log_normalisation() - whitening.compute_chi2(samples) / 2,
        scipy.stats.multivariate_normal(cov=covariance).logpdf(samples),
    )


@pytest.mark.parametrize("size", [50, 1001])
def test_the_matrix_is_the_triangular_inverse_for_badly_scaled_entries(size):
    index, std = np.arange(size), np.geomspace(1e-10, 1e10, size)
    covariance = 0.9 ** abs(index - index[:, None]) * np.outer(std, std)
    matrix = Whitening.from_covariance(covariance).compute_matrix()
    assert not np.triu(matrix, 1).any()
    np.testing.assert_allclose(matrix @ covariance @ matrix.T, np.eye(size), atol=1e-12)


def test_traced_chi2_has_the_analytic_gradients():
    covariance, samples = draw_inputs(0)

    def compute_chi2(covariance, residual):
        return Whitening.from_covariance(covariance).compute_chi2(residual)

    by_covariance, by_residual = jax.jit(jax.grad(compute_chi2, (0, 1)))(covariance, samples[0])
    solution = np.linalg.solve(covariance, samples[0])
    np.testing.assert_allclose(by_residual, 2 * solution, rtol=1e-3)
    np.testing.assert_allclose(by_covariance, -np.outer(solution, solution), rtol=1e-3)


def test_an_indefinite_covariance_raises_in_numpy_and_is_nan_in_jax():
    with pytest.raises(np.linalg.LinAlgError):
        Whitening.from_covariance(-np.eye(2))
    assert np.isnan(Whitening.from_covariance(-jnp.eye(2)).compute_chi2(np.ones(2)))


@pytest.mark.parametrize("seed", range(5))
def test_the_basis_is_orthonormal_and_truncation_meets_its_tolerance(seed):
    covariance, samples = draw_inputs(seed)
    whitening = Whitening.from_covariance(covariance, MASK)
    whitened = whitening.whiten(samples[:, MASK])
    components = PrincipalComponents.from_samples(whitened)
    variances = np.linalg.eigvalsh(whitened.T @ whitened / len(samples))
    basis = components.compute_basis(samples)
    np.testing.assert_allclose(whitening.whiten(basis[:, MASK]), components.directions, atol=1e-10)
    assert components.count_required(1.001 * variances[:2].sum()) == 2
    assert components.count_required(0.999 * variances[:2].sum()) == 3
    directions = components.truncate(2).directions
    residuals = whitened - whitened @ directions.T @ directions
    assert np.sum(residuals**2) / len(samples) == pytest.approx(variances[:2].sum())


def test_a_traced_basis_matches_numpy_and_is_zero_beyond_the_rank():
    samples = np.random.default_rng(0).normal(size=(2, 5))[[0, 1, 0]]

    def compute_basis(samples):
        return PrincipalComponents.from_samples(samples).compute_basis(samples, 1e-5)

    actual = jax.jit(compute_basis)(samples)
    np.testing.assert_allclose(np.abs(actual), np.abs(compute_basis(samples)), atol=1e-5)
    np.testing.assert_allclose(np.linalg.norm(actual, axis=1), [1, 1, 0], atol=1e-5)
