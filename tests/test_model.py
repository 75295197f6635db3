from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxemu import OutOfRangeError
from jaxemu._core.batching import in_chunks
from tests.toys import Line

LINE = Line()


def test_defaults_fill_in_and_key_order_is_irrelevant():
    np.testing.assert_allclose(LINE({"slope": 2}), 2 * LINE.x)
    np.testing.assert_array_equal(LINE({"slope": 2, "offset": 1}), LINE({"offset": 1, "slope": 2}))


def test_unknown_name_suggests_the_nearest():
    with pytest.raises(ValueError, match=r"Unknown parameter 'slop'.*'slope'"):
        LINE({"slop": 1.0})


@pytest.mark.parametrize("value", [11.0, np.nan, np.inf])
def test_concrete_value_out_of_range_raises(value):
    with pytest.raises(
        OutOfRangeError, match=rf"slope = {value:g} is outside the range \[-10, 10\]"
    ):
        LINE({"slope": value})


def test_traced_value_out_of_range_is_nan_with_its_gradient():
    assert np.isnan(jax.jit(LINE)({"slope": 11.0})).all()
    assert np.isnan(jax.jit(jax.grad(lambda s: LINE({"slope": s}).sum()))(11.0))


def test_concrete_value_raises_even_inside_jit():
    with pytest.raises(OutOfRangeError, match="offset = 20"):
        jax.jit(lambda slope: LINE({"slope": slope, "offset": 20.0}))(1.0)


def test_arrays_broadcast_to_a_batch_and_a_bad_row_is_named():
    batch = LINE({"slope": np.array([[1.0], [2.0]]), "offset": np.arange(3.0)})
    assert batch.shape == (2, 3, len(LINE.x))
    np.testing.assert_allclose(batch[1, 2], 2 * LINE.x + 2, atol=1e-6)
    with pytest.raises(OutOfRangeError, match="slope = 12"):
        LINE({"slope": np.array([1.0, 12.0])})


def test_new_values_do_not_recompile():
    traces = []

    @dataclass(frozen=True, eq=False)
    class Counting(Line):
        def predict(self, params):
            traces.append(None)
            return super().predict(params)

    model = Counting()
    model({"slope": 1.0})
    before = len(traces)
    for value in (2.0, 3, np.float64(4), np.float32(5), np.int8(6), np.uint64(7)):
        model({"slope": value})
    assert len(traces) == before


@given(rows=st.integers(1, 40), size=st.integers(1, 9))
def test_chunked_map_equals_vmap(rows, size, monkeypatch):
    monkeypatch.setattr("jaxemu._core.batching._CPU_NUMBERS", size)

    def function(x):
        return {"y": jnp.sin(x["a"]) * x["b"]}

    batch = {"a": np.linspace(0, 1, rows), "b": 2.0}
    axes = ({"a": 0, "b": None},)
    chunked = jax.vmap(in_chunks(function), axes)(batch)
    np.testing.assert_allclose(chunked["y"], 2 * np.sin(batch["a"]), rtol=1e-6)


def test_lists_broadcast_like_arrays():
    np.testing.assert_array_equal(LINE({"slope": [1, 2]}), LINE({"slope": np.array([1.0, 2.0])}))
    with pytest.raises(OutOfRangeError, match=r"slope = 1e\+20"):
        LINE({"slope": [1, 10**20]})
