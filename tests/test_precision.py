"""Switching precision within a process leaves no trace of the other one."""

import re

import jax
import numpy as np
import pytest

from jaxemu import cosmology, halos, lensing, likelihoods
from tests.cosmologies import FIDUCIAL, PLANCK
from tests.halos import clusters

K, Z, M = np.geomspace(1e-3, 10, 50), [0.0, 1.0, 2.0, 3.0], [1e13, 1e14]
TABLE = cosmology.TabulatedPower.from_arrays(K, Z, np.ones((4, 50)))
LSST = lensing.TwoPointModel(
    lensing.Survey.lsst_y1(), baryons=lensing.PowerRatio(K, Z, np.full((4, 50), 0.9))
)
COUNTS = np.full(6, 100), likelihoods.MeanMasses(np.full(6, 14), np.eye(6))
CLUSTERS = [
    likelihoods.ClusterLikelihood(clusters.MODEL, *COUNTS, count_covariance=x)
    for x in (None, np.eye(6))
]
TWO_POINT = likelihoods.TwoPointLikelihood(LSST, np.zeros(1560))

FUNCTIONS = {
    "halofit": lambda h: cosmology.nonlinear_power(PLANCK.replace(h=h), [1.0], Z),
    "ee2": lambda h: cosmology.nonlinear_power(PLANCK.replace(h=h), [1.0], Z, model="ee2"),
    "table": lambda h: cosmology.sigma8(PLANCK.replace(h=h, power=TABLE)),
    "bins": lambda h: halos.mass_function("aemulus-2019", extrapolate=True).number_density(
        PLANCK.replace(h=h), M, 1e15, Z
    ),
    "poisson": lambda h: CLUSTERS[0](clusters.PARAMS | {"h": h}),
    "gaussian": lambda h: CLUSTERS[1](clusters.PARAMS | {"h": h}),
    "two_point": lambda h: TWO_POINT(FIDUCIAL | {"h": h, "w_growth": -1.0, "Q_1": 1.0}),
}


@pytest.mark.parametrize("function", FUNCTIONS.values(), ids=FUNCTIONS)
def test_each_precision_gets_its_own_tables(function):
    alive = []
    for x64, foreign in ((False, "f64"), (True, "f32"), (False, "f64")):
        with jax.enable_x64(x64):
            alive.append(jax.jit(lambda h: function(h)).trace(0.6732))
            text = alive[-1].lower().as_text()
            assert not re.findall(rf"constant .* tensor<(?:\d+x)+{foreign}>", text)
