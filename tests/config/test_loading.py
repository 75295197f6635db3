import pytest

import jaxemu
from tests.cli.commands import written
from tests.references import data

CONFIG = {
    "likelihoods": [{"type": "external", "data": ["pantheon"], "recentre": True}],
    "parameters": {"Omega_m": {"min": 0.1, "max": 0.6}, "w0": {"min": -2, "max": -0.4}, "h": 0.7},
    "fiducial": {"Omega_m": 0.25, "w0": -0.9},
}


def test_a_bundled_forecast_has_every_parameter_and_fits_its_fiducial():
    analysis = jaxemu.load_analysis("lsst_y1_3x2pt")
    assert tuple(analysis.fiducial) == analysis.posterior.names
    assert analysis.fiducial["Q_1"] == 0
    assert analysis.posterior.compute_chi2(analysis.fiducial) < 0.2


def test_changes_apply_to_a_file(tmp_path):
    data("sn_pantheon")
    path = written(CONFIG, tmp_path / "c.yaml")
    posterior, fiducial = jaxemu.load_analysis(str(path), ["fiducial.Omega_m=0.35"])
    assert posterior.compute_chi2(fiducial) < 1e-3
    assert posterior.compute_chi2(fiducial | {"Omega_m": 0.25}) > 10
    assert jaxemu.load_analysis(path, ["fiducial=null", "likelihoods.0.recentre=false"])[1] is None


def test_a_misspelt_name_gets_a_suggestion():
    with pytest.raises(ValueError, match="Did you mean 'des_y3_shear'"):
        jaxemu.load_analysis("des_y3_sheer")
