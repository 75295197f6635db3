import numpy as np
import pytest
import scipy
from hypothesis import given
from hypothesis import strategies as st

from jaxemu.inference.truncated_gaussian import (
    Constraints,
    compute_interval_moments,
    compute_truncated_moments,
)


def compute_box_moments(precision, low, high):
    box = Constraints(np.eye(len(low)), np.asarray(low, float), np.asarray(high, float))
    return compute_truncated_moments(np.asarray(precision, float), np.zeros(len(low)), box)


@given(low=st.floats(-6, 6), width=st.floats(0.1, 20) | st.just(np.inf))
def test_interval_moments_match_scipy(low, width):
    expected = scipy.stats.truncnorm.stats(low, low + width)
    actual = compute_interval_moments(1.0, 0.0, low, low + width)
    np.testing.assert_allclose(actual, expected, rtol=1e-7, atol=1e-12)


@pytest.mark.parametrize(
    ("low", "high", "expected_mean", "expected_std"),
    [
        (0, np.inf, np.sqrt(2 / np.pi), np.sqrt(1 - 2 / np.pi)),
        (1e3, np.inf, 1e3 + 1e-3, 1e-3),  # A far tail is exponential.
        (-1e5 - 1, -1e5, -1e5 - 1e-5, 1e-5),
        (-1e-12, 1e-12, 0, 2e-12 / np.sqrt(12)),  # A narrow interval is uniform.
        (30, 30 + 1e-7, 30 + 5e-8, 1e-7 / np.sqrt(12)),
    ],
)
def test_moments_in_far_tails_and_narrow_intervals(low, high, expected_mean, expected_std):
    mean, covariance = compute_box_moments([[1]], [low], [high])
    np.testing.assert_allclose(mean, expected_mean, rtol=0, atol=1e-3 * expected_std)
    np.testing.assert_allclose(np.sqrt(covariance), expected_std, rtol=1e-3)


@given(seed=st.integers(0, 2**32), size=st.integers(2, 5), rank=st.integers(0, 6))
def test_moments_match_importance_sampling_of_the_box(seed, size, rank):
    rng = np.random.default_rng(seed)
    units = 10 ** rng.uniform(-6, 6, size)
    jacobian = rng.normal(size=(rank, size)) / units
    low = -rng.uniform(0, 2, size) * rng.integers(2, size=size) * units  # Some are at the centre.
    high = rng.uniform(0.2, 2, size) * units
    points = low + (high - low) * scipy.stats.qmc.Sobol(size, rng=1).random(2**17)
    weights = np.exp(-np.sum((points @ jacobian.T) ** 2, axis=1) / 2)
    expected = np.cov(points.T, aweights=weights)
    stds = np.sqrt(np.diag(expected))

    mean, covariance = compute_box_moments(jacobian.T @ jacobian, low, high)
    np.testing.assert_allclose((mean - np.average(points, 0, weights)) / stds, 0, atol=0.005)
    np.testing.assert_allclose((covariance - expected) / np.outer(stds, stds), 0, atol=0.01)


@pytest.mark.parametrize("size", [2, 12])
def test_redundant_bounds_count_once(size):
    # All variables are equal to within 1e-4, so each is uniform on [-1, 1].
    precision = 1e8 * (np.eye(size) - 1 / size)
    _, covariance = compute_box_moments(precision, -np.ones(size), np.ones(size))
    np.testing.assert_allclose(covariance, 1 / 3, rtol=0.01)


def test_moments_in_thirty_dimensions_match_rejection_sampling():
    rng = np.random.default_rng(0)
    root = np.c_[0.5 * np.eye(30), rng.normal(size=(30, 3)) / 2]
    low, high = -rng.uniform(1, 4, 30), np.where(np.arange(30) % 3, 2.5, np.inf)
    points = rng.normal(size=(400_000, 33)) @ root.T
    points = points[((points > low) & (points < high)).all(axis=1)]

    mean, covariance = compute_box_moments(np.linalg.inv(root @ root.T), low, high)
    np.testing.assert_allclose(mean, points.mean(axis=0), atol=0.01)
    np.testing.assert_allclose(np.sqrt(np.diag(covariance)), points.std(axis=0), rtol=0.01)


@pytest.mark.parametrize(("sigmas", "tolerance"), [(6, 1e-6), (13, 1e-13), (1e12, 1e-13)])
def test_wide_bounds_change_nothing(sigmas, tolerance):
    expected = np.array([[1, 0.9], [0.9, 1]])
    mean, covariance = compute_box_moments(np.linalg.inv(expected), [-sigmas] * 2, [sigmas] * 2)
    np.testing.assert_allclose(mean, 0, atol=tolerance)
    np.testing.assert_allclose(covariance, expected, rtol=tolerance)


def test_contradictory_constraints_are_refused():
    constraints = Constraints(np.ones((2, 1)), np.array([0.0, 2.0]), np.array([1.0, 3.0]))
    with pytest.raises(ValueError, match="Check that the priors overlap"):
        compute_truncated_moments(np.eye(1), np.zeros(1), constraints)
