import numpy as np
import pytest

from jaxemu.lensing.cosmolike import read_dataset
from jaxemu.lensing.survey import Survey
from tests.formats.lfs import LFS_POINTER
from tests.lensing.small import SURVEY, Z

# 3 source bins, 2 lens bins and 2 angles: 12 + 12 shear, 12 gamma_t and 4 w entries.
GGL_EXCLUDE, SIZE = [[1, 0], [0, 2]], 36


@pytest.fixture
def dataset(tmp_path):
    index = np.arange(SIZE)
    tables = {
        "nz_source": np.c_[Z, SURVEY.sources.n.T],
        "nz_lens": np.c_[Z, SURVEY.lenses.n.T],
        "data": np.c_[index, index + 100],
        "mask": np.c_[index, index != 29],
        "cov": np.c_[index, index, index + 1],
        "baryon_pca": np.c_[index, -index],
    }
    for name, table in tables.items():
        np.savetxt(tmp_path / name, table)
    (path := tmp_path / "roman.dataset").write_text(
        "".join(f"{name}_file = {name}\n" for name in tables)
        + "source_ntomo = 3\nlens_ntomo = 2\nn_theta = 2\n"
        + "theta_min_arcmin = 2.5\ntheta_max_arcmin = 250.\n"
    )
    return path


def test_excluded_pairs_are_absent_and_the_others_keep_their_values(dataset):
    survey = Survey(**read_dataset(dataset, GGL_EXCLUDE))
    assert survey.layout.pairs("gamma_t") == [(1, 1), (1, 2), (2, 2), (2, 3)]
    assert survey.select(survey.data, "gamma_t", 2, 2).tolist() == [128, 129]
    assert np.flatnonzero(~survey.kept).tolist() == [29]
    assert np.diag(survey.covariance).tolist() == [*range(1, SIZE + 1)]
    assert survey.baryon_components[:, -1].tolist() == [35, -35]


@pytest.mark.parametrize(
    ("ggl_exclude", "message"),
    [
        ([], "without 2 of the gamma_t pairs. Pass the ggl_exclude"),
        ([[1, 0]], "without 2 of the gamma_t pairs"),
        ([[2, 1], [1, 3]], r"ggl_exclude has \[2, 1\].*up to \[1, 2\]"),
        ([1, 0], "needs pairs"),
    ],
)
def test_a_wrong_ggl_exclude_names_the_cause(dataset, ggl_exclude, message):
    with pytest.raises(ValueError, match=message):
        read_dataset(dataset, ggl_exclude)


@pytest.mark.parametrize("name", ["cov", "data", "mask", "nz_lens", "roman.dataset"])
def test_a_git_lfs_pointer_is_named(dataset, name):
    dataset.with_name(name).write_text(LFS_POINTER)
    with pytest.raises(ValueError, match=f"{name} is a Git LFS pointer"):
        read_dataset(dataset, GGL_EXCLUDE)
