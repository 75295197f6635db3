"""Data vectors of any statistics and pairs, against sums over `angular_power`."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxemu import lensing
from jaxemu.lensing import Bandpowers, CorrelationFunction, LinearStatistic, Observable
from jaxemu.lensing.statistics.base import build_multipole_grid
from tests.cosmologies import PLANCK
from tests.lensing.small import SURVEY

ELL, EDGES = np.arange(2, 1500), [10, 30.5, 100, 400, 1500]
WINDOWS = np.exp(-(((ELL - np.array([[60], [700]])) / [[20], [150]]) ** 2))
TATT = {"A_IA": 1.0, "A2_IA": 2.0, "b_TA": 1.0, "m_2": 0.1}
SHEAR = ("source", "source")
OBSERVABLES = [
    Observable("EE", Bandpowers(EDGES), SHEAR, [(1, 2)]),
    Observable("EE", Bandpowers(EDGES[:3]), SHEAR, [(3, 3), (1, 1)]),
    Observable("BB", Bandpowers(EDGES, "B"), SHEAR, [(1, 2)]),
    Observable("windowed", Bandpowers.from_windows(ELL, WINDOWS), SHEAR, [(2, 2)]),
    Observable("mixed", LinearStatistic(ELL, WINDOWS, -30 * WINDOWS[::-1]), SHEAR, [(2, 2)]),
    Observable("cmb_shear", Bandpowers(EDGES), ("cmb", "source")),
]


def average_bands(spectrum, edges):
    return [spectrum[(low <= ELL) & (high > ELL)].mean() for low, high in itertools.pairwise(edges)]


def test_each_statistic_is_its_sum_over_multipoles():
    survey = lensing.Survey(
        sources=SURVEY.sources, tracers={"cmb": lensing.CMBLensing()}, observables=OBSERVABLES
    )
    model = lensing.TwoPointModel(survey, nonlinear="linear", alignments="tatt")
    vector, (source, cmb) = model.from_cosmology(PLANCK, TATT), model.tracers.values()
    E, B, cross = (
        np.array(lensing.angular_power(PLANCK, x, source, ELL, TATT, nonlinear="linear", mode=mode))
        for x, mode in [(source, "E"), (source, "B"), (cmb, "E")]
    )
    assert (B[0, 1] > 0).all()
    expected = {
        ("EE", 1, 2): average_bands(E[0, 1], EDGES),
        ("EE", 3, 3): average_bands(E[2, 2], EDGES[:3]),
        ("EE", 1, 1): average_bands(E[0, 0], EDGES[:3]),
        ("BB", 2, 1): average_bands(B[0, 1], EDGES),
        ("windowed", 2, 2): WINDOWS @ E[1, 1],
        ("mixed", 2, 2): WINDOWS @ E[1, 1] - 30 * WINDOWS[::-1] @ B[1, 1],
        **{("cmb_shear", 1, j): average_bands(cross[0, j - 1], EDGES) for j in (1, 2, 3)},
    }
    np.testing.assert_allclose(vector, np.concatenate([*expected.values()]), rtol=5e-4)
    for block, values in expected.items():
        np.testing.assert_allclose(survey.select(vector, *block), values, rtol=5e-4)


def test_angular_bins_may_differ_by_pair():
    options = {"nonlinear": "linear", "limber": True}
    layout, random = SURVEY.layout, np.random.default_rng(0)
    subsets = [np.sort(random.choice(5, random.integers(1, 5), False)) for _ in layout.blocks]
    observables = [
        Observable(
            x.probe, CorrelationFunction(SURVEY.theta_edges, x.probe, bins), x.tracers, [y[1:]]
        )
        for x, y, bins in zip(layout.block_observables, layout.blocks, subsets, strict=True)
    ]
    ragged = SURVEY.replace(observables=observables)
    assert ragged.theta_edges == SURVEY.theta_edges
    whole = lensing.TwoPointModel(SURVEY, **options)(PLANCK).reshape(layout.shape)
    expected = np.concatenate([row[bins] for row, bins in zip(whole, subsets, strict=True)])
    np.testing.assert_allclose(
        lensing.TwoPointModel(ragged, **options)(PLANCK), expected, rtol=1e-4
    )


@given(st.lists(st.integers(2, 3000), min_size=2, max_size=6, unique=True), st.floats(-2, 1))
def test_bandpowers_of_a_power_law_are_its_means(edges, slope):
    edges, grid = sorted(edges), build_multipole_grid(max(edges), 1.0)
    E, B = Bandpowers(edges).build_projection_matrix(grid, 0, np.ones_like, 1.0)
    expected = [np.mean((np.arange(*band) + 0.5) ** slope) for band in itertools.pairwise(edges)]
    np.testing.assert_allclose(E @ np.exp(slope * grid.nodes), expected, rtol=1e-4)
    assert not B.any()


def create_survey(*observables):
    return SURVEY.replace(observables=observables)


@pytest.mark.parametrize(
    ("create", "message"),
    [
        (lambda: Bandpowers([10, 10.4, 10.8]), "from 10.4 to 10.8 .* holds no multipole"),
        (lambda: LinearStatistic(ELL, WINDOWS[:, 1:]), r"weights has shape \(2, 1497\)"),
        (lambda: LinearStatistic(ELL, WINDOWS * [[1], [0]]), "Point 1 has no weight"),
        (lambda: create_survey(OBSERVABLES[0], OBSERVABLES[0]), r"\(1, 2\) twice"),
        (lambda: create_survey(OBSERVABLES[-1]), "cmb"),
        (lambda: create_survey(Observable("x", Bandpowers(EDGES), SHEAR, [(0, 1)])), "from 1 to 3"),
        (lambda: create_survey(Observable("x", Bandpowers(EDGES, "B"), ("lens",) * 2)), "spin 2"),
        (
            lambda: create_survey(Observable("x", CorrelationFunction([1, 2], "w"), SHEAR)),
            "xi_plus and xi_minus, not w",
        ),
        (
            lambda: lensing.Survey(
                sources=SURVEY.sources, theta_edges=[1, 2], observables=OBSERVABLES[:1]
            ),
            "only one of them",
        ),
    ],
)
def test_inconsistent_observables_are_refused(create, message):
    with pytest.raises(ValueError, match=message):
        create()
