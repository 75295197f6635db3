"""Fisher forecasts within the bounds of their priors, against rejection sampling."""

from dataclasses import replace

import numpy as np
import pytest
import scipy

from jaxemu import inference
from jaxemu.likelihoods import GaussianLikelihood
from jaxemu.priors import Normal, Uniform
from tests.inference.line import DESIGN, LIKELIHOOD, LINE

CENTRE = {"slope": 2.0, "offset": 1.0}
# The centre lies on a bound of offset.
PRIORS = {"slope": Uniform(1.9, 2.3), "offset": Normal(1.0, 0.2, low=1.0)}
POSTERIOR = inference.Posterior([LIKELIHOOD], PRIORS)
MATRIX = DESIGN.T @ DESIGN / 0.25 + np.diag([0, 25])


def sample_by_rejection(matrix, shift=0):
    """Columns of slope, offset and at_one."""
    mean = np.array([2.0, 1.0]) + shift
    points = scipy.stats.qmc.MultivariateNormalQMC(mean, np.linalg.inv(matrix), rng=0).random(2**18)
    points = points[(points[:, 0] > 1.9) & (points[:, 0] < 2.3) & (points[:, 1] > 1)]
    return np.c_[points, points.sum(axis=1)]


@pytest.fixture(scope="module")
def forecast():
    return inference.fisher(POSTERIOR, CENTRE)


def test_results_account_for_bounds_and_the_matrix_does_not(forecast):
    samples = sample_by_rejection(MATRIX)
    mean, covariance = samples.mean(axis=0), np.cov(samples.T)
    np.testing.assert_allclose(forecast.matrix, MATRIX, rtol=1e-6)
    np.testing.assert_allclose(forecast.covariance, covariance[:2, :2], atol=2e-5)
    np.testing.assert_allclose([*forecast.errors.values()], samples.std(axis=0), rtol=2e-3)
    rows = forecast.summary()["parameters"].values()
    np.testing.assert_allclose([row["mean"] for row in rows], mean, atol=2e-4)
    gaussian = forecast.to_getdist()
    np.testing.assert_allclose(gaussian.means[0], mean, atol=2e-4)
    np.testing.assert_allclose(gaussian.covs[0], covariance, atol=4e-5)
    expected = np.linalg.det(covariance[1:, 1:]) ** -0.5
    assert forecast.figure_of_merit("offset", "at_one") == pytest.approx(expected, rel=2e-3)


def test_fix_keeps_the_bounds_of_the_other_parameters(forecast):
    half_normal_std = np.sqrt((1 - 2 / np.pi) / MATRIX[1, 1])
    assert forecast.fix("slope").errors["at_one"] == pytest.approx(half_normal_std, rel=1e-3)
    # With offset fixed, the bounds of slope become those of at_one.
    actual = forecast.marginal("at_one", "offset").fix("offset").errors["at_one"]
    std = MATRIX[0, 0] ** -0.5
    assert actual == pytest.approx(std * scipy.stats.truncnorm.std(-0.1 / std, 0.3 / std), rel=1e-3)


@pytest.mark.parametrize("names", [("slope",), ("at_one",), ("at_one", "slope")])
def test_marginal_keeps_the_errors(forecast, names):
    marginal = forecast.marginal(*names)
    assert marginal.errors == pytest.approx(
        {name: forecast.errors[name] for name in names}, rel=1e-6
    )
    unbounded = replace(forecast, bounds={}).marginal(*names)
    np.testing.assert_allclose(marginal.matrix, np.linalg.inv(unbounded.covariance))


def test_a_sum_counts_shared_bounds_once(forecast):
    expected = sample_by_rejection(2 * MATRIX).std(axis=0)
    np.testing.assert_allclose([*(forecast + forecast).errors.values()], expected, rtol=2e-3)
    changed = forecast.marginal("at_one", "offset")
    assert (changed + changed).errors["at_one"] == pytest.approx(expected[2], rel=2e-3)


def test_a_sum_of_marginals_keeps_each_operands_removed_bounds(forecast):
    samples = sample_by_rejection(MATRIX)
    density, edges = np.histogram(samples[:, 0], 100)
    expected = np.sqrt(np.cov(edges[:-1], aweights=density**2, bias=True))
    total = forecast.marginal("slope") + forecast.marginal("slope")
    assert total.errors["slope"] == pytest.approx(expected, rel=3e-3)


def test_a_sum_intersects_bounds(forecast):
    total = forecast + replace(forecast, bounds={"slope": (1.0, 2.1)})
    assert total.bounds == {"slope": (1.9, 2.1), "offset": (1.0, np.inf)}
    with pytest.raises(ValueError, match=r"bounds of slope.* do not overlap"):
        forecast + replace(forecast, bounds={"slope": (1.0, 1.5)})


def test_a_singular_matrix_has_finite_errors_within_bounds():
    one_point = GaussianLikelihood(LINE, LINE.x, 1e-6 * np.eye(7), LINE.x == 1)
    posterior = inference.Posterior([one_point], dict.fromkeys(LINE.ranges, Uniform(-1, 1)))
    forecast = inference.fisher(posterior, {"slope": 0.0, "offset": 0.0})
    expected = {"slope": 3**-0.5, "offset": 3**-0.5, "at_one": 1e-3}
    assert forecast.errors == pytest.approx(expected, rel=3e-3)
    assert forecast.marginal("slope").errors["slope"] == pytest.approx(3**-0.5, rel=3e-3)


def test_a_parameter_without_information_keeps_its_prior():
    bounds = {"h": (0.61, 0.73)}
    forecast = inference.Fisher(("a", "h"), np.array([0, 0.62]), np.diag([4.0, 0]), {}, {}, bounds)
    assert forecast.summary()["parameters"]["h"] == pytest.approx(
        {"mean": 0.67, "std": 0.12 / np.sqrt(12)}, rel=1e-3
    )
    assert forecast.marginal("a").errors["a"] == pytest.approx(0.5)


@pytest.mark.parametrize("amplitude", [0.02, 0.4])
def test_parameter_bias_is_the_shift_of_the_truncated_mean(amplitude):
    systematic = amplitude * LINE.x**2
    shift = np.linalg.solve(MATRIX, DESIGN.T @ systematic / 0.25)
    expected = sample_by_rejection(MATRIX, shift).mean(0) - sample_by_rejection(MATRIX).mean(0)
    actual = inference.parameter_bias(POSTERIOR, CENTRE, [systematic])
    np.testing.assert_allclose([*actual.values()], expected, atol=1e-3)
