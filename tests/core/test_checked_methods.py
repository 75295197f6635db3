"""Range checks of the methods that users override."""

from dataclasses import dataclass

import jax
import numpy as np
import pytest

from jaxemu import FunctionModel, OutOfRangeError
from jaxemu._core.ranges import Limit
from jaxemu.likelihoods import Likelihood
from tests.inference.line import LIKELIHOOD, LINE, POSTERIOR
from tests.toys import Line

OUTSIDE = {"slope": 11.0, "offset": 0.0}


@dataclass(frozen=True, eq=False)
class CustomLikelihood(Likelihood):
    model: Line

    def log_likelihood(self, params):
        return -(self.moments(params)[0] ** 2).sum()

    def moments(self, params):
        return self.model.predict(params), np.eye(7)


CUSTOM = CustomLikelihood(LINE)
METHODS = {
    "predict": (LINE.predict, np.nan),
    "derived": (LINE.derived, np.nan),
    "posterior_derived": (POSTERIOR.derived, np.nan),
    "moments": (LIKELIHOOD.moments, np.nan),
    "log_likelihood": (LIKELIHOOD.log_likelihood, -np.inf),
    "custom_moments": (CUSTOM.moments, np.nan),
    "custom_log_likelihood": (CUSTOM.log_likelihood, -np.inf),
    "nested": (FunctionModel(LINE.predict, dict.fromkeys(OUTSIDE, (-20, 20))), np.nan),
}


@pytest.mark.parametrize("name", METHODS)
def test_out_of_range_is_never_finite(name):
    method, expected = METHODS[name]
    compiled = jax.jit(method)
    for leaf in jax.tree.leaves(compiled(OUTSIDE)):
        np.testing.assert_array_equal(leaf, expected)
    assert all(np.isfinite(x).all() for x in jax.tree.leaves(compiled(OUTSIDE | {"slope": 1.0})))
    if name != "nested":  # The outer model traces the parameters of the inner one.
        with pytest.raises(OutOfRangeError, match="slope = 11"):
            method(OUTSIDE)


def test_a_subclass_may_pass_other_parameters_to_super_and_limit_its_own_prediction():
    @dataclass(frozen=True, eq=False)
    class LogSlope(Line):
        ranges = {"log_slope": (0.0, 3.0)}
        defaults = {}

        def predict(self, params):
            return super().predict({"slope": 10 ** params["log_slope"], "offset": 0.0})

        def joint_limits(self, params):
            return [Limit("prediction", self.predict(params), high=500)]

    np.testing.assert_allclose(LogSlope().predict({"log_slope": 2.0}), 100 * LINE.x)
    with pytest.raises(OutOfRangeError, match="prediction = "):
        LogSlope()({"log_slope": 3.0})


def test_a_likelihood_checks_its_limits_once():
    jaxpr = jax.make_jaxpr(CustomLikelihood(LINE))(OUTSIDE)
    assert str(jaxpr).count("reduce_and") == 1


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"slope": 1.0}, "offset is missing"),
        ({"slope": np.ones(2), "offset": np.ones(2)}, "must be a scalar"),
    ],
)
def test_log_prior_refuses_bad_parameters(params, message):
    with pytest.raises(ValueError, match=message):
        POSTERIOR.log_prior(params)
