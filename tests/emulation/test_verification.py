"""Stale samples and checkpoints are refused, and concurrent writers do not mix their results."""

from dataclasses import replace

import jax.numpy as jnp
import numpy as np
import pytest

from jaxemu import FunctionModel, emulation
from jaxemu.emulation import Design, generate, read_training_set
from jaxemu.emulation.generation.training_set import write_chunk
from jaxemu.emulation.training import driver as training
from tests.emulation.simulators import COVARIANCE, RANGES, WAVE, wave

DESIGN = Design(ranges=RANGES, size=64)


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def create_model(edit=lambda params, outputs: outputs):
    """Its last output is far smaller than the others."""
    return FunctionModel(lambda p: edit(p, jnp.append(wave(p, jnp), 1e-4 * p["decay"])), RANGES)


@pytest.fixture(scope="module")
def complete_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("complete")
    generate(create_model(), DESIGN, directory, chunk_size=10)
    return directory


EDITS = {
    "all outputs": lambda params, outputs: 1.001 * outputs,
    "a small output": lambda params, outputs: outputs.at[-1].multiply(1.1),
    "the edge of a range": lambda params, outputs: outputs + (params["phase"] > 0.98),
    "the shape": lambda params, outputs: outputs[1:],
    "NaN": lambda params, outputs: outputs * np.nan,
}


@pytest.mark.parametrize("edit", EDITS.values(), ids=EDITS)
def test_an_edited_model_is_refused_although_no_row_is_missing(complete_directory, edit):
    before = read_files(complete_directory)
    with pytest.raises(ValueError, match="Use a new output directory"):
        generate(create_model(edit), DESIGN, complete_directory)
    assert read_files(complete_directory) == before


def test_an_unchanged_model_is_accepted_in_either_precision(complete_directory, either_precision):
    before = read_files(complete_directory)
    generate(create_model(), DESIGN, complete_directory)
    assert read_files(complete_directory) == before


def test_a_small_edit_beside_a_large_offset_is_refused(tmp_path):
    generate(lambda p: 1e4 + wave(p), DESIGN, tmp_path, workers=1)
    with pytest.raises(ValueError, match=r"output \d+ of row \d+ was .* and is now"):
        generate(lambda p: 1e4 + 1.5 * wave(p), DESIGN, tmp_path, workers=1)


def test_a_second_generate_is_refused_while_the_first_runs(tmp_path, monkeypatch):
    def write_after_second_call(directory, chunk):
        with pytest.raises(BlockingIOError, match="Another process is writing samples"):
            generate(WAVE, DESIGN.model_copy(update={"seed": 3}), directory)
        write_chunk(directory, chunk)

    monkeypatch.setattr("jaxemu.emulation.generation.driver.write_chunk", write_after_second_call)
    generate(WAVE, DESIGN, tmp_path)
    np.testing.assert_array_equal(
        read_training_set(tmp_path).inputs["phase"], DESIGN.points()["phase"]
    )


def test_training_ignores_chunks_that_appear_after_it_starts(tmp_path, monkeypatch):
    def extend_after_summary(directory, design):
        inventory = summarise_training_set(directory, design)
        generate(WAVE, design.model_copy(update={"size": 80}), directory)
        return inventory

    generate(WAVE, DESIGN, tmp_path)
    architecture, summarise_training_set = (
        emulation.SeparablePolynomial(degree=2),
        training.summarise_training_set,
    )
    expected = emulation.train(tmp_path, DESIGN, architecture)
    monkeypatch.setattr(training, "summarise_training_set", extend_after_summary)
    actual = emulation.train(tmp_path, DESIGN, architecture)
    assert len(read_training_set(tmp_path).rows) == 80
    np.testing.assert_array_equal(actual(DESIGN.points()), expected(DESIGN.points()))


def test_a_checkpoint_of_other_samples_or_another_covariance_is_refused(sample_directory, tmp_path):
    def train_network(samples, covariance=COVARIANCE):
        write_chunk(tmp_path / "samples", samples)
        options = {"checkpoint": tmp_path / "checkpoint", "keep_checkpoint": True}
        emulation.train(tmp_path / "samples", DESIGN, network, covariance=covariance, **options)

    descent = emulation.Descent(epochs=1, optimiser="adamw", derivative_weight=1.0)
    network = emulation.MLP(width=2, depth=1, training=descent)
    samples = read_training_set(sample_directory / "validation")
    train_network(samples)
    before = read_files(tmp_path / "checkpoint")
    for arguments in (
        (samples, 2 * COVARIANCE),
        (replace(samples, outputs=2 * samples.outputs),),
        (replace(samples, derivatives={n: 2 * x for n, x in samples.derivatives.items()}),),
    ):
        with pytest.raises(ValueError, match="other settings or data"):
            train_network(*arguments)
    assert read_files(tmp_path / "checkpoint") == before != {}
