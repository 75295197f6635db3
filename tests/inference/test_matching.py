from dataclasses import replace

import jax
import numpy as np
import pytest
from scipy.optimize import lsq_linear

from jaxemu import inference
from jaxemu._core.ranges import Limit
from jaxemu.inference import modes
from jaxemu.likelihoods import GaussianLikelihood
from jaxemu.priors import Uniform
from tests.inference.line import DESIGN, LIKELIHOOD, LINE, POSTERIOR
from tests.numbers import approx
from tests.toys import Banana

START = {"slope": 2.0, "offset": 0.0}


def test_each_vector_gets_its_own_fit_and_those_out_of_range_are_nan():
    slopes, offsets = np.linspace(-12, 9, 100), np.linspace(0, 1, 100)
    vectors = np.outer(slopes, LINE.x) + offsets[:, None]
    found, chi2 = inference.match_vectors(LIKELIHOOD, vectors, {"slope": 0.0}, {"offset": offsets})
    inside = slopes > -10
    assert found["slope"][inside] == approx(slopes[inside], abs=1e-4)
    assert chi2[inside].max() < 1e-6
    assert np.isnan(found["slope"][~inside]).all()


class LimitedLine(type(LINE)):
    def joint_limits(self, params):
        return [Limit("at_one", params["slope"] + params["offset"], high=2.0)]


def test_matches_report_the_chi2_of_the_entries_in_use_and_respect_joint_limits():
    mask = np.arange(7) != 2
    likelihood = LIKELIHOOD.replace(model=LimitedLine(), mask=mask)
    vectors = np.random.default_rng(0).normal(0.5 * LINE.x, 0.5, (3, 7))
    vectors[0, 2], vectors[1, 0], vectors[2] = np.nan, np.nan, 3 * LINE.x
    found, chi2 = inference.match_vectors(likelihood, vectors, {"offset": 0, "slope": 0}, {})
    expected, squared_error, *_ = np.linalg.lstsq(DESIGN[mask], vectors[0, mask])
    assert [found[name][0] for name in START] == approx(expected, abs=1e-4)
    assert chi2[0] == approx(squared_error[0] / 0.25, rel=1e-5)
    assert np.isnan([chi2[1:], found["slope"][1:]]).all()


def test_vmap_over_mock_vectors_matches_bounded_least_squares():
    posterior = replace(POSTERIOR, priors=POSTERIOR.priors | {"slope": Uniform(1.9, 2.3)})
    mocks = LIKELIHOOD.data + np.random.default_rng(0).normal(0, 0.5, (1000, 7))
    mocks[-1, 0] = np.nan
    fit = jax.vmap(lambda data: inference.fit_least_squares(posterior.with_data(data), START))
    fits = jax.jit(fit)(mocks)
    np.testing.assert_array_equal(fits.converged, np.arange(1000) < 999)
    assert np.isnan(fits.params["slope"][-1])
    design, bounds = np.vstack([2 * DESIGN, [0, 5]]), ([1.9, -np.inf], [2.3, np.inf])
    assert 0 < fits.at_bound[:30].sum() < 30
    for index, data in enumerate(mocks[:30]):
        expected = lsq_linear(design, [*(2 * data), 5], bounds, "bvls")
        assert [fits.params[name][index] for name in START] == approx(expected.x, abs=1e-4)
        assert fits.chi2[index] == approx(np.sum(expected.fun[:7] ** 2), abs=1e-3)
        assert fits.at_bound[index] == expected.active_mask.any()


def test_derivative_of_a_nonlinear_fit_with_respect_to_the_data():
    likelihood = GaussianLikelihood(Banana(), np.zeros(2), np.diag([1, 0.05**2]))
    posterior = inference.Posterior([likelihood], dict.fromkeys("xy", Uniform(-20, 20)))

    def fit_y(data):
        return inference.fit_least_squares(posterior.with_data(data), {"x": -8, "y": 3}).params["y"]

    values, gradients = jax.jit(jax.vmap(jax.value_and_grad(fit_y)))(np.array([[5.0, 1], [9, 1]]))
    assert values == approx([8.5, 20], abs=0.01)
    np.testing.assert_allclose(gradients, [[3, 1], [0, 0]], rtol=0.01, atol=1e-6)


def test_a_maximum_on_a_joint_limit_is_reported(monkeypatch):
    monkeypatch.setattr(modes, "_ROUGH_ROUND_COUNT", 1)  # Further starts also end on the limit.

    posterior = replace(POSTERIOR, likelihoods=[LIKELIHOOD.replace(model=LimitedLine())])
    with pytest.warns(RuntimeWarning, match="did not converge, and stopped at"):
        inference.best_fit(posterior)
    with pytest.warns(RuntimeWarning, match=r"did not converge at slope = \[1\.\]"):
        inference.profile(posterior, "slope", [-1.0, 1.0])
