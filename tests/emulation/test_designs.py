import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxemu.emulation import Design, Gaussian

BOX = {"a": (1.0, 100.0), "b": (-1.0, 1.0)}


@given(
    method=st.sampled_from(["sobol", "uniform", "latin_hypercube"]),
    size=st.integers(1, 5000),
    more=st.integers(1, 5000),
    seed=st.integers(0, 99),
)
def test_designs_fill_the_box_and_grow_without_moving_a_point(method, size, more, seed):
    options = {"ranges": BOX, "method": method, "seed": seed, "logarithmic": ("a",)}
    small = Design(size=size, **options).points()
    large = Design(size=size + more, earlier_sizes=(size,), **options).points()
    for name, (low, high) in BOX.items():
        np.testing.assert_array_equal(large[name][:size], small[name])
        assert len(large[name]) == size + more
        assert low <= large[name].min() <= large[name].max() <= high


def test_a_latin_hypercube_has_one_point_in_each_stratum():
    points = Design(ranges=BOX, size=37, method="latin_hypercube").points()
    assert sorted(((points["b"] + 1) / 2 * 37).astype(int)) == list(range(37))


def test_a_tempered_gaussian_is_widened_and_cut_to_the_box():
    guess = Gaussian(
        mean={"b": 0.0, "a": 50.0}, covariance=[[0.001, 0.02], [0.02, 1]], temperature=4
    )
    points = Design(ranges=BOX, size=4096, gaussian=guess).points()
    np.testing.assert_allclose(
        np.cov(points["b"], points["a"]), 4 * np.array(guess.covariance), rtol=0.02
    )
    cut = Design(ranges=BOX | {"b": (0.0, 1.0)}, size=500, gaussian=guess).points()
    assert len(cut["b"]) == 500
    assert cut["b"].min() >= 0


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"ranges": {"a": (1, 1)}}, "is empty"),
        ({"logarithmic": ["b"]}, "positive range"),
        ({"fixed": {"a": 2}}, "both a range and a fixed value"),
        ({"favour_edges": ["c"]}, "Unknown parameter"),
        ({"size": 10**12}, "less than or equal"),
    ],
)
def test_bad_designs_are_refused(change, message):
    with pytest.raises(ValueError, match=message):
        Design(**{"ranges": BOX, "size": 8} | change)


def test_a_cut_latin_hypercube_grows_without_moving_a_point():
    guess = Gaussian(mean={"a": 50.0, "b": 0.9}, covariance=[[1, 0], [0, 1]])
    options = {"ranges": BOX, "method": "latin_hypercube", "gaussian": guess}
    large = Design(size=80, earlier_sizes=(50,), **options).points()
    np.testing.assert_array_equal(large["b"][:50], Design(size=50, **options).points()["b"])
