from dataclasses import dataclass, field, replace

import numpy as np
import pytest

from jaxemu import lensing
from tests.cosmologies import FIDUCIAL
from tests.lensing.mixed import MIXED_SURVEY
from tests.references import data

SURVEY = lensing.Survey.lsst_y1()


@pytest.mark.parametrize(
    ("name", "cuts"),
    [
        ("lsst_3x2", {"theta_min": {"xi_plus": 2.756, "xi_minus": 8.696}}),
        ("lsst_3x2", {"ell_max": 3000}),
        ("lsst_3x2_lmax_1500", {"ell_max": 1500}),
        ("lsst_3x2_lmax_750", {"ell_max": 750}),
        ("lsst_3x2_baryon", {}),
    ],
)
def test_cuts_reproduce_the_authors_masks(name, cuts):
    expected = np.loadtxt(data(f"zhong_ggsplit/data/{name}.mask"))[:, 1]
    np.testing.assert_array_equal(lensing.scale_cuts(SURVEY, R_min=21, **cuts), expected)


def test_linear_cuts_stop_as_soon_as_linear_theory_fits():
    model = lensing.TwoPointModel(SURVEY, probes=["xi_plus", "xi_minus"])
    mask = lensing.linear_scale_cuts(model, FIDUCIAL)
    difference = model(FIDUCIAL) - replace(model, nonlinear="linear")(FIDUCIAL)
    assert 0.8 < model.survey.replace(mask=mask).chi2(difference) < 1
    assert (np.diff(mask.reshape(30, 26).astype(int)) >= 0).all()
    assert mask.sum() > 150


def test_cuts_follow_each_blocks_statistic():
    def select_kept(probe, *pair, **cuts):
        return MIXED_SURVEY.select(lensing.scale_cuts(MIXED_SURVEY, **cuts), probe, *pair).tolist()

    assert select_kept("xi_plus", theta_min={"xi_plus": 30}) == [0, 1, 1, 0, 1, 1, 0]
    assert select_kept("xi_minus", 1, 1, theta_max={"xi_minus": 100}) == [1, 0]
    assert select_kept("BB", 1, 1, ell_max=399) == [1, 1, 0]
    # 95% of exp(-ell / 100) lies below ell = 301.
    assert [select_kept("windowed", 1, 3, ell_max=x) for x in (295, 305)] == [[0], [1]]
    # The lens bins are at 850 and 1440 Mpc/h, where 8 Mpc/h subtend 32 and 19 arcmin.
    assert select_kept("w", 1, 2, R_min=8) == [0, 1]
    assert select_kept("gamma_t", 3, 1, R_min=8) == [0, 0, 1]
    assert select_kept("galaxy_cl", R_min=8) == [[1, 1, 0], [1, 1, 0], [1, 1, 1]]
    assert all(select_kept("EE", 1, 1, R_min=1000))
    with pytest.raises(ValueError, match="EE has no angular bins"):
        select_kept("EE", theta_min={"EE": 5})


def test_linear_cuts_remove_small_angles_and_high_multipoles_first():
    @dataclass
    class ConstantModel:
        survey: lensing.Survey
        nonlinear: str = "halofit"
        baryons: None = None
        ranges: dict = field(default_factory=dict)

        def __call__(self, params):
            return np.isin(np.arange(size), discrepant) * 2.0 * (self.nonlinear != "linear")

    size, layout = MIXED_SURVEY.layout.size, MIXED_SURVEY.layout
    angles, bands = layout.indices("w", 1, 2), layout.indices("EE", 1, 2)
    discrepant = [angles[0], *bands[1:]]
    model = ConstantModel(MIXED_SURVEY.replace(covariance=np.eye(size)))
    assert np.flatnonzero(~lensing.linear_scale_cuts(model, {})).tolist() == discrepant
