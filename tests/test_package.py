import subprocess
import sys

import pytest

from jaxemu import load
from jaxemu._io import datasets
from jaxemu._io.files import atomic_path
from jaxemu._io.model_file import PRETRAINED_DIRECTORY

PREDICT_OFFLINE = """
import socket, sys, jax
socket.socket.connect = None
before = dict(jax.config.values)
import jaxemu
c = jaxemu.Cosmology(Omega_m=0.3166, Omega_b=0.0493, h=0.6732, n_s=0.9649, ln10As=3.045)
jaxemu.halos.mass_function().dndlnM(c, 1e14, 0.0)
jaxemu.lensing.TwoPointModel(jaxemu.lensing.Survey.lsst_y1())(c.as_dict())
assert all(jax.config.values[name] == value for name, value in before.items())
assert not {"classy", "euclidemu2", "matplotlib"} & set(sys.modules)
"""

EVALUATE_SUPERNOVAE = """
import sys, jaxemu, numpy as np
from jaxemu import load
from jaxemu.likelihoods import external, planck
jaxemu.likelihoods.hubble_diagram([0.1, 0.5], [38.3, 42.3], np.eye(2))({"Omega_m": 0.3})
imported = {"equinox", "pydantic", "scipy.linalg", "scipy.special"} & set(sys.modules)
assert not imported, imported
"""


def test_a_background_likelihood_imports_no_slow_dependency():
    subprocess.run([sys.executable, "-c", EVALUATE_SUPERNOVAE], check=True)


def test_predicting_needs_no_network_or_simulator_and_changes_no_setting():
    subprocess.run([sys.executable, "-c", PREDICT_OFFLINE], check=True)


def test_shipped_models_open_and_fit_the_budget():
    paths = list(PRETRAINED_DIRECTORY.glob("*.h5"))
    assert all(load(path.stem) is not None for path in paths)
    assert 0 < sum(path.stat().st_size for path in paths) < 20e6


def test_a_misspelt_model_gets_a_suggestion():
    with pytest.raises(FileNotFoundError, match="Did you mean 'aemulus-2019'"):
        load("aemulus2019")


def test_a_failed_write_keeps_the_old_file(tmp_path):
    def write_and_fail():
        with atomic_path(path) as scratch:
            scratch.write_text("half")
            raise OSError("disk full")

    (path := tmp_path / "result").write_text("old")
    with pytest.raises(OSError, match="disk full"):
        write_and_fail()
    assert [p.read_text() for p in tmp_path.iterdir()] == ["old"]


def test_local_data_is_checked_against_its_hash(tmp_path, monkeypatch):
    monkeypatch.setenv("JAXEMU_DATA", str(tmp_path))
    name = "logPkRatio/logPkRatio_TNG100.dat"
    with pytest.raises(FileNotFoundError, match="JAXEMU_DATA"):
        datasets.fetch("baryon_pk_ratios", name)
    with atomic_path(tmp_path / "baryon_pk_ratios" / name) as path:
        path.write_text("edited")
    with pytest.raises(ValueError, match="SHA-256"):
        datasets.fetch("baryon_pk_ratios", name)
