"""Data and the parameters of priors are arguments of the compiled code."""

import pickle
from contextlib import contextmanager
from dataclasses import dataclass, replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from jaxemu import inference
from jaxemu.likelihoods import GaussianLikelihood, Likelihood
from jaxemu.model import Subspace
from jaxemu.priors import JointNormal, Normal, Uniform
from tests.inference.line import DESIGN, LIKELIHOOD, LINE, POSTERIOR
from tests.numbers import approx
from tests.toys import Line

POINT = {"slope": 1.8, "offset": 1.1}
PREDICTION = DESIGN @ [*POINT.values()]
COVARIANCE = 0.25 * 0.6 ** np.abs(np.subtract.outer(range(7), range(7)))
MOCKS = np.random.default_rng(0).multivariate_normal(PREDICTION, COVARIANCE, 1000)


@dataclass(frozen=True, eq=False)
class ReducedLine(Line):
    """Its basis is nearly degenerate, as an emulator's can be."""

    def subspace(self, covariance, mask):
        basis = np.vstack([DESIGN.T, LINE.x + 1e-5 * LINE.x**2])[:, mask]
        return Subspace(basis, lambda params: jnp.array([params["slope"], params["offset"], 0]))

    def error_modes(self, prediction):
        return 0.1 * prediction[None]


@contextmanager
def record_compilations():
    """Lowering is recorded, because the persistent cache may skip the compilation after it."""
    names = []

    def record(event, duration, fun_name="", **details):
        if event == "/jax/core/compile/jaxpr_to_mlir_module_duration":
            names.append(fun_name)

    jax.monitoring.register_event_duration_secs_listener(record)
    try:
        yield names
    finally:
        jax.monitoring.unregister_event_duration_listener(record)


@pytest.mark.parametrize("model", [LINE, ReducedLine()], ids=["dense", "subspace"])
def test_vmap_over_mock_vectors_and_their_gradient(model):
    mask = np.arange(7) != 2
    likelihood = GaussianLikelihood(model, np.zeros(7), COVARIANCE, mask)
    kept = COVARIANCE[mask][:, mask]
    evaluate = jax.value_and_grad(lambda data: likelihood.with_data(data)(POINT))
    with jax.checking_leaks():
        values, gradients = jax.jit(jax.vmap(evaluate))(np.vstack([MOCKS, np.full(7, np.nan)]))
    expected = stats.multivariate_normal(PREDICTION[mask], kept).logpdf(MOCKS[:, mask])
    np.testing.assert_allclose(values, [*expected, -np.inf], atol=2e-5)
    expected_gradients = (PREDICTION - MOCKS)[:, mask] @ np.linalg.inv(kept)
    np.testing.assert_allclose(gradients[:-1, mask], expected_gradients, atol=2e-5)
    assert likelihood.with_data(MOCKS[0])(POINT) == approx(expected[0], abs=2e-5)


def test_with_data_keeps_the_model_error_through_pickling():
    likelihood = GaussianLikelihood(ReducedLine(), PREDICTION, COVARIANCE).with_data(MOCKS[0])
    total = COVARIANCE + 0.01 * np.outer(PREDICTION, PREDICTION)
    expected = stats.multivariate_normal(PREDICTION, total).logpdf(MOCKS[0])
    assert likelihood(POINT) == approx(expected, abs=1e-5)
    assert pickle.loads(pickle.dumps(likelihood))(POINT) == approx(expected, abs=1e-5)


def test_gradient_with_respect_to_the_covariance():
    def evaluate(scale):
        return GaussianLikelihood(LINE, MOCKS[0], scale * COVARIANCE)(POINT)

    chi2 = (MOCKS[0] - PREDICTION) @ np.linalg.solve(COVARIANCE, MOCKS[0] - PREDICTION)
    assert jax.jit(jax.grad(evaluate))(1.0) == approx((chi2 - 7) / 2, rel=1e-4)


def test_gradient_with_respect_to_the_leaves_of_a_posterior():
    gradient = jax.jit(jax.grad(lambda posterior: posterior.log_density(POINT)))(POSTERIOR)
    assert gradient.names == tuple(gradient.priors) == POSTERIOR.names
    expected = (PREDICTION - LIKELIHOOD.data) / 0.25
    np.testing.assert_allclose(gradient.likelihoods[0].data, expected, atol=1e-5)
    assert gradient.priors["slope"].high == approx(-1 / 20)
    assert gradient.priors["offset"].mean == approx(0.1 / 0.2**2, rel=1e-5)
    assert gradient.priors["offset"].std == approx(0.1**2 / 0.2**3 - 1 / 0.2, rel=1e-5)


@pytest.mark.parametrize(
    "create",
    [
        lambda x: ({"slope": Uniform(0, 4 * x), "offset": Normal(x, x, low=x)}, ()),
        lambda x: ({}, [JointNormal({"slope": x, "offset": 1.0}, [[x, x / 2], [x / 2, 1]])]),
    ],
    ids=["separate", "joint"],
)
def test_traced_priors_equal_concrete_ones(create, float64):
    def evaluate(x):
        priors, correlated = create(x)
        posterior = inference.Posterior([LIKELIHOOD], priors, correlated=correlated)
        return posterior.log_prior(POINT) + posterior.from_real_space(np.ones(2))[0]["offset"]

    value, derivative = jax.jit(jax.value_and_grad(evaluate))(0.7)
    assert value == approx(evaluate(0.7), rel=1e-10)
    assert derivative == approx((evaluate(0.70001) - evaluate(0.69999)) / 2e-5, rel=1e-6)


@pytest.mark.parametrize(
    "create", [lambda x: Uniform(1, x), lambda x: Normal(0, x), lambda x: Normal(0, 1, high=9 * x)]
)
def test_invalid_traced_prior_is_never_finite(create):
    assert jax.jit(lambda x: create(x).log_prob(-9.5))(-1.0) == -np.inf
    assert np.isnan(jax.jit(lambda x: create(x).from_real_line(0.0))(-1.0))


def test_other_data_and_priors_cost_no_compilation():
    def analyse(posterior):
        values = posterior.likelihoods[0](POINT), posterior.log_density(POINT)
        chains = inference.sample(posterior, warmup=50, draws=25, chains=1)
        return values, chains, inference.best_fit(posterior), inference.fisher(posterior, POINT)

    model = Line()
    first = replace(POSTERIOR, likelihoods=[LIKELIHOOD.replace(model=model)])
    with record_compilations() as names:
        analyse(first)
    assert len(names) > 5
    priors = {"slope": Uniform(-5, 8), "offset": Normal(0.5, 0.1)}
    rebuilt = GaussianLikelihood(model, MOCKS[0], LIKELIHOOD.covariance)
    for likelihood in (first.likelihoods[0].with_data(MOCKS[0]), rebuilt):
        with record_compilations() as names:
            values, chains, best, forecast = analyse(inference.Posterior([likelihood], priors))
        assert names == []
        matrix = DESIGN.T @ DESIGN / 0.25 + np.diag([0, 100])
        mode = np.linalg.solve(matrix, DESIGN.T @ MOCKS[0] / 0.25 + [0, 50])
        expected = stats.norm.logpdf(MOCKS[0], PREDICTION, 0.5).sum()
        log_prior = stats.norm.logpdf(1.1, 0.5, 0.1) - np.log(13)
        np.testing.assert_allclose(values, [expected, expected + log_prior], rtol=1e-5)
        np.testing.assert_allclose([*best.values()], mode, atol=1e-3)
        np.testing.assert_allclose(forecast.matrix, matrix, rtol=1e-5)
        assert chains.sampled["offset"].mean() == approx(mode[1], abs=0.1)


@dataclass(frozen=True, eq=False)
class LaplaceLikelihood(Likelihood):
    model: Line
    data: np.ndarray

    def log_likelihood(self, params):
        return -jnp.abs(self.model.predict(params) - self.data).sum()

    def moments(self, params):
        raise NotImplementedError


class NumpyLikelihood(GaussianLikelihood):
    def log_likelihood(self, params):
        return -jnp.abs(self.model.predict(params) - np.array(self.data)).sum()


@pytest.mark.parametrize(
    "likelihood",
    [LaplaceLikelihood(LINE, PREDICTION), NumpyLikelihood(LINE, PREDICTION, np.eye(7))],
)
def test_subclasses_keep_their_own_density(likelihood):
    posterior = replace(POSTERIOR, likelihoods=[likelihood])
    assert posterior.log_likelihood(POINT) == approx(0, abs=1e-5)
    assert posterior.with_data(PREDICTION + 1).log_likelihood(POINT) == approx(-7, rel=1e-5)


def test_a_subclass_of_a_prior_keeps_its_own_density():
    class Tilted(Uniform):
        def log_prob(self, x):
            return super().log_prob(x) + x

    posterior = replace(POSTERIOR, priors=POSTERIOR.priors | {"slope": Tilted(-10, 10)})
    assert posterior.log_density(POINT) == approx(POSTERIOR.log_density(POINT) + 1.8, rel=1e-5)


def test_a_batch_of_vectors_is_refused():
    with pytest.raises(ValueError, match=r"shape \(1000, 7\).*jax.vmap"):
        LIKELIHOOD.with_data(MOCKS)
