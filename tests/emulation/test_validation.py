import numpy as np
import pytest

from jaxemu import emulation, plots
from jaxemu.likelihoods import GaussianLikelihood
from tests.emulation.simulators import COVARIANCE, DESIGN, VALIDATION_DESIGN, WAVE
from tests.numbers import approx

POINT = {"amplitude": 1.2, "decay": 0.9, "phase": 0.4}


@pytest.fixture(scope="module")
def rough(sample_directory):
    return emulation.train(
        sample_directory / "training",
        DESIGN,
        emulation.SeparablePolynomial(max_terms=10),
        covariance=COVARIANCE,
    )


@pytest.fixture(scope="module")
def result(sample_directory, rough):
    return emulation.validate(
        rough,
        sample_directory / "validation",
        derivatives=sample_directory / "validation",
        covariance=COVARIANCE,
    )


def test_the_figures_are_those_of_the_residuals(result):
    residuals = np.asarray(
        result.emulator(VALIDATION_DESIGN.points()) - WAVE(VALIDATION_DESIGN.points()), float
    )
    chi2 = np.sum(residuals * np.linalg.solve(COVARIANCE, residuals.T).T, axis=1)
    assert 0 < np.mean(chi2 > 1) < np.mean(chi2 > 0.2)
    for name, value in {
        "mean": chi2.mean(),
        "median": np.median(chi2),
        "worst": chi2.max(),
        "share_above_1": np.mean(chi2 > 1),
    }.items():
        assert result.summary[name] == approx(value, rel=1e-3)
    modes, expected = (
        result.emulator.error_modes(np.ones(12)),
        residuals.T @ residuals / len(residuals),
    )
    np.testing.assert_allclose(modes.T @ modes, expected, atol=0.05 * expected.max())
    assert 1e-3 < result.summary["derivative_errors"]["phase"]["median"] < 0.5


def test_likelihoods_add_the_residual_covariance_by_default(result):
    data, modes = np.asarray(WAVE(POINT)), result.emulator.error_modes(np.ones(12))
    default = GaussianLikelihood(result.emulator, data, COVARIANCE)(POINT)
    by_hand = GaussianLikelihood(
        result.emulator, data, COVARIANCE + modes.T @ modes, model_error=False
    )
    without = GaussianLikelihood(result.emulator, data, COVARIANCE, model_error=False)
    assert default == approx(by_hand(POINT), abs=1e-3)
    assert abs(default - without(POINT)) > 0.05


def test_the_training_samples_and_a_missing_covariance_are_refused(sample_directory, rough):
    with pytest.raises(ValueError, match="trained on"):
        emulation.validate(rough, sample_directory / "training", covariance=COVARIANCE)
    with pytest.raises(ValueError, match="needs it too"):
        emulation.validate(rough, sample_directory / "validation")


def test_figures_show_every_point_and_keep_labels_as_text(result, tmp_path):
    results = {r"cost in $\nonsense$": result}
    dots = (
        plots.error_map(results, ("decay", "phase"), path=tmp_path / "map.png")
        .axes[0]
        .collections[0]
    )
    np.testing.assert_array_equal(dots.get_offsets()[:, 0], result.points["decay"])
    steps = plots.error_histogram(results, path=tmp_path / "histogram.png").axes[0].patches[0]
    assert steps.get_data().values.sum() == VALIDATION_DESIGN.size
