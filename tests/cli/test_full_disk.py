"""Running out of disk or memory. A limit on the size of files stands in for a full disk."""

import errno
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from jaxemu import load
from jaxemu.cli.result_directory import ResultDirectory
from tests.cli.commands import jaxemu, written
from tests.emulation.simulators import RANGES
from tests.references import ROOT

LIMITED = """
import resource, sys
resource.setrlimit(resource.RLIMIT_FSIZE, (int(sys.argv.pop(1)),) * 2)
from jaxemu.cli.main import app
app()
"""
CONFIG = {
    "simulator": {"type": "function", "function": "tests.emulation.simulators:WAVE"},
    "design": {"ranges": {name: list(x) for name, x in RANGES.items()}, "size": 128},
    "validation": {"size": 4, "derivative_points": 0},
}


def no_space(*arguments):
    raise OSError(errno.ENOSPC, "No space left on device")


def fail_to_write(limit, *arguments):
    command = [sys.executable, "-c", LIMITED, str(limit), *map(str, arguments)]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 2, result.stderr
    assert "too large" in result.stderr


@pytest.mark.skipif(sys.platform == "win32", reason="needs the resource module")
def test_nothing_finished_is_lost_and_nothing_half_written_is_kept(tmp_path):
    arguments = (written(CONFIG, tmp_path / "wave.yaml"), "--output", tmp_path / "out")
    fail_to_write(5000, "generate", *arguments)
    assert list(tmp_path.glob("out/*/*")) == []
    for command in ("generate", "train"):
        jaxemu(command, *arguments)
    model = tmp_path / "out/wave.h5"
    whole = model.read_bytes()
    fail_to_write(len(whole) // 2, "train", *arguments, "--overwrite")
    assert model.read_bytes() == whole
    assert load(model).ranges == RANGES


def test_a_network_outlasts_a_failure_to_write_its_file(tmp_path, monkeypatch):
    network = {
        "type": "mlp",
        "width": 4,
        "depth": 1,
        "training": {"optimiser": "adamw", "epochs": 2},
    }
    config = written(CONFIG | {"architecture": network}, tmp_path / "wave.yaml")
    arguments = (config, "--output", tmp_path)
    jaxemu("generate", *arguments)
    with monkeypatch.context() as patch:
        patch.setattr("jaxemu.emulation.emulator.write_model", no_space)
        assert "No space" in jaxemu("train", *arguments, fails=True)
    checkpoint = tmp_path / "wave_checkpoint/part-0.npz"
    whole = checkpoint.read_bytes()
    checkpoint.write_bytes(whole[:-100])
    assert "part-0.npz is damaged" in jaxemu("train", *arguments, fails=True)
    checkpoint.write_bytes(whole)
    monkeypatch.delattr(
        "jaxemu.emulation.regression.descent.Descent._load_batches"
    )  # No step is repeated.
    jaxemu("train", *arguments)
    assert load(tmp_path / "wave.h5").ranges == RANGES
    assert not checkpoint.exists()


def test_an_old_result_outlasts_a_failure_to_write_the_new_one(tmp_path):
    old = {"summary.json": "{}", "config_used.yaml": "old", "chain_notes": "x"}
    old |= {"chain_1.txt": "# weight minuslogpost x", "chain_2024_notes.txt": "x"}
    for name, text in old.items():
        (tmp_path / name).write_text(text)
    directory = ResultDirectory(tmp_path, b"new")
    with pytest.raises(OSError, match="No space"):
        directory.replace(SimpleNamespace(save=no_space))
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == old

    directory.replace(SimpleNamespace(save=lambda root: Path(f"{root}_2.txt").write_text("2")))
    assert {p.name for p in tmp_path.iterdir()} == {
        "chain_2.txt",
        "config_used.yaml",
        "chain_notes",
        "chain_2024_notes.txt",
    }
    directory.refuse_to_replace()  # Without a summary, the same analysis may go on, but no other.
    with pytest.raises(FileExistsError):
        ResultDirectory(tmp_path, b"other").refuse_to_replace()
    directory.checkpoint.write_text("of an interrupted chain")
    directory.write_summary({"method": "fisher"})
    assert directory.checkpoint.exists()
    with pytest.raises(FileExistsError):
        directory.refuse_to_replace()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")
def test_a_design_beyond_a_memory_cap_is_refused_at_once(tmp_path):
    design = {"ranges": {f"x{i}": [0, 1] for i in range(100)}, "size": 10**8}
    simulator = {"type": "function", "function": "math:prod"}
    config = written({"simulator": simulator, "design": design}, tmp_path / "c.yaml")
    command = [sys.executable, "-c", LIMITED.replace("FSIZE", "AS"), str(16 * 2**30), "generate"]
    result = subprocess.run(
        [*command, config], cwd=tmp_path, capture_output=True, text=True, timeout=60
    )
    assert result.returncode == 2, result.stderr
    assert "not enough memory" in result.stderr
