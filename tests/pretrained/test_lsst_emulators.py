from dataclasses import replace

import jax
import numpy as np
import pytest

from jaxemu import OutOfRangeError, lensing, likelihoods, load
from jaxemu._io.model_file import write_model
from jaxemu.emulation import Design
from jaxemu.inference import Posterior
from jaxemu.likelihoods import TwoPointLikelihood
from jaxemu.priors import Uniform
from tests.cosmologies import FIDUCIAL, TABLE_1, corners_and_sobol
from tests.lensing.lsst import cocoa_params
from tests.numbers import approx
from tests.references import cocoa, delta_chi2

EXACT = lensing.TwoPointModel(lensing.Survey.lsst_y1(), nonlinear="ee2", limber=True)
EMULATORS = {name: load(f"lsst_y1_{name}") for name in ("shear", "3x2pt")}
POINTS = Design(ranges=TABLE_1, size=5000, method="uniform", seed=2024).points()


@pytest.fixture(scope="module")
def truth():
    return np.asarray(EXACT(POINTS))


@pytest.mark.parametrize(
    ("name", "median", "mean", "fraction"),
    [("shear", 0.01, 0.03, 0.01), ("3x2pt", 0.03, 0.08, 0.03)],
)
def test_accuracy_over_table_1(truth, name, median, mean, fraction):
    predicted = EMULATORS[name](POINTS)
    chi2 = delta_chi2(predicted, truth[:, : predicted.shape[1]])
    assert np.median(chi2) <= median
    assert chi2.mean() <= mean
    assert np.mean(chi2 > 0.2) <= fraction
    assert np.median(delta_chi2(predicted[:, :780], truth[:, :780], masked=False)) <= 0.02


@pytest.mark.parametrize("name", EMULATORS)
def test_the_same_call_gives_the_same_result(name, either_precision):
    emulator = EMULATORS[name]
    physical = {"omega_b": 0.0224, "omega_cdm": 0.12, "h": 0.68, "n_s": 0.96, "sigma8": 0.8}
    fast = {"m_2": 0.01, "b_1": 1.2, "b_4": 2.4, "Q_1": 3.0, "Q_2": -1.0, "w0": -0.9}
    for params in (FIDUCIAL, physical, FIDUCIAL | fast):
        assert emulator.survey.chi2(emulator(params) - emulator.exact(params)) < 0.05
    np.testing.assert_allclose(
        emulator.exact(FIDUCIAL),
        EXACT(FIDUCIAL)[: emulator.survey.layout.size],
        rtol=1e-4,
        atol=1e-11,
    )


def test_marginalised_fisher_errors_are_within_one_percent():
    point = FIDUCIAL | {"Omega_m_growth": 0.3166, "w0": -1.0, "w_growth": -1.0}
    # The shear vector is the start of the whole one, so one exact Jacobian serves both emulators.
    exact = EMULATORS["3x2pt"].exact
    exact_jacobian = jax.jit(jax.jacfwd(exact))(point | exact.survey.fiducial)
    for emulator in EMULATORS.values():
        jacobian = jax.jit(jax.jacfwd(emulator))(point | emulator.survey.fiducial)
        actual, expected = (
            compute_fisher_errors(emulator.survey, {name: columns[name] for name in jacobian})
            for columns in (jacobian, exact_jacobian)
        )
        np.testing.assert_allclose(actual, expected, rtol=0.01)


def compute_fisher_errors(survey, jacobian):
    """Under Table 1's priors, with each flat one as the Gaussian of its variance."""
    widths = {"dz": 0.002, "m": 0.005, "b": 2.2 / np.sqrt(12)}
    priors = [widths.get(n.split("_")[0]) or np.ptp(TABLE_1[n]) / np.sqrt(12) for n in jacobian]
    rows = np.array(list(jacobian.values()), float)[:, : survey.layout.size][:, survey.kept]
    fisher = rows @ np.linalg.solve(survey.covariance[survey.kept][:, survey.kept], rows.T)
    return np.sqrt(np.diag(np.linalg.inv(fisher + np.diag(np.power(priors, -2)))))


def test_the_emulator_is_as_close_to_cocoa_as_its_reference_model():
    params, vectors = cocoa_params("ee2"), cocoa("ee2/dv")
    actual, reference = (
        delta_chi2(model(params), vectors) for model in (EMULATORS["3x2pt"], EXACT)
    )
    assert np.abs(np.sqrt(actual) - np.sqrt(reference)).max() < 0.3


def test_gradients_are_finite_at_the_corners():
    summed = jax.value_and_grad(lambda p: (EMULATORS["3x2pt"](p) ** 2).sum())
    results = jax.jit(jax.vmap(summed))(corners_and_sobol(TABLE_1))
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(results))


@pytest.mark.parametrize(
    "change",
    [{"A_IA": 5.1}, {"dz_lens_2": 0.007}, {"m_nu": 0.1}, {"wa": 0.1}, {"Omega_m_growth": 0.2}],
)
def test_nothing_is_extrapolated(change):
    with pytest.raises(OutOfRangeError, match=next(iter(change))):
        EMULATORS["3x2pt"](FIDUCIAL | change)
    assert np.isnan(jax.jit(EMULATORS["3x2pt"])(FIDUCIAL | change)).all()


def test_a_million_predictions_need_little_beyond_their_output():
    batch = dict.fromkeys(TABLE_1, jax.ShapeDtypeStruct((10**6,), np.float32))
    memory = jax.jit(EMULATORS["3x2pt"]).lower(batch).compile().memory_analysis()
    assert memory.temp_size_in_bytes < 0.1 * memory.output_size_in_bytes


def test_a_parameter_that_was_never_varied_takes_no_prior():
    likelihood = TwoPointLikelihood(EMULATORS["shear"], np.zeros(780))
    with pytest.raises(ValueError, match=r"prior of wa reaches beyond \[0, 0\]"):
        Posterior([likelihood], {"wa": Uniform(-0.3, 0.3)}, FIDUCIAL)


def test_the_transformer_reaches_the_papers_accuracy_on_its_problem():
    points = {n: x for n, x in POINTS.items() if n not in ("w0", "w_growth")}
    # The same names as in POINTS reuse its compiled code.
    truth = EXACT(POINTS | dict.fromkeys(("w0", "w_growth"), np.full(5000, -1.0)))[:, :780]
    emulator = load("lsst_y1_shear_transformer")
    assert np.median(delta_chi2(emulator(points), truth)) <= 0.30
    # The paper's figures are under a covariance with its non-Gaussian terms, as the survey's is.
    assert emulator.survey.chi2(emulator(points) - truth).mean() <= 0.52


def test_the_reduced_likelihood_is_the_dense_one():
    model, rng = load("lsst_y1_3x2pt"), np.random.default_rng(0)
    survey, centre = model.survey, lensing.LSST_Y1_COSMOLOGY
    data = model(centre) + np.linalg.cholesky(survey.covariance) @ rng.normal(size=1560)
    likelihood = likelihoods.TwoPointLikelihood(model, data, model_error=False)
    for change in ({}, {"Q_1": 5.0, "m_2": 0.1, "b_3": 0.9}, {"A_IA": -4.0, "Omega_m": 0.25}):
        chi2 = 2 * (likelihood.log_normalisation - likelihood(centre | change))
        assert chi2 == approx(survey.chi2(model(centre | change) - data), abs=0.1, rel=1e-5)


def test_file_trained_with_horizon_scale_growth_keeps_its_predictions(tmp_path, caplog):
    current = load("lsst_y1_shear")
    load("lsst_y1_3x2pt")
    assert not caplog.records
    settings = dict(current.emulator.file.settings)
    assert settings.pop("alignment_growth") == "sub-horizon"
    write_model(tmp_path / "old.h5", replace(current.emulator.file, settings=settings))
    load(tmp_path / "old.h5").save(tmp_path / "saved_again.h5")
    caplog.clear()
    old = load(tmp_path / "saved_again.h5")
    assert "retrain" in caplog.text
    params = FIDUCIAL | {"w0": -0.7, "A_IA": 3.0}
    np.testing.assert_array_equal(old(params), current(params))
    assert old.exact.convention == "textbook"
