import json

import numpy as np
import pytest

from tests.references import ROOT
from tests.snippets import run_snippet

TUTORIALS = sorted(ROOT.glob("notebooks/tutorial_*.ipynb"))


def check_batches(result):
    assert result.printed == [(10_000, 780), (1000,), True]
    assert (np.diff(result.namespace["clusters"][::50]) > 0).all()  # They increase with Omega_m.


def check_fisher(result):
    errors, merit_ratio = result.printed
    assert 0.02 < errors["h"] < 0.12 / np.sqrt(12)  # The std of its flat prior.
    assert errors["S8"] < errors["Omega_m"] < errors["Omega_m_growth"]
    assert merit_ratio > 1


def check_nuts(result):
    is_converged, hubble_constant = result.printed
    assert is_converged
    assert hubble_constant["mean"] == pytest.approx(70, abs=0.5 * hubble_constant["std"])
    assert 0.02 / np.sqrt(5) < hubble_constant["std"] / 70 < 0.02  # Five distances, each to 2%.


CHECKS = {
    "tutorial_batches": check_batches,
    "tutorial_fisher": check_fisher,
    "tutorial_nuts": check_nuts,
}


@pytest.mark.parametrize("path", TUTORIALS, ids=lambda path: path.stem)
def test_a_tutorial_prints_the_expected_values(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cells = [cell for cell in json.loads(path.read_text())["cells"] if cell["cell_type"] == "code"]
    CHECKS[path.stem](run_snippet("\n".join("".join(cell["source"]) for cell in cells)))
