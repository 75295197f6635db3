import os
import subprocess
import sys
import tracemalloc

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxemu import FunctionModel, OutOfRangeError, emulation, load
from jaxemu.emulation.metric import Metric
from jaxemu.emulation.regression import dataset, descent
from jaxemu.emulation.regression.pca import PCA
from tests.emulation.simulators import COVARIANCE, DESIGN, RANGES, VALIDATION_DESIGN, WAVE, X
from tests.numbers import approx
from tests.references import ROOT

POINT = {"amplitude": 1.2, "decay": 0.9, "phase": 0.4}
QUICK = emulation.Descent(epochs=100, batch_size=64, learning_rate=0.01)
TINY = emulation.MLP(width=16, depth=2, training=emulation.Descent(epochs=20, batch_size=64))


def train_and_validate(sample_directory, architecture=None, **options):
    emulator = emulation.train(
        sample_directory / "training", DESIGN, architecture, covariance=COVARIANCE, **options
    )
    return emulation.validate(
        emulator,
        sample_directory / "validation",
        derivatives=sample_directory / "validation",
        covariance=COVARIANCE,
    )


@pytest.mark.parametrize(
    ("architecture", "median"),
    [
        (None, 1e-3),
        (
            emulation.SeparablePolynomial(
                groups=[{"inputs": ["decay", "phase"], "degree": 8, "rank": 10}]
            ),
            1e-3,
        ),
        (emulation.MLP(width=32, depth=3, training=QUICK), 1),
        (emulation.ResMLP(width=32, depth=3, activation="silu", training=QUICK), 0.1),
        (emulation.Transformer(embeddings=4, width=8, blocks=1, training=QUICK), 1),
    ],
    ids=["default", "grouped", "mlp", "resmlp", "transformer"],
)
def test_every_architecture_learns_and_survives_its_file(
    sample_directory, tmp_path, architecture, median
):
    result = train_and_validate(
        sample_directory, architecture
    )  # The signal has a chi-squared of several thousand.
    assert result.summary["median"] < median
    result.emulator.save(tmp_path / "model.h5")
    loaded = load(tmp_path / "model.h5")
    np.testing.assert_array_equal(loaded(POINT), result.emulator(POINT))
    assert loaded.accuracy["validation"] == result.summary


def test_gaussian_processes_need_few_samples(sample_directory, tmp_path):
    design = DESIGN.model_copy(update={"size": 64})
    emulation.generate(WAVE, design, tmp_path)
    emulator = emulation.train(tmp_path, design, emulation.GaussianProcess(), covariance=COVARIANCE)
    assert (
        emulation.validate(
            emulator, sample_directory / "validation", covariance=COVARIANCE
        ).summary["median"]
        < 0.2
    )


def test_the_papers_transformer_has_about_five_million_weights():
    shapes = jax.eval_shape(
        emulation.Transformer().module(780).init, jax.random.key(0), np.zeros(13)
    )
    embedding, block, output = 14 * 5000 + 1, 5 * 201 * 200 + 4 * 200 + 1, 5001 * 780
    assert sum(x.size for x in jax.tree.leaves(shapes)) == embedding + 3 * block + output


def test_positive_outputs_without_a_covariance_get_a_fractional_accuracy(tmp_path):
    ranges = {"slope": (-3.0, 3.0), "norm": (1.0, 1e4)}
    model = FunctionModel(
        lambda p: p["norm"] * (1 + p["tilt"] + 30 * X.reshape(3, 4)) ** p["slope"],
        ranges | {"tilt": (0, 1)},
    )
    design = emulation.Design(ranges=ranges, size=64, logarithmic=("norm",), fixed={"tilt": 0.5})
    emulation.generate(model, design, tmp_path)
    emulator, point = emulation.train(tmp_path, design), {"slope": -2.7, "norm": 3.0}
    np.testing.assert_allclose(emulator(point), model(point | {"tilt": 0.5}), rtol=1e-4)
    with pytest.raises(OutOfRangeError, match=r"tilt = 0.6"):
        emulator(point | {"tilt": 0.6})
    with pytest.raises(ValueError, match="norm is missing"):
        emulator({"slope": 0.0})


def test_outputs_may_be_split_and_masked(sample_directory):
    result = train_and_validate(sample_directory, split_at=[5], mask=np.arange(12) > 2)
    assert len(result.emulator.learning_curves) == 2
    assert result.summary["worst"] < 0.05


def test_derivative_targets_improve_the_derivatives(sample_directory):
    def error(weight):
        training = emulation.Descent(
            epochs=30, batch_size=64, learning_rate=0.01, derivative_weight=weight
        )
        network = emulation.MLP(width=32, depth=2, activation="silu", training=training)
        return train_and_validate(sample_directory, network).summary["derivative_errors"]["decay"][
            "median"
        ]

    assert error(1.0) < 0.9 * error(0.0)


@pytest.mark.parametrize("loss", ["chi2", "huber"])
def test_other_losses_and_adamw_descend(sample_directory, loss):
    training = emulation.Descent(
        epochs=20, batch_size=64, loss=loss, optimiser="adamw", learning_rate=0.01
    )
    (curve,) = train_and_validate(
        sample_directory, emulation.MLP(width=16, depth=2, training=training)
    ).emulator.learning_curves
    assert curve[-1, 3] < 0.1 * curve[0, 3]


def test_an_interrupted_training_resumes_to_the_same_weights(
    sample_directory, tmp_path, monkeypatch
):
    def interrupting(self, step, predictions):
        if step > 100:
            raise KeyboardInterrupt
        return record(self, step, predictions)

    uninterrupted, record = (
        train_and_validate(sample_directory, TINY).emulator,
        dataset.RegressionDataset.record_validation,
    )
    with monkeypatch.context() as patch:
        patch.setattr("jaxemu._io.checkpoints.INTERVAL_SECONDS", 0)
        patch.setattr(dataset.RegressionDataset, "record_validation", interrupting)
        with pytest.raises(KeyboardInterrupt):
            train_and_validate(sample_directory, TINY, checkpoint=tmp_path)
    with pytest.raises(ValueError, match="other settings or data"):
        train_and_validate(sample_directory, TINY, checkpoint=tmp_path, mask=np.arange(12) > 0)
    with np.load(tmp_path / "part-0.npz") as file:
        before = file[f"arr_{len(file) - 2}"]
    resumed = train_and_validate(sample_directory, TINY, checkpoint=tmp_path).emulator
    np.testing.assert_array_equal(resumed(POINT), uninterrupted(POINT))
    np.testing.assert_array_equal(resumed.learning_curves[0][: len(before)], before)
    assert not list(tmp_path.iterdir())


ON_FOUR_DEVICES = """
import sys, jax
jax.config.update("jax_num_cpu_devices", 4)
from pathlib import Path
from tests.emulation.test_training import TINY, train_and_validate
assert jax.local_device_count() == 4
train_and_validate(Path(sys.argv[1]), TINY).emulator.save(sys.argv[2])
"""


def test_four_devices_train_the_same_network(sample_directory, tmp_path):
    command = [sys.executable, "-c", ON_FOUR_DEVICES, sample_directory, tmp_path / "model.h5"]
    subprocess.run(command, check=True, env=os.environ | {"PYTHONPATH": str(ROOT)})
    np.testing.assert_allclose(
        load(tmp_path / "model.h5")(POINT),
        train_and_validate(sample_directory, TINY).emulator(POINT),
        atol=5e-3,
    )


def test_memory_holds_only_a_small_part_of_a_large_set(tmp_path, monkeypatch):
    monkeypatch.setattr("jaxemu.emulation.training.split._MAX_PCA_SAMPLES", 200)
    design = emulation.Design(ranges=RANGES, size=100_000)
    emulation.generate(
        FunctionModel(lambda p: jax.numpy.tile(WAVE(p), 50), RANGES),
        design,
        tmp_path,
        chunk_size=1000,
    )
    network = emulation.MLP(
        width=16, depth=2, training=emulation.Descent(epochs=2, learning_rate=0.03)
    )
    network.module(1)  # Imports Flax.
    tracemalloc.start()
    emulator = emulation.train(tmp_path, design, network)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.3 * sum(path.stat().st_size for path in tmp_path.iterdir())
    assert emulator.accuracy["held_out"]["mean"] < 0.1 * emulator.learning_curves[0][0, 3]


@given(size=st.sampled_from([7, 100, 40_005]), seed=st.integers(0, 9))
def test_every_epoch_visits_each_row_once(size, seed):
    slices = [
        descent._get_shuffled_rows(size, start, count, seed)
        for start, count in ((0, 3), (3, 2 * size - 3))
    ]
    for epoch in np.concatenate(slices).reshape(2, size):
        np.testing.assert_array_equal(np.sort(epoch), range(size))


@given(seed=st.integers(0, 1000))
def test_amplitudes_measure_delta_chi2(seed):
    rng = np.random.default_rng(seed)
    rows, mask = rng.normal(size=(30, 12)), np.arange(12) != rng.integers(12)
    metric = Metric.from_covariance(COVARIANCE, 12, mask, cut_weight=0.25)
    kept, every = (
        np.sum(rows[:, m] * np.linalg.solve(COVARIANCE[m][:, m], rows[:, m].T).T, axis=1)
        for m in (mask, slice(None))
    )
    pca = PCA.fit(rows, metric, subtract_mean=False)
    assert np.sum(pca.encode(rows) ** 2, axis=1) == approx(0.75 * kept + 0.25 * every)
    np.testing.assert_allclose(pca.encode(rows) @ pca.components, rows, atol=1e-9)


def test_samples_outside_the_design_and_missing_samples_are_refused(sample_directory, tmp_path):
    with pytest.raises(OutOfRangeError, match=r"phase = .* of the design"):
        emulation.train(
            sample_directory / "training",
            VALIDATION_DESIGN.model_copy(update={"ranges": RANGES | {"phase": (0, 0.5)}}),
        )
    with pytest.raises(ValueError, match="0 successful samples"):
        emulation.train(tmp_path, DESIGN)


def test_samples_that_do_not_fill_the_design_are_refused(sample_directory):
    with pytest.raises(ValueError, match=r"cover only .* in phase"):
        emulation.train(
            sample_directory / "training",
            VALIDATION_DESIGN.model_copy(update={"ranges": RANGES | {"phase": (0, 2)}}),
        )


def test_samples_on_a_grid_are_interpolated_between_its_nodes(tmp_path):
    nodes = np.stack(np.meshgrid(*[np.linspace(0, 1, 5)] * 3), axis=-1).reshape(-1, 3)
    emulation.import_arrays(nodes, np.sin(nodes.sum(axis=1, keepdims=True)), list("abc"), tmp_path)
    design = emulation.Design(ranges=dict.fromkeys("abc", (0, 1)), size=125)
    assert emulation.train(tmp_path, design)(dict.fromkeys("abc", 0.1)) == approx(
        [np.sin(0.3)], abs=1e-3
    )
