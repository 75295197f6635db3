import numpy as np
import pytest

from jaxemu import likelihoods, load
from tests.cli.commands import jaxemu, written
from tests.cosmologies import FIDUCIAL
from tests.numbers import approx
from tests.references import data

PIPELINE = """
import numpy as np
from cobaya.likelihood import Likelihood


class Pipeline(Likelihood):
    params = {"a": None, "b": None}

    def get_datavector(self, **params):
        return np.exp(params["a"] * np.linspace(0, 1, 5)) + params["b"]

    def logp(self, **params):
        return -np.sum(self.get_datavector(**params) ** 2)
"""


def test_a_likelihood_and_a_theory_in_a_cobaya_yaml(tmp_path):
    get_model = pytest.importorskip("cobaya.model").get_model
    data("sn_pantheon")
    supernovae = {
        "class": "jaxemu.interop.cobaya.Likelihood",
        "likelihood": {"type": "external", "data": ["pantheon"]},
    }
    info = {
        "likelihood": {"supernovae": supernovae},
        "theory": {"jaxemu.interop.cobaya.Theory": {"model": "lsst_y1_shear", "product": "shear"}},
        "params": FIDUCIAL
        | {"Omega_m": {"prior": {"min": 0.1, "max": 0.9}}, "sigma8": {"derived": True}},
    }
    model = get_model(str(written(info, tmp_path / "cobaya.yaml")))
    model.add_requirements({"shear": None})
    point = FIDUCIAL | {"Omega_m": 0.3}
    log_likelihood, (sigma8,) = model.loglike({"Omega_m": 0.3})
    assert log_likelihood == approx(
        -likelihoods.supernovae().compute_chi2({"Omega_m": 0.3, "h": 0.6732}) / 2, abs=1e-3
    )
    assert model.provider.get_result("shear") == approx(
        load("lsst_y1_shear")(point), rel=1e-4, abs=1e-11
    )
    assert 0.75 < sigma8 < 0.81
    assert model.loglike({"Omega_m": 0.5})[0] == -np.inf


def test_a_cobaya_pipeline_becomes_an_emulator(tmp_path):
    pytest.importorskip("cobaya")
    (tmp_path / "pipeline.py").write_text(PIPELINE)
    own = {"class": "pipeline.Pipeline", "python_path": str(tmp_path)}
    info = {
        "likelihood": {"own": own},
        "params": {name: {"prior": {"min": 0, "max": 0.5}} for name in "ab"},
    }
    written(info, tmp_path / "cobaya.yaml")
    config = {
        "simulator": {"type": "cobaya", "config": "cobaya.yaml", "component": "own"},
        "design": {"ranges": {"a": [0, 1], "b": [0, 1]}, "size": 128},
        "validation": {"size": 4, "derivative_points": 0},
        "execution": {"workers": 1},
    }
    for command in ("generate", "train"):
        jaxemu(command, written(config, tmp_path / "own.yaml"), "--output", tmp_path)
    assert load(tmp_path / "own.h5")({"a": 0.8, "b": 0.3}) == approx(
        np.exp(0.8 * np.linspace(0, 1, 5)) + 0.3, rel=1e-3
    )
