"""Objects that are built from traced values."""

from dataclasses import dataclass
from functools import cached_property

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxemu import FunctionModel, Model
from jaxemu._core.checks import checked_covariance, checked_data
from jaxemu._core.ranges import jit_with_range_checks
from jaxemu._core.static import Tables
from jaxemu._core.tracing import holds_tracers
from jaxemu.parameters import Component


class Amplitude(Component):
    value: jax.Array


@dataclass(frozen=True, eq=False)
class Table(Tables):
    components: dict

    @cached_property
    def squared(self):
        return jnp.square(self.components["amplitude"].value)


@dataclass(frozen=True, eq=False)
class Scaled(Model):
    table: Table
    ranges = {"x": (0.0, 5.0)}

    def predict(self, params):
        return self.table.squared * params["x"]

    @jit_with_range_checks(lambda self, params: self.limits(params))
    def predict_twice(self, params):
        return 2 * self.table.squared * params["x"]


def build_model(amplitude):
    return Scaled(Table({"amplitude": Amplitude(amplitude)}))


def evaluate(amplitude, x):
    model = build_model(amplitude)
    closure = FunctionModel(lambda params: amplitude**2 * params["x"], Scaled.ranges)
    assert holds_tracers(model)
    assert holds_tracers(closure)
    return model({"x": x}) + model.predict_twice({"x": x}) + closure({"x": x})


def test_models_built_from_tracers_compose_with_transformations():
    amplitudes = np.array([1.0, 2.0])
    with jax.checking_leaks():
        assert jax.grad(evaluate)(2.0, 3.0) == 48
        assert jax.jit(jax.grad(jax.jit(evaluate), (0, 1)))(2.0, 3.0) == (48, 16)
        assert jax.hessian(evaluate)(2.0, 3.0) == 24
        np.testing.assert_array_equal(jax.vmap(evaluate, (0, None))(amplitudes, 3.0), [12, 48])
        batch = jax.jit(jax.vmap(jax.grad(evaluate)))(amplitudes, np.array([3.0, 6.0]))
    np.testing.assert_array_equal(batch, [24, np.nan])


def test_concrete_parameter_of_traced_model_is_checked():
    with pytest.raises(ValueError, match="x = 6"):
        jax.jit(lambda amplitude: build_model(amplitude)({"x": 6.0}))(1.0)


def test_cached_property_stores_no_tracer():
    model = build_model(3.0)
    assert model({"x": 1.0}) == 9
    assert not holds_tracers(model)
    assert model.table.squared is model.table.squared


def test_traced_data_and_covariance_have_their_shapes_checked():
    assert jax.grad(lambda x: checked_data("data", [x, 2 * x], (2,)).sum())(1.0) == 3
    with pytest.raises(ValueError, match=r"data has shape \(3,\)"):
        jax.jit(lambda x: checked_data("data", x, (2,)))(np.ones(3))
    check = jax.jit(lambda x: checked_covariance("covariance", x, 2))
    np.testing.assert_array_equal(check(np.eye(2)), np.eye(2))
    assert np.isnan(check(np.tri(2))).all()


def test_missing_parameter_is_named():
    with pytest.raises(ValueError, match="parameter x is missing"):
        build_model(1.0)({})
    with pytest.raises(ValueError, match="parameter x is missing"):
        FunctionModel(lambda params: params["x"], Scaled.ranges).complete({})
