"""Posteriors with several modes, whose weights and evidence are known."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.console import Console
from scipy import stats

from jaxemu import FunctionModel, inference
from jaxemu.cli.report import print_report
from jaxemu.inference.mcmc import nuts
from jaxemu.inference.modes import find_modes
from jaxemu.inference.optimisation import fit_laplace_approximations
from jaxemu.likelihoods import GaussianLikelihood, Likelihood
from jaxemu.priors import Normal, Uniform
from tests.numbers import approx


@dataclass(frozen=True, eq=False)
class DensityLikelihood(Likelihood):
    """The model's scalar prediction is ln L."""

    model: FunctionModel

    def log_likelihood(self, params):
        return self.model.predict(params)

    def moments(self, params):
        raise NotImplementedError


def create_posterior(log_density, priors):
    ranges = {name: (prior.low, prior.high) for name, prior in priors.items()}
    model = FunctionModel(
        lambda params: log_density(jnp.array([params[n] for n in priors])), ranges
    )
    return inference.Posterior([DensityLikelihood(model)], priors)


def create_gaussian_mixture(weights, means, stds):
    means, stds = np.array(means, float), np.array(stds, float)

    def log_density(x):
        terms = jax.scipy.stats.norm.logpdf(x, means, stds).sum(axis=1)
        return jax.nn.logsumexp(terms + np.log(weights))

    return create_posterior(log_density, {f"x{i}": Uniform(-10, 10) for i in range(len(means[0]))})


# The lighter mode is the higher one, and the third is a local maximum of no weight.
UNEQUAL_MODES = create_gaussian_mixture(
    [0.8, 0.2, 1e-9],
    [[-4, 2, 0], [5, -3, 1], [0, 8, -6]],
    [[0.5, 0.4, 0.6], [0.2, 0.3, 0.3], [0.3, 0.3, 0.3]],
)


@pytest.fixture(scope="module")
def unequal_chains():
    return inference.sample(UNEQUAL_MODES, warmup=200)


def test_separated_modes_have_their_own_weights_and_widths(unequal_chains):
    summary, x = unequal_chains.summary(), unequal_chains.sampled["x0"]
    assert summary["converged"]
    assert [mode["weight"] for mode in summary["modes"]] == approx([0.8, 0.2], abs=0.025)
    assert [mode["best_fit"]["x0"] for mode in summary["modes"]] == approx([-4, 5], abs=0.01)
    assert [x[x < 0].std(), x[x > 0].std()] == approx([0.5, 0.2], rel=0.1)
    point = {name: float(column[2, 7]) for name, column in unequal_chains.sampled.items()}
    assert unequal_chains.log_density[2, 7] == approx(UNEQUAL_MODES.log_density(point), abs=1e-3)


def test_the_summary_and_the_table_show_each_modes_chi2():
    model = FunctionModel(lambda params: params["a"] ** np.array([2, 1]), {"a": (-5, 5)})
    likelihood = GaussianLikelihood(model, [4.0, 2.0], np.diag([0.01, 8.0]))
    posterior = inference.Posterior([likelihood], {"a": Uniform(-5, 5)})
    summary = inference.sample(posterior, warmup=100).summary()
    assert [mode["chi2"] for mode in summary["modes"]] == approx([0, 2], abs=0.01)
    assert summary["modes"][1]["weight"] == approx(1 / (1 + np.e), abs=0.025)
    print_report({"method": "nuts", **summary}, console := Console(record=True))
    assert "chi2_min: 0.00, modes: 2" in (text := console.export_text())
    assert f"{summary['modes'][1]['weight']:.3f}" in text


def test_importance_evidence_adds_up_the_modes(unequal_chains):
    result = inference.importance_evidence(UNEQUAL_MODES, unequal_chains)
    assert result.error < 0.01
    assert result.log_z == approx(-3 * np.log(20), abs=3 * result.error)


def test_best_fit_and_profile_take_the_highest_mode():
    for seed in range(4):
        assert inference.best_fit(UNEQUAL_MODES, seed)["x0"] == approx(5, abs=0.01)
    expected = [
        UNEQUAL_MODES.log_density(dict(zip(UNEQUAL_MODES.names, mean, strict=True)))
        for mean in ([-4.0, 2.0, 0.0], [5.0, -3.0, 1.0], [0.0, 8.0, -6.0])
    ]
    assert inference.profile(UNEQUAL_MODES, "x0", [-4, 5, 0]) == approx(expected, abs=0.01)


@pytest.mark.parametrize("is_vectorized", [False, True], ids=["threads", "vmap"])
def test_overlapping_modes_are_counted_once(is_vectorized, monkeypatch):
    monkeypatch.setattr(nuts, "_should_vectorize_chains", lambda: is_vectorized)
    posterior = create_gaussian_mixture([0.6, 0.4], [[-2.5], [1.5]], [[1.0], [0.4]])
    chains = inference.sample(posterior, warmup=100, draws=2000)

    def compute_cdf(x):
        return 0.6 * stats.norm.cdf(x, -2.5, 1) + 0.4 * stats.norm.cdf(x, 1.5, 0.4)

    assert len(chains.modes) == 2
    assert stats.kstest(chains.sampled["x0"].ravel(), compute_cdf).statistic < 0.025


def test_more_modes_than_the_limit_are_not_converged():
    model = FunctionModel(lambda params: jnp.sin(params["x"])[None], {"x": (-33, 33)})
    likelihood = GaussianLikelihood(model, [0.0], [[0.01]])
    assert not find_modes(inference.Posterior([likelihood], {"x": Uniform(-33, 33)})).is_complete
    search = find_modes(inference.Posterior([likelihood], {"x": Uniform(-8, 8)}))
    assert search.is_complete
    assert len(search.modes) == 5


def test_a_rough_posterior_is_searched_until_its_global_mode_is_found():
    times = np.random.default_rng(0).uniform(0, 1, 30)
    model = FunctionModel(lambda p: jnp.sin(p["frequency"] * times), {"frequency": (0, 1000)})
    likelihood = GaussianLikelihood(model, np.sin(137 * times), 0.01 * np.eye(30))
    posterior = inference.Posterior([likelihood], {"frequency": Uniform(0, 1000)})
    for seed in range(3):
        assert inference.best_fit(posterior, seed)["frequency"] == approx(137, abs=0.01)


def test_best_fit_finds_a_global_maximum_on_a_bound():
    def log_density(x):
        return 3 * jnp.exp(-(((x[0] - 0.5) / 0.2) ** 2) / 2) + 4 * jnp.exp((x[0] - 1) / 0.05)

    assert inference.best_fit(create_posterior(log_density, {"x": Uniform(0, 1)}))["x"] > 0.999


def test_neals_funnel_is_sampled_correctly_or_not_converged():
    def log_density(x):
        return jax.scipy.stats.norm.logpdf(x[1:], 0, jnp.exp(x[0] / 2)).sum()

    priors = {"v": Normal(0, 3)} | {f"x{i}": Uniform(-1000, 1000) for i in range(9)}
    summary = inference.sample(
        create_posterior(log_density, priors), warmup=100, draws=50
    ).summary()
    assert not summary["converged"]
    assert abs(summary["parameters"]["v"]["mean"]) < 10  # The maximum is at -40.5.


@given(seed=st.integers(0, 2**32 - 1), size=st.integers(1, 12))
def test_laplace_approximation_of_a_gaussian_is_exact(seed, size):
    rng = np.random.default_rng(seed)
    rotation = np.linalg.qr(rng.normal(size=(size, size))).Q
    whitening, mean = rotation * 10 ** rng.uniform(0, 3, (size, 1)), rng.normal(size=size)

    def objective(positions, _):
        residuals = (positions - mean) @ whitening.T
        return -np.sum(residuals**2, axis=1) / 2, -residuals @ whitening

    for centre, axes in fit_laplace_approximations(objective, rng.normal(size=(3, size)))[0]:
        assert np.abs(whitening @ (centre - mean)).max() < 0.01
        assert np.linalg.svdvals(whitening @ axes) == approx(np.ones(size), abs=1e-3)
