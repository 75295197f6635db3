import os
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

from jaxemu.emulation import Design, generate, import_arrays, read_training_set
from jaxemu.emulation.generation.driver import find_missing_rows
from jaxemu.emulation.generation.runners import _MAX_TASKS_PER_WORKER
from tests.emulation.simulators import RANGES, WAVE, unreliable, wave
from tests.references import ROOT

ROWS = {"row": np.arange(9.0)}
SMALL = Design(ranges=RANGES, size=24)


def assert_only_the_bad_rows_are_lost(samples):
    np.testing.assert_array_equal(samples.outputs[:, 0], [0, 2, 5, 8])
    np.testing.assert_array_equal(samples.good_inputs["row"], [0, 2, 5, 8])
    reasons = {
        1: "no convergence",
        3: "timed out",
        4: "ProcessExpired",
        6: "non-finite",
        7: "shape (3,)",
    }
    assert all(reason in samples.errors[row] for row, reason in reasons.items())


def test_a_failing_simulator_costs_only_its_rows(tmp_path, caplog):
    generate(unreliable, ROWS, tmp_path, workers=2, timeout=8, chunk_size=4)
    assert_only_the_bad_rows_are_lost(read_training_set(tmp_path))
    assert "Row 1 failed: RuntimeError: no convergence" in caplog.text


def test_a_model_logs_one_warning_per_chunk_with_the_violated_range(tmp_path, caplog):
    generate(WAVE, dict.fromkeys(RANGES, np.array([0.5, 1.5, 1.8])), tmp_path)
    (message,) = caplog.messages
    assert message.startswith("2 of 3 rows failed. Row 1: phase = 1.5 is outside the range")


def test_the_same_on_a_dask_cluster_whose_workers_survive(tmp_path):
    distributed = pytest.importorskip("distributed")
    with distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, dashboard_address=None
    ) as cluster:
        workers = set(cluster.scheduler.workers)
        generate(
            unreliable, ROWS, tmp_path, scheduler=cluster.scheduler_address, timeout=8, chunk_size=4
        )
        assert set(cluster.scheduler.workers) == workers
    assert_only_the_bad_rows_are_lost(read_training_set(tmp_path))


def test_a_broken_simulator_is_an_error_and_stores_nothing(tmp_path):
    with pytest.raises(ValueError, match=r"24 consecutive evaluations .* KeyError: 'typo'"):
        generate(lambda p: p["typo"], SMALL, tmp_path, workers=1)
    assert not list(tmp_path.iterdir())


def test_vmapped_autodiff_agrees_with_processes_and_differences(tmp_path):
    generate(WAVE, SMALL, tmp_path / "jax", derivatives=True, chunk_size=10)
    generate(wave, SMALL, tmp_path / "numpy", derivatives=True, workers=1)
    exact, differenced = (read_training_set(tmp_path / name) for name in ("jax", "numpy"))
    np.testing.assert_allclose(exact.outputs, differenced.outputs, atol=1e-6)
    for name in RANGES:
        np.testing.assert_allclose(
            exact.derivatives[name], differenced.derivatives[name], atol=2e-3
        )


SLOW_SCRIPT = """
import sys, time
from jaxemu.emulation import Design, generate
from jaxemu.emulation.generation.runners import _MAX_TASKS_PER_WORKER
from tests.emulation.simulators import RANGES, wave

def slow(p):
    time.sleep(0.2)
    return wave(p)

generate(slow, Design(ranges=RANGES, size=24), sys.argv[1], workers=1, chunk_size=3, label="wave")
"""


def test_a_killed_script_resumes_to_the_same_set(tmp_path):
    (script := tmp_path / "script.py").write_text(SLOW_SCRIPT)
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    process = subprocess.Popen(
        [sys.executable, script, tmp_path], env=environment, start_new_session=True
    )
    while len(list(tmp_path.glob("rows-*"))) < 2 and process.poll() is None:
        time.sleep(0.05)
    os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    finished = {path: path.stat().st_mtime_ns for path in tmp_path.glob("rows-*")}
    assert 2 <= len(finished) < 8

    generate(wave, SMALL, tmp_path, workers=2, chunk_size=5, label="wave")
    points = SMALL.points()
    expected = wave({name: column[:, None] for name, column in points.items()})
    np.testing.assert_allclose(read_training_set(tmp_path).outputs, expected, rtol=1e-14)
    assert all(path.stat().st_mtime_ns == written for path, written in finished.items())


def test_a_simulator_that_breaks_later_leaves_its_rows_missing(tmp_path):
    def breaking(p):
        return wave(p) if p["amplitude"] in early else 1 / 0

    design = SMALL.model_copy(update={"size": 100})
    early = design.points()["amplitude"][:20].tolist()
    with pytest.raises(ValueError, match="consecutive evaluations have failed"):
        generate(breaking, design, tmp_path, workers=1, label="wave")
    with pytest.raises(ValueError, match="no longer gives a result"):
        generate(lambda p: 1.01 * wave(p), design, tmp_path, workers=1, label="wave")
    generate(wave, design, tmp_path, workers=1, label="wave")
    assert len(read_training_set(tmp_path).outputs) == 100


def test_an_odd_first_result_does_not_set_the_shape(tmp_path):
    generate(lambda p: np.ones(3) if p["row"] else -1, ROWS, tmp_path, workers=1)
    assert read_training_set(tmp_path).outputs.shape == (8, 3)


def test_a_directory_grows_but_never_mixes(tmp_path):
    generate(WAVE, SMALL, tmp_path)
    generate(WAVE, SMALL.model_copy(update={"size": 30}), tmp_path)
    np.testing.assert_array_equal(read_training_set(tmp_path).rows, range(30))
    with pytest.raises(ValueError, match="another design"):
        generate(WAVE, SMALL.model_copy(update={"size": 30, "seed": 5}), tmp_path)
    with pytest.raises(ValueError, match="was generated by"):
        generate(wave, SMALL, tmp_path)


def test_workers_are_replaced_before_a_leak_can_grow(tmp_path):
    design = SMALL.model_copy(update={"size": _MAX_TASKS_PER_WORKER + 1})
    generate(lambda p: np.array([float(os.getpid())]), design, tmp_path, workers=1, label="pid")
    assert len(np.unique(read_training_set(tmp_path).outputs)) == 2


def test_missing_rows_are_found_across_the_blocks_of_a_design(tmp_path):
    design, stored = SMALL.model_copy(update={"size": 20_000}), [[0, 9000], [5, 4096], [19_999]]
    points = np.transpose(list(design.points().values()))
    for count in range(1, 4):
        import_arrays(points, points, list(RANGES), tmp_path, rows=np.concatenate(stored[:count]))
    expected = np.setdiff1d(range(20_000), np.concatenate(stored))
    np.testing.assert_array_equal(find_missing_rows(design, tmp_path, "arrays"), expected)
