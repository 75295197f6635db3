import h5py
import numpy as np
import pytest

from jaxemu.emulation import import_arrays, read_training_set
from tests.formats.lfs import LFS_POINTER

INPUTS, OUTPUTS = np.arange(8.0).reshape(4, 2), np.arange(12.0).reshape(4, 3) / 4


@pytest.fixture
def files(tmp_path):
    np.save(tmp_path / "x.npy", INPUTS)
    np.savetxt(tmp_path / "x.csv", INPUTS[:, ::-1], delimiter=",", header="b,a", comments="")
    np.savetxt(tmp_path / "y.txt", OUTPUTS)
    for name in ("empty.npy", "empty.h5"):
        (tmp_path / name).touch()
    with h5py.File(tmp_path / "runs.h5", "w") as file:
        file["x"], file["runs/y"] = INPUTS, OUTPUTS
    return tmp_path


@pytest.mark.parametrize(
    ("x", "y"), [("x.npy", "y.txt"), ("x.csv", "runs.h5:runs/y"), ("runs.h5:x", "y.txt")]
)
def test_every_format_gives_the_same_set(files, x, y):
    for _ in range(2):
        import_arrays(files / x, files / y, ["a", "b"], files / "set")
    samples = read_training_set(files / "set")
    np.testing.assert_array_equal(samples.inputs["b"], INPUTS[:, 1])
    np.testing.assert_array_equal(samples.outputs, OUTPUTS)


def test_a_non_finite_row_is_a_failed_run(tmp_path):
    np.savetxt(tmp_path / "y.txt", np.where(OUTPUTS == 0, np.nan, OUTPUTS))
    for rows in ([0, 3], slice(None)):
        import_arrays(INPUTS, tmp_path / "y.txt", ["a", "b"], tmp_path, rows=rows)
    assert sorted(read_training_set(tmp_path).good_inputs["a"]) == [2, 4, 6]
    with pytest.raises(ValueError, match="holds other samples"):
        import_arrays(INPUTS, OUTPUTS, ["a", "b"], tmp_path)


@pytest.mark.parametrize(
    ("x", "message"),
    [
        ("y.txt", "a column for each of a, b"),
        ("runs.h5", "Name the dataset"),
        ("empty.npy", "empty.npy"),
        ("empty.h5:x", "empty.h5 cannot be read"),
        ("runs.h5:z", "no dataset 'z'"),
    ],
)
def test_bad_sources_name_the_cause(files, x, message):
    with pytest.raises(ValueError, match=message):
        import_arrays(files / x, files / "y.txt", ["a", "b"], files / "set")


@pytest.mark.parametrize("source", ["stub.npy", "stub.h5:x", "stub.txt"])
def test_a_git_lfs_pointer_is_named(files, source):
    (files / source.partition(":")[0]).write_text(LFS_POINTER)
    with pytest.raises(ValueError, match="Git LFS pointer"):
        import_arrays(files / source, files / "y.txt", ["a", "b"], files / "set")


def test_a_partial_header_does_not_swap_inputs(files):
    np.savetxt(files / "x.csv", INPUTS[:, ::-1], delimiter=",", header="b,alpha", comments="")
    with pytest.raises(ValueError, match="only in part"):
        import_arrays(files / "x.csv", files / "y.txt", ["a", "b"], files / "set")
