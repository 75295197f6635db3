import jax
import numpy as np
import pytest
from scipy import stats
from scipy.special import logsumexp

from jaxemu import OutOfRangeError, load
from jaxemu.likelihoods import GaussianLikelihood, Likelihood, TwoPointLikelihood
from tests.cosmologies import FIDUCIAL
from tests.numbers import approx
from tests.toys import Line

LINE = Line()
COVARIANCE = 0.6 ** np.abs(np.subtract.outer(range(7), range(7)))


def test_the_covariance_is_cut_before_it_is_inverted():
    data, kept = np.cos(LINE.x), np.array([1, 0, 1, 1, 0, 1, 1], bool)
    expected = stats.multivariate_normal(2 * LINE.x[kept], COVARIANCE[kept][:, kept]).logpdf(
        data[kept]
    )
    assert GaussianLikelihood(LINE, data, COVARIANCE, kept)({"slope": 2.0}) == approx(
        expected, rel=1e-5
    )


@pytest.mark.parametrize(
    ("data", "covariance", "message"),
    [
        (np.full(7, np.nan), COVARIANCE, "not finite"),
        (np.zeros(7), np.triu(COVARIANCE), "not symmetric"),
        (np.zeros(6), COVARIANCE, "6 data points"),
        (np.zeros(6), np.eye(6), "predicts 7 numbers"),
    ],
)
def test_bad_data_are_refused(data, covariance, message):
    with pytest.raises(ValueError, match=message):
        GaussianLikelihood(LINE, data, covariance)({"slope": 1.0})


def test_marginalising_a_baryon_component_equals_integrating_it():
    model = load("lsst_y1_shear")
    data, amplitudes = model(FIDUCIAL | {"Q_1": 4.0}), np.linspace(-5, 12, 200)
    sampled = jax.vmap(lambda q: TwoPointLikelihood(model, data)(FIDUCIAL | {"Q_1": q}))(amplitudes)
    integral = logsumexp(sampled + stats.norm.logpdf(amplitudes, 0, 3), b=np.diff(amplitudes)[0])
    marginalised = TwoPointLikelihood(model, data, marginalise={"Q_1": 3.0})
    assert marginalised(FIDUCIAL) == approx(integral, abs=0.01)
    with pytest.raises(ValueError, match="Unknown parameter 'Q_1'"):
        marginalised(FIDUCIAL | {"Q_1": 1.0})
    with pytest.raises(ValueError, match="only scale a fixed vector"):
        TwoPointLikelihood(model, data, marginalise={"A_IA": 1.0})


def test_chi2_has_no_cancellation_with_the_normalisation():
    residual = 1e-12 * np.cos(LINE.x)
    likelihood = GaussianLikelihood(LINE, residual, 1e-18 * COVARIANCE)
    expected = residual @ np.linalg.solve(1e-18 * COVARIANCE, residual)
    assert likelihood.compute_chi2({"slope": 0.0}) == approx(expected, rel=1e-5)
    assert jax.jit(likelihood.compute_chi2)({"slope": 1e3}) == np.inf
    with pytest.raises(OutOfRangeError, match="slope = 1000"):
        likelihood.compute_chi2({"slope": 1e3})


def test_default_chi2_of_a_subclass_follows_from_its_moments():
    data = np.cos(LINE.x)

    class CustomLikelihood(Likelihood):
        model = LINE

        def log_likelihood(self, params):
            return jax.scipy.stats.multivariate_normal.logpdf(data, *self.moments(params))

        def moments(self, params):
            return LINE.predict(params), COVARIANCE

    expected = (data - 2 * LINE.x) @ np.linalg.solve(COVARIANCE, data - 2 * LINE.x)
    assert CustomLikelihood().compute_chi2({"slope": 2.0}) == approx(expected, rel=1e-5)
