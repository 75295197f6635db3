"""A small cluster survey."""

from jaxemu import halos
from tests.cosmologies import FIDUCIAL

SURVEY = halos.ClusterSurvey(5000.0, [0.2, 0.4, 0.7], [20, 40, 80, 200])
MODEL = halos.ClusterCounts(SURVEY, halos.mass_function("aemulus-2019"))
PARAMS = FIDUCIAL | {"mor_ln_amplitude": 3.6, "mor_slope": 0.75, "mor_scatter": 0.3}
