import numpy as np
import pytest

from jaxemu import lensing
from tests.lensing.lsst import authors_survey
from tests.lensing.small import SURVEY, Z
from tests.numbers import approx

DATASET = """
data_file = vector.txt
cov_file = "cov.txt"
mask_file = mask.txt  # A comment.
nz_lens_file = nz.txt
nz_source_file = nz.txt
lens_ntomo = 1
source_ntomo = 1
n_theta = 2
theta_min_arcmin = 10
theta_max_arcmin = 1000.
"""


@pytest.fixture
def dataset(tmp_path):
    np.savetxt(tmp_path / "nz.txt", np.c_[Z, SURVEY.sources.n[0]])
    np.savetxt(tmp_path / "vector.txt", np.c_[range(8), 0.1 * np.arange(8)])
    np.savetxt(tmp_path / "mask.txt", np.c_[range(8), np.arange(8) > 0])
    np.savetxt(tmp_path / "cov.txt", [(i, j, 1 + (i == j)) for i in range(8) for j in range(i + 1)])
    (path := tmp_path / "survey.dataset").write_text(DATASET)
    return path


def test_a_dataset_is_read_as_cosmolike_reads_it(dataset):
    survey = lensing.Survey.from_cosmolike(dataset)
    assert survey.sources.mean_z[0] == approx(SURVEY.sources.mean_z[0] + 0.005)
    np.testing.assert_allclose(survey.theta_edges, [10, 100, 1000])
    np.testing.assert_allclose(survey.select(survey.data, "gamma_t", 1, 1), [0.4, 0.5])
    np.testing.assert_array_equal(survey.covariance, 1 + np.eye(8))
    assert survey.mask.sum() == 7


def test_the_covariance_file_may_be_absent():
    survey = authors_survey()
    assert (survey.layout.size, survey.mask.sum()) == (1560, 1059)
    with pytest.raises(ValueError, match="no covariance"):
        survey.chi2(np.zeros(1560))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("n_theta = 2", "", "lacks the key n_theta"),
        ("n_theta = 2", "n_theta = two", "n_theta = two is not a valid number"),
        ("n_theta = 2", "n_theta = 3", "mask.txt has 8 rows"),
        ("lens_ntomo = 1", "lens_ntomo = 2", "nz.txt has 2 columns, but needs 3"),
    ],
)
def test_a_bad_dataset_names_the_cause(dataset, old, new, message):
    dataset.write_text(DATASET.replace(old, new))
    with pytest.raises(ValueError, match=message):
        lensing.Survey.from_cosmolike(dataset)


@pytest.mark.parametrize(
    ("n", "message"), [(0 * Z, "empty"), (Z - 1, "negative"), (Z * np.nan, "not finite")]
)
def test_bad_distributions_are_refused(n, message):
    with pytest.raises(ValueError, match=f"bin 2 is {message}"):
        lensing.RedshiftBins(Z, [Z, n])


def test_replacing_keeps_what_still_holds_and_drops_the_rest():
    lsst = lensing.Survey.lsst_y1()
    np.testing.assert_array_equal(
        lsst.replace(probes=["xi_minus"]).covariance, lsst.covariance[390:780, 390:780]
    )
    assert lsst.replace(area_deg2=100).covariance is None
    assert lsst.replace(theta_edges=[5, 10]).mask is None


def test_selection_checks_the_bin_pair():
    with pytest.raises(ValueError, match=r"gamma_t has no bin pair \(3, 1\)"):
        SURVEY.select(np.zeros(SURVEY.layout.size), "gamma_t", 3, 1)
