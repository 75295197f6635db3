"""`generate`, `train` and `validate` after an edit to a file that the samples depend on."""

import numpy as np
import pytest

from jaxemu import load
from jaxemu._io.locking import lock_output
from tests.cli.commands import jaxemu, written
from tests.cosmologies import FIDUCIAL

COMMANDS = ("generate", "train", "validate")
CONFIG = {
    "design": {"ranges": {"a": [0, 1]}, "size": 32},
    "validation": {"size": 4, "derivative_points": 0},
    "execution": {"workers": 1},
}
SIMULATOR = """
import numpy as np

def simulate(params):
    return np.loadtxt({path!r}) * params["a"]
"""


def assert_refused(config, commands, message):
    """The commands fail with `message`, and leave the samples as they are."""
    directory = config.parent
    before = {path: path.read_bytes() for path in directory.glob("*/rows-*.h5")}
    for command in commands:
        assert message in jaxemu(command, config, "--output", directory, fails=True)
    assert {path: path.read_bytes() for path in directory.glob("*/rows-*.h5")} == before != {}


def test_an_edited_input_file_of_a_function_is_refused(tmp_path):
    np.savetxt(table := tmp_path / "table.txt", [1, 2])
    (tmp_path / "table_simulator.py").write_text(SIMULATOR.format(path=str(table)))
    content = CONFIG | {"simulator": {"type": "function", "function": "table_simulator:simulate"}}
    config = written(content, tmp_path / "model.yaml")
    jaxemu("generate", config, "--output", tmp_path)
    np.savetxt(table, [1, 3])
    assert_refused(config, COMMANDS, "no longer gives a result")

    table.unlink()  # As on a machine that cannot run the simulator.
    assert_refused(config, ["train"], "verify_samples: false")
    jaxemu("train", written(content | {"verify_samples": False}, config), "--output", tmp_path)
    np.testing.assert_allclose(load(tmp_path / "model.h5")({"a": 0.5}), [0.5, 1], rtol=1e-3)


def test_an_edited_cobaya_config_is_refused(tmp_path):
    pytest.importorskip("cobaya")

    def write_cobaya_config(offset):
        likelihood = {"line": {"external": "lambda a, b: -(a + b) ** 2"}}
        params = {"a": {"prior": {"min": 0, "max": 1}}, "b": offset}
        written({"likelihood": likelihood, "params": params}, tmp_path / "cobaya.yaml")

    simulator = {"type": "cobaya", "config": "cobaya.yaml", "component": "line", "method": "logp"}
    config = written(CONFIG | {"simulator": simulator}, tmp_path / "model.yaml")
    write_cobaya_config(1.0)
    jaxemu("generate", config, "--output", tmp_path)
    write_cobaya_config(2.0)
    assert_refused(config, ["generate"], "no longer gives a result")


def test_an_edited_redshift_distribution_is_refused(tmp_path):
    z = np.linspace(0, 2, 101)
    survey = {"sources": "n.txt", "theta_edges": [10, 30, 90]}
    content = CONFIG | {
        "simulator": {"type": "two_point", "survey": survey, "nonlinear": "linear"},
        "design": {
            "ranges": {"Omega_m": [0.3, 0.33]},
            "fixed": {name: x for name, x in FIDUCIAL.items() if name != "Omega_m"},
            "size": 4,
        },
    }
    config = written(content, tmp_path / "model.yaml")
    np.savetxt(tmp_path / "n.txt", np.c_[z, z**2 * np.exp(-((z / 0.5) ** 2))])
    jaxemu("generate", config, "--output", tmp_path)
    np.savetxt(tmp_path / "n.txt", np.c_[z, z**2 * np.exp(-((z / 0.501) ** 2))])
    assert_refused(config, ["train"], "no longer gives a result")


@pytest.fixture
def array_config(tmp_path):
    inputs = np.linspace(0, 1, 36)[:, None]
    np.save(tmp_path / "x.npy", inputs)
    np.save(tmp_path / "y.npy", inputs * [1, 2])
    simulator = {"type": "arrays", "inputs": "x.npy", "outputs": "y.npy"}
    config = written(CONFIG | {"simulator": simulator}, tmp_path / "model.yaml")
    jaxemu("generate", config, "--output", tmp_path)
    return config


def test_an_edited_array_is_refused(array_config, tmp_path):
    outputs = np.load(tmp_path / "y.npy")
    outputs[17, 1] += 1e-6
    np.save(tmp_path / "y.npy", outputs)
    assert_refused(array_config, COMMANDS, "holds other samples")


def test_two_commands_never_write_one_model_file(array_config, tmp_path):
    with lock_output(tmp_path, "model.h5"):
        assert_refused(array_config, ["train", "validate"], "Another process is writing model.h5")
        jaxemu("train", array_config.copy(tmp_path / "other.yaml"), "--output", tmp_path)
    assert [path.name for path in tmp_path.glob("*.h5")] == ["other.h5"]
