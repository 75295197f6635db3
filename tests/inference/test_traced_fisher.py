"""Fisher forecasts under tracing, against concrete ones."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxemu import FunctionModel, inference
from jaxemu.likelihoods import GaussianLikelihood
from jaxemu.priors import Normal, Uniform
from tests.inference.line import LINE, POSTERIOR
from tests.numbers import approx

CENTRE = {"a": 0.0, "b": 1.0, "c": 0.0}


def create_posterior(scale):
    """`scale` enters the model, the covariance, a Gaussian prior and the bounds."""
    x = scale * LINE.x
    model = FunctionModel(
        lambda p: p["a"] + p["b"] * x + p["c"] * x**2, dict.fromkeys(CENTRE, (-10, 10))
    )
    likelihood = GaussianLikelihood(model, np.zeros(7), scale * np.eye(7))
    priors = {"a": Uniform(-0.3 * scale, 0.5), "b": Normal(1, scale, low=0.5), "c": Normal(0, 2)}
    return inference.Posterior([likelihood], priors, derive={"sum": lambda p: p["a"] + 3 * p["b"]})


def compute_figure_of_merit(scale):
    return inference.fisher(create_posterior(scale), CENTRE).figure_of_merit("sum", "c")


def test_gradient_of_a_figure_of_merit_matches_concrete_differences():
    evaluate = jax.jit(jax.vmap(jax.value_and_grad(compute_figure_of_merit)))
    with jax.checking_leaks():
        values, gradients = evaluate(np.array([1.0, -1.0]))
    assert values[0] == approx(compute_figure_of_merit(1.0), rel=3e-3)
    expected = (compute_figure_of_merit(1.02) - compute_figure_of_merit(0.98)) / 0.04
    assert gradients[0] == approx(expected, rel=0.02)
    assert np.isnan([values[1], gradients[1]]).all()


def test_operations_match_the_concrete_forecast():
    concrete = inference.fisher(create_posterior(1.0), CENTRE)

    def list_results(scale):
        posterior = create_posterior(scale)
        forecast = inference.fisher(posterior, CENTRE)
        changed = forecast.marginal("sum", "b")
        combined = concrete.marginal("b") + changed + concrete.marginal("c")
        bias = inference.parameter_bias(posterior, CENTRE, [0.3 * LINE.x])
        matrices = forecast.matrix, changed.matrix, combined.matrix
        return matrices, [
            *map(dict, (forecast.errors, forecast.fix("b").errors, combined.errors, bias))
        ]

    actual, expected = jax.jit(list_results)(1.0), list_results(1.0)
    jax.tree.map(
        lambda *x: np.testing.assert_allclose(*x, rtol=1e-4, atol=1e-5), actual[0], expected[0]
    )
    jax.tree.map(
        lambda *x: np.testing.assert_allclose(*x, rtol=5e-3, atol=2e-4), actual[1], expected[1]
    )


def test_float32_resolves_a_condition_number_of_1e9_and_a_singular_matrix_is_nan():
    def compute_error(separation):
        model = FunctionModel(
            lambda p: p["a"] + p["b"] * jnp.array([1, 1 + separation]),
            dict.fromkeys("ab", (-np.inf, np.inf)),
        )
        likelihood = GaussianLikelihood(model, np.zeros(2), np.eye(2))
        posterior = inference.Posterior([likelihood], dict.fromkeys("ab", Normal(0, 1e12)))
        return inference.fisher(posterior, {"a": 0.0, "b": 0.0}).errors["b"]

    errors = jax.jit(jax.vmap(compute_error))(np.array([2.0**-13, 0]))
    assert errors[0] == approx(np.sqrt(2) * 2**13, rel=3e-3)
    assert np.isnan(errors[1])


def test_concrete_centre_out_of_range_raises_under_jit():
    with pytest.raises(ValueError, match="a = 20"):
        jax.eval_shape(lambda x: inference.fisher(create_posterior(x), CENTRE | {"a": 20}), 1.0)


def test_labels_of_a_model_reach_forecasts_chains_and_files(chains, tmp_path):
    class LabelledLine(type(LINE)):
        labels = {"slope": r"\alpha", "at_one": "y_1"}

    likelihood = POSTERIOR.likelihoods[0].replace(model=LabelledLine())
    posterior = replace(POSTERIOR, likelihoods=[likelihood])
    expected = [r"\alpha", r"\mathrm{offset}", "y_1"]
    forecast, chains = (
        inference.fisher(posterior, {"slope": 2}),
        replace(chains, labels=posterior.labels),
    )
    for result in (forecast + forecast.marginal("slope"), chains):
        assert [x.label for x in result.to_getdist().paramNames.names] == expected
    chains.save(tmp_path / "chain")
    assert (tmp_path / "chain.paramnames").read_text().split()[1::2] == expected
