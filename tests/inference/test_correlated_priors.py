import numpy as np
import pytest
from scipy.stats import multivariate_normal

from jaxemu import inference
from jaxemu.priors import JointNormal, Uniform
from tests.inference.line import DESIGN, LIKELIHOOD
from tests.numbers import approx

MEAN, PRIOR = np.array([1.8, 1.1]), np.array([[0.04, -0.018], [-0.018, 0.01]])
JOINT = JointNormal({"slope": 1.8, "offset": 1.1}, PRIOR)
POSTERIOR = inference.Posterior([LIKELIHOOD], {}, correlated=[JOINT])


def test_density_fisher_matrix_and_evidence_are_those_of_the_joint_gaussian():
    point = {"slope": 2.0, "offset": 1.0}
    assert POSTERIOR.log_prior(point) == approx(
        multivariate_normal(MEAN, PRIOR).logpdf([2, 1]), rel=1e-5
    )
    precision = DESIGN.T @ DESIGN / 0.25 + np.linalg.inv(PRIOR)
    assert inference.fisher(POSTERIOR, point).matrix == approx(precision, rel=1e-5)
    data = multivariate_normal(DESIGN @ MEAN, DESIGN @ PRIOR @ DESIGN.T + 0.25 * np.eye(7))
    log_z, error = inference.nested_evidence(POSTERIOR)
    assert log_z == approx(data.logpdf(LIKELIHOOD.data), abs=3 * error)


def test_a_parameter_has_one_prior():
    with pytest.raises(ValueError, match="slope has two priors"):
        inference.Posterior([LIKELIHOOD], {"slope": Uniform(0, 3)}, correlated=[JOINT])
    with pytest.raises(ValueError, match="not positive definite"):
        JointNormal({"a": 0, "b": 0}, [[1, 2], [2, 1]])
