from dataclasses import replace

import h5py
import numpy as np
import pytest

from jaxemu import Cosmology, cosmology, lensing
from tests.cosmologies import FIDUCIAL
from tests.lensing.lsst import authors_survey
from tests.lensing.small import MODEL, SURVEY
from tests.references import data, reference


@pytest.fixture(scope="module")
def cosmocov_setup():
    ccl = pytest.importorskip("pyccl")
    twin = ccl.Cosmology(
        Omega_c=0.252,
        Omega_b=0.048,
        h=0.69,
        n_s=0.97,
        sigma8=0.82355,
        transfer_function="eisenstein_hu",
    )
    k, z = np.geomspace(1e-4, 500, 900), np.linspace(0, 4, 41)
    table = cosmology.TabulatedPower.from_arrays(
        k, z, twin.linear_matter_power(0.69 * k, 1 / (1 + z)) * 0.69**3
    )
    bias = {"b_1": 1.24037, "b_2": 1.36, "b_3": 1.47179, "b_4": 1.60024, "b_5": 1.76561}
    survey = authors_survey().replace(
        area_deg2=12300,
        source_density=2.252406,
        lens_density=3.592707,
        shape_noise=0.26,
        fiducial=bias,
    )
    return survey, Cosmology(0.3, 0.048, 0.69, 0.97, 3.0, m_nu=0.0, power=table)


def test_blocks_match_cosmocov(cosmocov_setup):
    survey, c = cosmocov_setup
    terms = lensing.covariance(
        lensing.TwoPointModel(survey, nonlinear="halofit"), c, recipe="cosmocov"
    )
    compared = 0
    with h5py.File(reference("cosmocov_blocks.h5")) as file:
        for block in (x for x in file.values() if isinstance(x, h5py.Group)):
            rows, columns = 26 * block.attrs["data_vector_blocks"][:, None] + np.arange(26)
            scale = np.sqrt(terms.gaussian[rows, rows] * terms.gaussian[columns, columns])
            for name, term, tolerance in zip(
                ("gaussian", "ssc", "connected"), terms, (0.02, 0.2, 0.2), strict=True
            ):
                if name in block:
                    # Where a term crosses zero a ratio means nothing, so errors below 0.03% of
                    # the Gaussian variance pass too.
                    expected = np.diag(block[name])
                    error = np.abs(term[rows, columns] - expected)
                    assert (error < tolerance * np.abs(expected) + 3e-4 * scale).all(), (
                        block,
                        name,
                    )
                    compared += 1
    assert compared == 22


def test_errors_match_cocoas_matrix(cosmocov_setup):
    survey, c = cosmocov_setup
    with h5py.File(data("lsst_y1_cov_diagonal/model/nn_emu/model.h5")) as file:
        expected = file["Y_std"][()]
    model = lensing.TwoPointModel(survey, nonlinear="halofit", limber=True)
    ratio = np.sqrt(np.diag(lensing.covariance(model, c).total)) / expected
    assert np.median(np.abs(ratio - 1)) < 0.01
    assert np.abs(ratio - 1).max() < 0.15


def test_the_shipped_covariance_is_the_one_we_compute():
    survey = lensing.Survey.lsst_y1()
    fresh = lensing.covariance(lensing.TwoPointModel(survey, limber=True), FIDUCIAL).total
    whitening = np.linalg.inv(np.linalg.cholesky(fresh))
    np.testing.assert_allclose(
        np.linalg.eigvalsh(whitening @ survey.covariance @ whitening.T), 1, atol=1e-3
    )


def test_another_survey_is_positive_definite_and_scales_with_its_area():
    terms = lensing.covariance(MODEL, FIDUCIAL)
    half = lensing.covariance(replace(MODEL, survey=SURVEY.replace(area_deg2=2000)), FIDUCIAL)
    assert SURVEY.replace(covariance=terms.total).chi2(MODEL(FIDUCIAL)) > 0
    np.testing.assert_allclose(half.gaussian, 2 * terms.gaussian, rtol=1e-8)
    np.testing.assert_allclose(half.connected, 2 * terms.connected, rtol=1e-8)
    assert (np.diag(half.super_sample) > 1.5 * np.diag(terms.super_sample)).all()


def test_missing_survey_properties_are_named():
    with pytest.raises(ValueError, match="needs the survey's shape_noise"):
        lensing.covariance(replace(MODEL, survey=SURVEY.replace(shape_noise=None)), FIDUCIAL)
