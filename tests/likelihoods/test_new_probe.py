import sys

from jaxemu import likelihoods
from jaxemu.likelihoods import external_data

PROBE = """
import numpy as np
from jaxemu import FunctionModel, likelihoods

def ladder():
    model = FunctionModel(lambda p: p["h"][None], {"h": (0.5, 0.9)})
    return likelihoods.GaussianLikelihood(model, np.array([0.73]), np.array([[1e-4]]))

DATA_SETS = {"ladder": ladder}
"""


def test_one_new_file_adds_a_probe(tmp_path, monkeypatch, request):
    (tmp_path / "ladder.py").write_text(PROBE)
    monkeypatch.setattr(likelihoods, "__path__", [*likelihoods.__path__, str(tmp_path)])
    request.addfinalizer(lambda: sys.modules.pop("jaxemu.likelihoods.ladder", None))
    (ladder,) = external_data.external("ladder")
    assert ladder({"h": 0.73}) > ladder({"h": 0.7})
