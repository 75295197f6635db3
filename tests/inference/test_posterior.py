import jax
import numpy as np
import numpyro
import pytest
from scipy import stats

from jaxemu import inference
from jaxemu.priors import Uniform
from tests.inference.line import COVARIANCE, LIKELIHOOD, POSTERIOR
from tests.numbers import approx


@pytest.mark.parametrize(
    ("priors", "fixed", "message"),
    [
        ({"slope": Uniform(0, 20)}, {}, r"prior of slope reaches beyond \[-10, 10\]"),
        ({"slop": Uniform(0, 1)}, {}, "Did you mean 'slope'"),
        ({"slope": Uniform(0, 1)}, {"slope": 1.0}, "both fixed and given a prior"),
    ],
)
def test_bad_priors_are_refused(priors, fixed, message):
    with pytest.raises(ValueError, match=message):
        inference.Posterior([LIKELIHOOD], priors, fixed)


def test_the_density_never_raises_far_out():
    values = jax.vmap(POSTERIOR.real_space_log_density)(np.array([[1e6, -1e6], [-40.0, 40.0]]))
    assert not np.isnan(values).any()


def test_tied_and_derived_parameters():
    tied = {"slope": "both", "offset": "both"}
    posterior = inference.Posterior(
        [LIKELIHOOD],
        {"both": Uniform(0, 2)},
        tied=tied,
        derive={"twice": lambda p: 2 * p["at_one"]},
    )
    assert posterior.log_likelihood({"both": 1.5}) == approx(
        LIKELIHOOD({"slope": 1.5, "offset": 1.5})
    )
    assert posterior.derived({"both": 1.5})["twice"] == 6
    with pytest.raises(ValueError, match="prior of slope reaches beyond"):
        inference.Posterior([LIKELIHOOD], {"both": Uniform(0, 20)}, tied=tied)


def test_the_numpyro_model_has_the_same_density_and_can_be_extended():
    def extended():
        params = POSTERIOR.numpyro_model()
        numpyro.sample("extra", numpyro.distributions.Normal(params["at_one"], 1), obs=0.0)

    point = {"slope": 1.8, "offset": 1.1}
    expected = POSTERIOR.log_density(point) + stats.norm.logpdf(2.9)
    assert numpyro.infer.util.log_density(extended, (), {}, point)[0] == approx(expected, rel=1e-5)


def test_profile_of_a_gaussian_is_its_marginal_parabola():
    slopes = np.linspace(1.5, 2.5, 5)
    heights = inference.profile(POSTERIOR, "slope", slopes)
    np.testing.assert_allclose(
        heights - heights[2], -((slopes - 2) ** 2) / COVARIANCE[0, 0] / 2, atol=1e-3
    )


def test_a_best_fit_may_lie_on_the_edge_of_its_prior():
    best = inference.best_fit(
        inference.Posterior([LIKELIHOOD], {"slope": Uniform(2.5, 5)}, {"offset": 1.0})
    )
    assert best["slope"] == approx(2.5, abs=2e-3)
