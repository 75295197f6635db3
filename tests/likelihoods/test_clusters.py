import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats
from scipy.integrate import simpson

from jaxemu.likelihoods import ClusterLikelihood, MeanMasses
from jaxemu.likelihoods.poisson import (
    compute_poisson_lognormal_terms,
    compute_saturated_log_likelihood,
)
from tests.halos.clusters import MODEL, PARAMS
from tests.inference.test_new_data import record_compilations
from tests.numbers import approx


def mock(**options):
    counts, masses = np.asarray(MODEL(PARAMS), float).reshape(2, -1)
    counts = np.round(counts * (1 + 0.01 * np.arange(6)))
    if options.pop("gaussian", False):
        options["count_covariance"] = np.diag((0.005 * counts) ** 2)
    return ClusterLikelihood(
        MODEL, counts, MeanMasses(masses + 0.004, 0.005**2 * np.eye(6)), **options
    )


@pytest.mark.parametrize("gaussian", [True, False], ids=["gaussian", "poisson"])
def test_marginalising_the_error_field_equals_integrating_its_latents(gaussian, float64):
    sampled = mock(gaussian=gaussian, mass_function_error="sample")
    names = list(sampled.latent_priors)

    # The latents enter (nearly) quadratically, so Laplace's method gives their integral.
    @jax.jit
    def compute_derivatives(x, params):
        def log_joint(x):
            return sampled(params | dict(zip(names, x, strict=True))) - x @ x / 2

        (value, gradient), linearised = jax.linearize(jax.value_and_grad(log_joint), x)
        return value, gradient, jax.vmap(linearised)(jnp.eye(len(x)))[1]

    _, gradient, hessian = compute_derivatives(np.zeros(len(names)), PARAMS)
    mode = np.linalg.solve(-hessian, gradient)
    integral = compute_derivatives(mode, PARAMS)[0] - np.linalg.slogdet(-hessian)[1] / 2
    marginalised = mock(gaussian=gaussian)(PARAMS)
    assert marginalised == approx(integral, abs=1e-3)
    assert abs(marginalised - mock(gaussian=gaussian, mass_function_error="ignore")(PARAMS)) > 0.01


@pytest.mark.parametrize(("count", "expected"), [(0, 0.3), (0, 6.0), (3, 1.5), (900, 1000.0)])
@pytest.mark.parametrize("sigma", [0.0, 0.1])
def test_poisson_lognormal_matches_quadrature(count, expected, sigma):
    x = np.linspace(-8, 8, 4001)
    exact = simpson(stats.poisson.pmf(count, expected * np.exp(sigma * x)) * stats.norm.pdf(x), x=x)
    deviance, log_normalisation = compute_poisson_lognormal_terms(
        np.array([count]), jnp.log(jnp.array([expected])), jnp.zeros(0), np.array([[sigma**2]])
    )
    assert log_normalisation - deviance / 2 == approx(np.log(exact), abs=0.03)
    if sigma == 0:
        log_ratio = stats.poisson.logpmf(count, count) - stats.poisson.logpmf(count, expected)
        assert deviance == approx(2 * log_ratio, rel=1e-4)


def test_deviance_is_zero_at_a_perfect_fit():
    counts, masses = np.asarray(MODEL(PARAMS), float).reshape(2, -1)
    likelihood = ClusterLikelihood(MODEL, counts, MeanMasses(masses, 0.05**2 * np.eye(6)))
    assert likelihood.compute_chi2(PARAMS) == approx(0, abs=1e-3)
    assert likelihood.compute_chi2(PARAMS | {"mor_slope": 0.8}) > 1


def test_out_of_range_is_minus_infinity_with_a_finite_gradient():
    likelihood = mock()
    value, gradient = jax.jit(jax.value_and_grad(likelihood))(PARAMS | {"Omega_m": 0.05})
    assert value == -np.inf
    assert np.isfinite(list(gradient.values())).all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"counts": np.ones(5)}, r"shape \(5,\), but the model predicts \(2, 3\)"),
        ({"counts": -np.ones(6)}, "negative"),
        ({"counts": np.ones(6), "count_covariance": np.ones((6, 6))}, "not positive definite"),
        ({"counts": np.ones(6), "masses": MeanMasses(np.full(6, 1e14), np.eye(6))}, "log10"),
    ],
)
def test_bad_data_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        ClusterLikelihood(MODEL, **arguments)


@pytest.mark.parametrize("gaussian", [True, False], ids=["gaussian", "poisson"])
def test_relative_log_likelihood_keeps_the_determinant(gaussian):
    likelihood = mock(gaussian=gaussian)
    if gaussian:
        reference = stats.multivariate_normal(cov=likelihood.count_covariance).logpdf(0)
    else:
        reference = stats.poisson.logpmf(likelihood.counts, likelihood.counts).sum()
    reference += 6 * stats.norm.logpdf(0, scale=0.005)
    likelihood = PrescribedLikelihood(**vars(likelihood))
    assert likelihood.compute_relative_log_likelihood(PARAMS) == approx(-7 - reference)


class PrescribedLikelihood(ClusterLikelihood):
    def log_likelihood(self, params):
        return -7.0


def test_with_data_shares_the_compiled_code_and_accepts_traced_counts():
    likelihood = mock()
    counts = np.array([0, 3, 15, 16, 900, 10**6])
    expected = stats.poisson.logpmf(counts, counts).sum()
    assert compute_saturated_log_likelihood(counts) == approx(expected, abs=1e-5)
    original, other = likelihood(PARAMS), likelihood.with_data(likelihood.counts + 30)
    with record_compilations() as names:
        changed = other(PARAMS)
    assert names == []
    assert abs(changed - original) > 0.1
    batch = np.stack([likelihood.counts, other.counts, -other.counts])
    actual = jax.vmap(lambda counts: likelihood.with_data(counts)(PARAMS))(batch)
    np.testing.assert_allclose(actual, [original, changed, -np.inf], atol=0.01)
    assert likelihood.with_data(MODEL(PARAMS)).masses.log10_masses == approx(MODEL(PARAMS)[6:])
