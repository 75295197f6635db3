import pickle
import subprocess
import sys

import jax
import numpy as np
import pytest

from jaxemu import halos, inference, lensing, likelihoods, load
from jaxemu.priors import Uniform
from tests.core.test_frozen import find_mutable_paths
from tests.cosmologies import FIDUCIAL
from tests.halos import clusters
from tests.lensing import small
from tests.numbers import approx
from tests.references import ROOT, data

EVALUATE_STANDARD_INPUT = """
import pickle, sys
posterior = pickle.load(sys.stdin.buffer)
assert not posterior.likelihoods[0].data.flags.writeable
print(float(posterior.log_likelihood({"h": 0.68})))
"""


def create_exact_two_point():
    survey = small.SURVEY.replace(probes=["xi_plus"])
    size = survey.layout.size
    model = lensing.TwoPointModel(survey.replace(covariance=np.eye(size)), nonlinear="halofit")
    return likelihoods.TwoPointLikelihood(model, np.zeros(size)), FIDUCIAL


def create_clusters():
    model = halos.ClusterCounts(clusters.SURVEY, halos.mass_function())
    return likelihoods.ClusterLikelihood(model, np.full(6, 100)), clusters.PARAMS


def create_external(name, data_set=None):
    if data_set:
        data(data_set)
    return likelihoods.external(name)[0], FIDUCIAL | {"tau": 0.06}


CASES = {
    "exact_two_point": create_exact_two_point,
    "clusters": create_clusters,
    "bao": lambda: create_external("6df"),
    "bbn": lambda: create_external("bbn"),
    "supernovae": lambda: create_external("pantheon", "sn_pantheon"),
    "plik_lite": lambda: create_external("plik_lite_35_396", "planck_plik_lite"),
    "low_ell": lambda: create_external("low_ell_ee", "planck_low_ell"),
}


@pytest.mark.parametrize("create", CASES.values(), ids=CASES)
def test_traced_likelihood_is_restored_whole_and_read_only(create):
    likelihood, params = create()
    unevaluated = pickle.dumps(likelihood)
    jax.eval_shape(likelihood, params)  # Fills the same caches as a call, without compiling.
    restored = pickle.loads(pickle.dumps(likelihood))
    assert len(pickle.dumps(restored)) == approx(len(unevaluated), rel=0.02, abs=200)
    assert restored.ranges == likelihood.ranges
    for name, value in vars(restored).items():
        if isinstance(value, np.ndarray):
            np.testing.assert_array_equal(value, getattr(likelihood, name))
    assert list(find_mutable_paths(restored, "restored", {})) == []


def test_evaluated_posterior_gives_the_same_value_in_another_process():
    model = load("lsst_y1_shear")
    parts = [likelihoods.TwoPointLikelihood(model, model(FIDUCIAL)), likelihoods.bbn()]
    fixed = {name: value for name, value in FIDUCIAL.items() if name != "h"}
    posterior = inference.Posterior(parts, {"h": Uniform(0.66, 0.69)}, fixed)
    expected = posterior.log_likelihood({"h": 0.68})
    command = [sys.executable, "-c", EVALUATE_STANDARD_INPUT]
    output = subprocess.check_output(command, input=pickle.dumps(posterior), cwd=ROOT)
    assert float(output) == approx(expected, abs=0.01)
