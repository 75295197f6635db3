import json

import numpy as np
import pytest

from jaxemu import lensing
from jaxemu.lensing.stored_survey import restore_survey, store_survey
from tests.lensing.mixed import ELL_EDGES, MIXED_SURVEY, SHEAR
from tests.lensing.small import SURVEY

VERSION_1_SETTINGS = {"theta_edges", "probes", "fiducial", "ia_pivot_z", "area_deg2"}
VERSION_1_SETTINGS |= {"source_density", "lens_density", "shape_noise"}
VERSION_1_SETTINGS |= {"mask", "data", "covariance", "baryon_effects", "baryon_components"}


@pytest.mark.parametrize("survey", [SURVEY, SURVEY.replace(observables=SURVEY.layout.observables)])
def test_standard_layout_is_stored_with_the_settings_of_version_1(survey):
    settings, arrays = store_survey(survey)
    assert settings.keys() == VERSION_1_SETTINGS
    assert restore_survey(settings, arrays).theta_edges == SURVEY.theta_edges


def test_general_survey_round_trips():
    cross = lensing.Observable("gk", lensing.Bandpowers(ELL_EDGES), ("lens", "cmb"))
    mixing = lensing.LinearStatistic([10, 11], [[1, 2]], [[3, 4]])
    observables = [*MIXED_SURVEY.observables, cross, lensing.Observable("EB", mixing, SHEAR)]
    survey = SURVEY.replace(observables=observables, tracers={"cmb": lensing.CMBLensing(1000.0)})
    survey = survey.replace(data=np.arange(survey.layout.size))
    settings, arrays = store_survey(survey)
    assert settings.keys() - VERSION_1_SETTINGS == {"observables", "tracers"}

    actual = restore_survey(json.loads(json.dumps(settings)), arrays)
    assert actual.layout.blocks == survey.layout.blocks
    assert actual.tracers["cmb"].max_redshift == 1000
    np.testing.assert_array_equal(actual.layout.block_tracers, survey.layout.block_tracers)
    np.testing.assert_array_equal(actual.data, survey.data)
    for x, expected in zip(actual.observables, survey.observables, strict=True):
        assert type(x.statistic) is type(expected.statistic)
        np.testing.assert_equal(vars(x.statistic), vars(expected.statistic))


def test_subclass_of_a_statistic_is_refused():
    class WeightedBands(lensing.Bandpowers):
        pass

    survey = SURVEY.replace(observables=[lensing.Observable("EE", WeightedBands([2, 9]), SHEAR)])
    with pytest.raises(ValueError, match="cannot store the survey's WeightedBands"):
        store_survey(survey)
