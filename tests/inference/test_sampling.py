import getdist
import jax
import numpy as np
import pytest
from scipy import stats

from jaxemu import FunctionModel, inference
from jaxemu.inference import diagnostics
from jaxemu.inference.mcmc import nuts
from jaxemu.inference.mcmc.transport_map_fit import (
    fit_transport_map,
    fit_transport_map_to_gradients,
)
from jaxemu.inference.target import LaplaceApproximation, Target
from jaxemu.likelihoods import GaussianLikelihood
from jaxemu.priors import Normal, Uniform
from tests.inference.line import COVARIANCE, DESIGN, LIKELIHOOD, LINE, POSTERIOR
from tests.numbers import approx
from tests.toys import Banana


def test_nuts_recovers_a_gaussian_posterior(chains):
    summary = chains.summary()
    assert summary["converged"]
    draws = np.array([chains.sampled[name].ravel() for name in ("slope", "offset")])
    np.testing.assert_allclose(draws.mean(axis=1), [2, 1], atol=0.02)
    np.testing.assert_allclose(np.cov(draws), COVARIANCE, rtol=0.15)
    errors = inference.fisher(POSTERIOR, {"slope": 2, "offset": 1}).errors
    assert summary["parameters"]["at_one"]["std"] == approx(errors["at_one"], rel=0.07)
    assert summary["parameters"]["at_one"]["mean"] == approx(3, abs=0.02)
    point = {name: float(x[1, 5]) for name, x in chains.sampled.items()}
    again = POSTERIOR.from_real_space(chains.positions[1, 5])[0]
    np.testing.assert_allclose([again[name] for name in point], [*point.values()], rtol=1e-5)
    assert chains.log_density[1, 5] == approx(POSTERIOR.log_density(point), abs=1e-3)


def test_saved_chains_open_in_getdist(chains, tmp_path):
    chains.save(tmp_path / "chain")
    loaded = getdist.loadMCSamples(str(tmp_path / "chain"), no_cache=True)
    assert loaded.mean("at_one") == approx(chains.derived["at_one"].mean(), rel=1e-5)
    assert loaded.ranges.getLower("slope") == -10


def test_a_posterior_that_presses_on_its_prior():
    posterior = inference.Posterior([LIKELIHOOD], {"slope": Uniform(2.1, 5)}, {"offset": 1.0})
    summary, width = inference.sample(posterior).summary(), 0.5 / np.linalg.norm(LINE.x)
    expected = stats.truncnorm(0.1 / width, np.inf, 2, width)
    assert summary["converged"]
    assert summary["parameters"]["slope"]["mean"] == approx(
        expected.mean(), abs=0.1 * expected.std()
    )


def test_a_thin_curved_ridge_is_sampled_to_its_ends():
    likelihood = GaussianLikelihood(Banana(), np.zeros(2), np.diag([1, 0.02**2]))
    summary = inference.sample(
        inference.Posterior([likelihood], {"x": Normal(0, 10), "y": Normal(0, 10)})
    ).summary()
    assert summary["converged"]
    assert summary["parameters"]["x"]["std"] == approx(1, rel=0.07)


def sample_bounded_ridge(count):
    """x is flat on [-1, 1], and y follows x^2 closely. Draws, their gradients, and the bounds."""
    rng = np.random.default_rng(0)
    x, noise = rng.uniform(-1, 1, count), 0.01 * rng.normal(size=count)
    gradients = np.column_stack([-2 * x, np.ones(count)]) * -noise[:, None] / 0.01**2
    return np.column_stack([x, x**2 + noise]), gradients, np.array([[-1, -np.inf], [1, np.inf]])


def test_transport_map_is_invertible_and_knows_its_volumes(float64):
    draws, gradients, bounds = sample_bounded_ridge(200)
    transport_map = fit_transport_map_to_gradients(draws, gradients, bounds)
    assert transport_map.scale[1] @ transport_map.scale[1] * transport_map.widths[1] ** 2 == approx(
        0.01**2, rel=0.1
    )
    for y in np.array([[0.0, 0.0], [2.0, -1.0], [-3.0, 3.0]]):
        position, log_slope = transport_map.position(y)
        np.testing.assert_allclose(transport_map.coordinates(np.array([position]))[0], y, atol=1e-7)
        volume = np.linalg.slogdet(jax.jacfwd(transport_map.position)(y)[0])[1]
        assert volume == approx(transport_map.log_volume + log_slope)


def test_transformed_positions_never_leave_their_bounds():
    transport_map = fit_transport_map(*sample_bounded_ridge(200)[::2])
    y = np.random.default_rng(1).normal(size=(1000, 2)) * np.geomspace(1, 1e4, 1000)[:, None]
    positions, log_slopes = jax.vmap(transport_map.position)(y)
    assert np.abs(positions[:, 0]).max() <= 1
    assert np.isfinite(log_slopes).all()
    assert np.isfinite(transport_map.coordinates(np.asarray(positions, float))).all()


@pytest.mark.parametrize("is_vectorized", [False, True], ids=["threads", "vmap"])
def test_a_degeneracy_that_only_the_priors_end_is_sampled_in_few_steps(is_vectorized, monkeypatch):
    monkeypatch.setattr(nuts, "_should_vectorize_chains", lambda: is_vectorized)

    def log_density(_, x):
        return -(((x[0] + x[1] - x[2]) / 0.01) ** 2) / 2

    frame = LaplaceApproximation(
        np.array([0.3, 0.3, 0.6]), np.array([[0.2, 0, 0], [0, 0.2, 0], [0.2, 0.2, 0.01]])
    )
    draws, _ = nuts.run_nuts(Target(log_density, None), [frame], np.array([[0, 0, -1], [1, 1, 3]]))
    assert draws.gradient_calls.mean() < 10
    marginals = [stats.uniform(), stats.uniform(), stats.triang(0.5, scale=2)]
    for column, expected in zip(np.moveaxis(draws.positions, 2, 0), marginals, strict=True):
        assert diagnostics.compute_bulk_ess(column) > 2000
        assert stats.kstest(column.ravel(), expected.cdf).statistic < 0.03


def test_a_power_law_that_ends_on_the_bounds_of_both_parameters():
    model = FunctionModel(lambda p: (p["x"] * p["y"] ** 2)[None], {"x": (0.1, 5), "y": (0.1, 0.9)})
    priors = {name: Uniform(*bounds) for name, bounds in model.ranges.items()}
    likelihood = GaussianLikelihood(model, [0.1], [[0.003**2]])
    x = inference.sample(inference.Posterior([likelihood], priors), draws=2000).sampled["x"]
    assert diagnostics.compute_bulk_ess(x) > 400
    # Across the ridge, y integrates to x^(-1/2), so sqrt(x) is flat.
    flat = stats.uniform(np.sqrt(0.1) / 0.9, np.sqrt(5) - np.sqrt(0.1) / 0.9)
    assert stats.kstest(np.sqrt(x.ravel()), flat.cdf).statistic < 0.06


def test_diagnostics_see_chains_that_disagree_or_crawl():
    draws = np.random.default_rng(0).normal(size=(4, 1000))
    assert diagnostics.rhat(draws) < 1.005
    assert diagnostics.rhat(draws * [[1], [1], [1], [2]]) > 1.02
    assert diagnostics.compute_bulk_ess(np.repeat(draws[:, :100], 10, axis=1)) == approx(
        400, rel=0.3
    )


def test_chains_that_alternate_have_a_bounded_positive_ess():
    draws = (-1.0) ** np.arange(100) + 0.1 * np.random.default_rng(0).normal(size=(1, 100))
    assert diagnostics.compute_bulk_ess(draws) == approx(100 * np.log10(100))


def test_chains_open_in_arviz(chains):
    arviz = pytest.importorskip("arviz")
    assert float(arviz.ess(chains.to_arviz())["slope"]) == approx(
        chains.summary()["parameters"]["slope"]["ess"], rel=0.1
    )


def test_an_interrupted_run_resumes_to_the_same_draws(chains, tmp_path, monkeypatch):
    def counting(*arguments):
        rounds.append(None)
        if len(rounds) == 7:
            raise KeyboardInterrupt
        return run_chains(*arguments)

    rounds, run_chains, path = [], nuts._run_chains, tmp_path / "state.npz"
    monkeypatch.setattr("jaxemu._io.checkpoints.INTERVAL_SECONDS", 0)
    monkeypatch.setattr(nuts, "_run_chains", counting)
    with pytest.raises(KeyboardInterrupt):
        inference.sample(POSTERIOR, checkpoint=path)
    with pytest.raises(ValueError, match="other settings or data"):
        inference.sample(POSTERIOR, checkpoint=path, seed=1)
    np.testing.assert_array_equal(
        inference.sample(POSTERIOR, checkpoint=path).positions, chains.positions
    )
    assert len(rounds) == 15


def test_reweighting_recovers_a_known_shift(chains):
    moved = GaussianLikelihood(LINE, LIKELIHOOD.data + 0.05 * LINE.x, LIKELIHOOD.covariance)
    result = inference.reweight(chains, inference.Posterior([moved], POSTERIOR.priors))
    expected = COVARIANCE @ DESIGN.T @ (0.05 * LINE.x) / 0.25 / np.sqrt(np.diag(COVARIANCE))
    assert result.shifts["slope"] == approx(expected[0], rel=0.1)
    assert 0.85 < result.efficiency < 0.97
