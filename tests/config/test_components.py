import sys

import pytest

from jaxemu import cosmology
from jaxemu._core.schema import Section
from jaxemu.config.components import ComponentEntry, build_component
from jaxemu.config.reading import validated
from jaxemu.cosmology.power.nonlinear import NONLINEAR_MODELS

SOURCE = """
from pathlib import Path
from jaxemu import cosmology

class Boost(cosmology.NonlinearPower):
    amplitude: float = {amplitude}

    def compute_boost(self, c, k, z, params):
        return 1 + self.amplitude * k[None, :]

def read_boost(path: Path):
    return Boost(float(path.read_text()))

INSTANCE = Boost(7.0)
"""


class Entry(Section):
    nonlinear: ComponentEntry


@pytest.fixture(autouse=True)
def restore_imports(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    sys.modules.pop("own_boost", None)


def build(entry, directory, amplitude=1.0):
    directory.mkdir(exist_ok=True)
    (directory / "own_boost.py").write_text(SOURCE.format(amplitude=amplitude))
    entry = validated({"nonlinear": entry}, Entry, "config").nonlinear
    return build_component(entry, directory, cosmology.NonlinearPower, NONLINEAR_MODELS)


def test_each_form_of_entry_builds_its_component(tmp_path):
    (tmp_path / "amplitude.txt").write_text("3")
    assert build("hmcode2020_feedback", tmp_path).feedback
    assert build({"type": "hmcode2020", "feedback": True}, tmp_path).feedback
    assert build("own_boost:Boost", tmp_path).amplitude == 1
    assert build({"type": "own_boost:Boost", "amplitude": 2.0}, tmp_path).amplitude == 2
    assert build({"type": "own_boost:read_boost", "path": "amplitude.txt"}, tmp_path).amplitude == 3
    assert build("own_boost:INSTANCE", tmp_path).amplitude == 7


def test_configs_in_different_directories_get_their_own_module(tmp_path):
    for amplitude in (1.0, 2.0):
        assert build("own_boost:Boost", tmp_path / str(amplitude), amplitude).amplitude == amplitude
    (tmp_path / "json.py").write_text("")
    with pytest.raises(ValueError, match="json has already been imported"):
        build("json:Boost", tmp_path)


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        (3, "nonlinear: expected a name"),
        ({"amplitude": 1}, "nonlinear: expected a name"),
        ("halofitt", "Did you mean 'halofit'"),
        ("own_boost:", 'must be written as "module:name"'),
        ("own_boost:Missing", "cannot be imported"),
        ("own_boost:Path", "must be a NonlinearPower, but is a PosixPath"),
        ("own_boost:read_boost", "cannot be built: .* 'path'"),
        ({"type": "own_boost:Boost", "amplitud": 1}, "Did you mean 'amplitude'"),
        ({"type": "own_boost:INSTANCE", "amplitude": 1}, "is an instance"),
        ({"type": "halofit", "amplitude": 1}, "takes no arguments"),
    ],
)
def test_invalid_entries_name_the_cause(entry, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        build(entry, tmp_path)
