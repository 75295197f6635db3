from dataclasses import replace

import numpy as np
import pytest
from scipy.linalg import subspace_angles

from jaxemu import lensing
from jaxemu.lensing.feedback import SIMULATIONS
from tests.cosmologies import FIDUCIAL
from tests.numbers import approx
from tests.references import data

SURVEY = lensing.Survey.lsst_y1()
MODEL = lensing.TwoPointModel(SURVEY, limber=True)


@pytest.mark.parametrize(
    ("name", "ratio"), [("TNG100", 0.853), ("HzAGN", 0.865), ("mb2", 1.065), ("BAHAMAS_T78", 0.843)]
)
def test_tables_are_read_the_right_way_round(name, ratio):
    data("baryon_pk_ratios")
    ours = lensing.PowerRatio.from_simulation(name).log_ratio(np.log([10.0]), np.zeros(1))
    assert np.exp(ours[0, 0]) == approx(ratio, abs=2e-3)


def test_every_table_leaves_large_scales_alone():
    data("baryon_pk_ratios")
    for name in SIMULATIONS:
        ratio = lensing.PowerRatio.from_simulation(name)
        assert np.abs(ratio.log_ratio(np.log([0.01]), np.array([0, 1, 3]))).max() < 0.02


@pytest.mark.parametrize("ell_max", [3000, 750])
def test_components_are_orthonormal_under_the_mask_in_use(ell_max):
    survey = SURVEY.replace(mask=lensing.scale_cuts(SURVEY, ell_max=ell_max, R_min=21))
    basis = survey.baryon_basis
    np.testing.assert_allclose(survey.chi2(basis[:, None] + basis), 2 + 2 * np.eye(8), rtol=1e-6)
    reordered = survey.replace(baryon_effects=survey.baryon_effects[::-1]).baryon_basis
    assert survey.chi2(basis - reordered).max() < 1e-6


def test_two_components_absorb_a_simulation():
    data("baryon_pk_ratios")
    effect = np.asarray(replace(MODEL, baryons="BAHAMAS_T76")(FIDUCIAL) - MODEL(FIDUCIAL), float)
    assert SURVEY.chi2(effect - SURVEY.baryon_effects[5]) < 1e-3
    amplitudes = (SURVEY.chi2(effect + SURVEY.baryon_basis) - SURVEY.chi2(effect) - 1) / 2
    absorbed = MODEL(FIDUCIAL | {"Q_1": amplitudes[0], "Q_2": amplitudes[1]}) - MODEL(FIDUCIAL)
    assert SURVEY.chi2(effect - absorbed) < 0.01 * SURVEY.chi2(effect)


def test_unmasked_components_span_the_authors():
    theirs = np.loadtxt(data("zhong_ggsplit/data/pca.txt"))
    whitening = np.linalg.inv(np.linalg.cholesky(SURVEY.covariance))
    ours = SURVEY.replace(mask=None).baryon_basis.T
    angles = subspace_angles(whitening @ ours[:, :2], whitening @ theirs[:, :2])
    assert np.cos(angles).min() > 0.95
