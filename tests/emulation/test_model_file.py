import pickle
import shutil
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pytest
from hypothesis import given, settings

from jaxemu import OutOfRangeError, load
from jaxemu._io.model_file import FORMAT_VERSION, read_model, write_model
from jaxemu.emulation import ModelFileError, read_training_set
from tests.corruption import corrupt_bytes
from tests.emulation.simulators import wave

STORED = Path(__file__).parent / "stored"
POINT = {"amplitude": 1.2, "decay": 0.9, "phase": 0.4}


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
@pytest.mark.parametrize(
    ("architecture", "tolerance"),
    [
        ("polynomial", 1e-3),
        ("gaussian_process", 0.01),
        ("mlp", 0.05),
        ("resmlp", 0.05),
        ("transformer", 0.05),
    ],
)
def test_files_of_every_version_still_predict(version, architecture, tolerance):
    emulator = load(STORED / f"version_{version}_{architecture}.h5")
    np.testing.assert_allclose(emulator(POINT), wave(POINT), atol=tolerance)
    assert emulator.accuracy["validation"]["points"] == 200


def test_training_sets_of_the_first_version_still_open():
    samples = read_training_set(STORED / "version_1_runs")
    expected = wave({name: column[:, None] for name, column in samples.good_inputs.items()})
    np.testing.assert_allclose(samples.outputs, expected, atol=1e-6)
    assert samples.derivatives.keys() == POINT.keys()


def truncate(path):
    path.write_bytes(path.read_bytes()[:3000])


def point_to_lfs(path):
    path.write_text("version https://git-lfs.github.com/spec/v1\n")


def make_foreign(path):
    with h5py.File(path, "w") as file:
        file["weights"] = [1.0]


def make_newer(path):
    with h5py.File(path, "r+") as file:
        file.attrs["format_version"] = FORMAT_VERSION + 1


def flip_a_weight(path):
    with h5py.File(path, "r+") as file:
        file["mean"][0] += 1e-3


def declare_a_terabyte(path):
    with h5py.File(path, "r+") as file:
        file.create_dataset("huge", (10**6, 10**6), "u1", chunks=True)


def declare_four_gigabytes(path):
    with h5py.File(path, "r+") as file:
        file.create_dataset("huge", (4000, 10**6), "u1", chunks=True)


def raise_the_degree(path):
    file, name = read_model(path), "0/regression/0/degrees"
    write_model(path, replace(file, arrays=file.arrays | {name: file.arrays[name] + 10**9}))


def drop_a_bound(path):
    write_model(path, replace(read_model(path), ranges={"phase": [0]}))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (truncate, "truncated"),
        (point_to_lfs, "Git LFS pointer"),
        (make_foreign, "not a jaxemu model"),
        (make_newer, "Upgrade jaxemu"),
        (flip_a_weight, "checksum"),
        (declare_a_terabyte, "limit of 8 GiB"),
        (declare_four_gigabytes, "more numbers than it holds"),
        (raise_the_degree, "limit of degree"),
        (drop_a_bound, "header"),
    ],
)
def test_bad_files_get_a_clear_error(tmp_path, spoil, message):
    spoil(path := Path(shutil.copy(STORED / "version_1_polynomial.h5", tmp_path)))
    with pytest.raises(ModelFileError, match=message):
        load(path)


def test_nothing_in_a_file_is_unpickled_or_imported(tmp_path, monkeypatch):
    class Payload:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    (tmp_path / "payload.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    monkeypatch.syspath_prepend(tmp_path)
    file, path = read_model(STORED / "version_1_polynomial.h5"), tmp_path / "model.h5"
    for change, message in (
        ({"transform": "payload:run"}, "needs the transform"),
        ({"arrays": file.arrays | {"mean": np.void(pickle.dumps(Payload()))}}, "other than"),
    ):
        write_model(path, replace(file, **change))
        with pytest.raises(ModelFileError, match=message):
            load(path)
    path.write_bytes(pickle.dumps(Payload()))
    with pytest.raises(ModelFileError):
        load(path)
    assert not (tmp_path / "ran").exists()


def test_an_array_name_that_is_not_text_is_refused(tmp_path):
    (path := tmp_path / "model.h5").write_bytes((STORED / "version_1_polynomial.h5").read_bytes())
    with h5py.File(path, "a") as file:
        file[b"\x80"] = 1.0
    with pytest.raises(ModelFileError, match="name of an array is not text"):
        read_model(path)


@settings(max_examples=50)
@given(content=corrupt_bytes((STORED / "version_1_polynomial.h5").read_bytes()))
def test_a_corrupt_model_is_refused_or_unchanged(tmp_path, content):
    (path := tmp_path / "model.h5").write_bytes(content)
    try:
        found = read_model(path)
    except ModelFileError:
        return
    np.testing.assert_equal(vars(found), vars(read_model(STORED / "version_1_polynomial.h5")))


@settings(max_examples=100)
@given(content=corrupt_bytes((STORED / "version_1_runs/rows-000000000.h5").read_bytes()))
def test_a_corrupt_chunk_has_a_result_for_each_sample_or_is_named(tmp_path, content):
    (path := tmp_path / "rows-000000000.h5").write_bytes(content)
    try:
        samples = read_training_set(tmp_path)
    except ValueError as error:
        sound = str(path) in str(error)
    else:
        sound = all(len(column) == len(samples.outputs) for column in samples.good_inputs.values())
    assert sound


def test_a_chunk_that_lacks_results_is_damaged(tmp_path):
    with h5py.File(
        shutil.copy(STORED / "version_1_runs/rows-000000000.h5", tmp_path), "r+"
    ) as file:
        file["outputs"] = file.pop("outputs")[1:]
    with pytest.raises(ValueError, match=r"rows-000000000.h5 is damaged"):
        read_training_set(tmp_path)


def test_amplitudes_decode_to_the_prediction_and_are_range_checked():
    emulator = load(STORED / "version_1_polynomial.h5")
    parts = map(np.matmul, emulator.amplitudes(POINT), emulator.modes, strict=True)
    decoded = emulator.file.arrays["mean"] + np.concatenate(list(parts))
    np.testing.assert_allclose(decoded, emulator(POINT), atol=1e-6)
    with pytest.raises(OutOfRangeError, match="phase = 2"):
        emulator.amplitudes(POINT | {"phase": 2.0})
