import numpy as np

from jaxemu import inference
from jaxemu.likelihoods import GaussianLikelihood
from jaxemu.priors import Uniform
from tests.inference.line import COVARIANCE, POSTERIOR
from tests.numbers import approx
from tests.toys import Banana


def test_both_methods_find_the_evidence_of_a_line(chains):
    peak = POSTERIOR.log_density({"slope": 2.0, "offset": 1.0})
    exact = peak + np.linalg.slogdet(2 * np.pi * COVARIANCE)[1] / 2
    log_z, errors = np.transpose([inference.nested_evidence(POSTERIOR, seed=s) for s in range(3)])
    nested = inference.Evidence(log_z.mean(), errors.mean() / np.sqrt(3))
    importance = inference.importance_evidence(POSTERIOR, chains)
    assert 0.02 < nested.error < 0.1
    assert importance.error < 0.01
    for result in (nested, importance):
        assert result.log_z == approx(exact, abs=3 * result.error)


def test_both_methods_find_the_evidence_of_a_curved_ridge():
    likelihood = GaussianLikelihood(Banana(), np.zeros(2), np.diag([1, 0.05**2]))
    posterior = inference.Posterior([likelihood], dict.fromkeys("xy", Uniform(-20, 20)))
    chains = inference.sample(posterior)
    for result in (
        inference.nested_evidence(posterior),
        inference.importance_evidence(posterior, chains),
    ):
        assert result.log_z == approx(-2 * np.log(40), abs=3 * result.error)
        assert result.error < 0.12
