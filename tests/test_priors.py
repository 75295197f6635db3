import jax
import numpy as np
import pytest
from scipy import stats

from jaxemu.priors import Normal, Uniform

CASES = [
    (Uniform(-1.0, 3.0), stats.uniform(-1, 4)),
    (Normal(1.0, 2.0), stats.norm(1, 2)),
    (Normal(1.0, 2.0, 0.0, 8.0), stats.truncnorm(-0.5, 3.5, 1, 2)),
    (Normal(1.0, 2.0, low=3.0), stats.truncnorm(1, np.inf, 1, 2)),
]


@pytest.mark.parametrize(("prior", "expected"), CASES)
def test_a_unit_normal_maps_to_the_prior(prior, expected):
    u = np.linspace(-4, 4, 17)
    x = prior.from_real_line(u)
    np.testing.assert_allclose(x, expected.ppf(stats.norm.cdf(u)), atol=1e-4)
    np.testing.assert_allclose(prior.to_real_line(expected.ppf(stats.norm.cdf(u))), u, atol=1e-6)
    np.testing.assert_allclose(prior.log_prob(x), expected.logpdf(x), atol=1e-4)


@pytest.mark.parametrize("prior", [prior for prior, _ in CASES])
def test_extreme_positions_stay_inside_with_finite_slopes(prior):
    u = np.array([-1e4, -30, -8, 0, 8, 30, 1e4])
    x, slope = jax.vmap(jax.value_and_grad(prior.from_real_line))(u)
    assert ((x >= prior.low) & (x <= prior.high)).all()
    assert np.isfinite(slope).all()
    assert np.isfinite(prior.to_real_line(np.asarray(x, float))).all()


@pytest.mark.parametrize(
    "make",
    [
        lambda: Uniform(1, 1),
        lambda: Uniform(0, np.inf),
        lambda: Normal(0, 0),
        lambda: Normal(0, 1, 9, 10),
    ],
)
def test_improper_priors_are_refused(make):
    with pytest.raises(ValueError, match=r"prior|bounds"):
        make()
