import numpy as np
import pytest

from jaxemu import lensing
from jaxemu.lensing.statistics.correlation_function import ARCMIN
from tests.cosmologies import FIDUCIAL
from tests.lensing.mixed import EDGES, ELL, ELL_EDGES, LENSES, MIXED_SURVEY, SHEAR

_SAME_BINS = [
    lensing.Observable("fine", lensing.CorrelationFunction(EDGES, "xi_plus"), SHEAR, [(3, 3)]),
    lensing.Observable(
        "reversed", lensing.CorrelationFunction(EDGES, "gamma_t"), ("lens", "source"), [(1, 3)]
    ),
]
SURVEY = MIXED_SURVEY.replace(observables=[*MIXED_SURVEY.observables, *_SAME_BINS])
MODEL = lensing.TwoPointModel(SURVEY, nonlinear="linear", limber=True)
SKY_FRACTION = 4000 / 41252.96


@pytest.fixture(scope="module")
def terms():
    return lensing.covariance(MODEL, FIDUCIAL)


def select_block(matrix, left, right):
    return matrix[np.ix_(SURVEY.layout.indices(*left), SURVEY.layout.indices(*right))]


def test_gaussian_bandpowers_follow_the_knox_formula(terms):
    spectra = {name: np.asarray(x, float) for name, x in MODEL.spectra(FIDUCIAL, ELL).items()}
    shape_noise = 0.27**2 * ARCMIN**2 / np.array([2.0, 1.5, 1.0])
    shear = spectra["shear"] + np.diag(shape_noise)[..., None]
    galaxy = spectra["galaxy"] + np.eye(2)[..., None] * ARCMIN**2 / 0.1
    cross = spectra["galaxy_shear"]
    bands = np.digitize(ELL, ELL_EDGES) == np.arange(1, 4)[:, None]
    bands = bands / bands.sum(axis=1, keepdims=True)
    w_weights = np.zeros((3, len(ELL)))
    for row, (_, weights) in zip(
        w_weights, lensing.CorrelationFunction(EDGES, "w").iterate_weights(), strict=True
    ):
        row[:] = weights[0, ELL - 1]
    for left, right, right_weights, products in [
        (("EE", 1, 1), ("EE", 1, 1), bands, 2 * shear[0, 0] ** 2),
        (("EE", 1, 2), ("EE", 1, 1), bands, 2 * shear[0, 0] * shear[0, 1]),
        (("BB", 1, 1), ("BB", 1, 1), bands, 2 * shape_noise[0] ** 2),
        (("BB", 1, 1), ("EE", 1, 1), bands, 0),
        (
            ("galaxy_cl", 1, 2),
            ("galaxy_cl", 1, 2),
            bands,
            galaxy[0, 0] * galaxy[1, 1] + galaxy[0, 1] ** 2,
        ),
        (
            ("galaxy_cl", 1, 1),
            ("windowed", 1, 3),
            np.exp(-ELL / 100)[None],
            2 * galaxy[0, 0] * cross[0, 2],
        ),
        (("galaxy_cl", 1, 1), ("w", 1, 1), w_weights, 2 * galaxy[0, 0] ** 2),
    ]:
        expected = bands * products / ((2 * ELL + 1) * SKY_FRACTION) @ right_weights.T
        actual = select_block(terms.gaussian, left, right)
        np.testing.assert_allclose(actual, expected, rtol=1e-3, err_msg=f"{left}, {right}")


@pytest.mark.parametrize("name", ["gaussian", "super_sample", "connected"])
def test_wide_bin_is_the_area_weighted_mean_of_narrow_bins(terms, name):
    matrix, layout = getattr(terms, name), SURVEY.layout
    areas = np.diff(np.cos(ARCMIN * np.array(EDGES[:3])))
    expected = areas / areas.sum() @ matrix[layout.indices("fine", 3, 3)[:2]]
    (index,) = layout.indices("xi_plus", 3, 3)
    scale = np.sqrt(np.abs(np.diag(matrix) * matrix[index, index]))
    assert (np.abs(matrix[index] - expected) <= 1e-4 * scale).all()
    np.testing.assert_allclose(
        matrix[layout.indices("reversed", 1, 3)], matrix[layout.indices("gamma_t", 3, 1)], rtol=1e-8
    )


def test_mixed_covariance_is_positive_definite(terms):
    size = MIXED_SURVEY.layout.size
    errors = np.sqrt(np.diag(terms.total))
    assert np.linalg.eigvalsh((terms.total / errors / errors[:, None])[:size, :size]).min() > 1e-5
    assert not (terms.super_sample + terms.connected)[SURVEY.layout.indices("BB")].any()


@pytest.mark.parametrize(
    ("statistic", "tracers", "message"),
    [
        (lensing.Bandpowers(ELL_EDGES), ("lens", "cmb"), "tracer 'cmb', whose noise"),
        (lensing.LinearStatistic([100, 110], [[1, 1]]), SHEAR, "at consecutive integers"),
        (lensing.LinearStatistic([100], [[1]], [[1]]), LENSES, "need two source bins"),
        (lensing.Bandpowers(np.arange(2, 700)), SHEAR, "697 distinct"),
    ],
)
def test_unsupported_observable_is_refused(statistic, tracers, message):
    observables = [lensing.Observable("probe", statistic, tracers)]
    survey = SURVEY.replace(observables=observables, tracers={"cmb": lensing.CMBLensing()})
    with pytest.raises(ValueError, match=message):
        lensing.covariance(lensing.TwoPointModel(survey), FIDUCIAL)
