"""Chains that mix well, but that an emulator or a model's range makes wrong."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
import scipy

from jaxemu import inference
from jaxemu._core.ranges import Limit
from jaxemu.inference import diagnostics
from jaxemu.inference.reweighting import compare_with_exact, create_exact_posterior
from jaxemu.priors import Uniform
from tests.inference.line import COVARIANCE, LIKELIHOOD, LINE, POSTERIOR
from tests.numbers import approx
from tests.toys import Line

SLOPE_STD = np.sqrt(COVARIANCE[0, 0])


@dataclass(frozen=True, eq=False)
class EmulatedLine(Line):
    slope_error: float
    slope_factor: float = 1.0
    exact = LINE

    def predict(self, params):
        error = self.slope_error + (self.slope_factor - 1) * (params["slope"] - 2)
        return super().predict(params) + error * self.x


@dataclass(frozen=True, eq=False)
class LimitedLine(Line):
    max_sum: float

    def joint_limits(self, params):
        return [Limit("slope + offset", params["slope"] + params["offset"], high=self.max_sum)]


def create_posterior(model, **changes):
    return replace(POSTERIOR, likelihoods=[LIKELIHOOD.replace(model=model)], **changes)


@pytest.mark.parametrize(("shift", "converged"), [(0.03, True), (0.3, False)])
def test_an_emulated_chain_is_checked_against_the_exact_model(shift, converged):
    summary = inference.sample(create_posterior(EmulatedLine(shift * SLOPE_STD))).summary()
    assert summary["reweighting"]["shifts"]["slope"] == approx(shift, rel=0.15)
    assert summary["converged"] == converged
    assert all("moves the mean of slope" in text for text in summary["convergence_failures"])


def test_an_exact_chain_needs_no_check(chains):
    assert create_exact_posterior(POSTERIOR) is None
    assert "reweighting" not in chains.summary()


def test_heavy_tailed_weights_are_smoothed_and_fail_the_check(chains):
    wide = replace(POSTERIOR, likelihoods=[LIKELIHOOD.replace(covariance=100 * np.eye(7))])
    check = compare_with_exact(chains, wide)[1]
    assert check.pareto_k > 0.7
    assert "Pareto k" in check._replace(shifts={}, error_ratios={}).list_failures()[0]
    assert compare_with_exact(chains, POSTERIOR)[1].list_failures() == []


def test_an_emulator_that_doubles_an_error_fails_the_check(chains):
    narrow = create_posterior(EmulatedLine(0.0, slope_factor=2.0))
    check = compare_with_exact(chains, narrow)[1]
    assert check.error_ratios["slope"] == approx(0.5, rel=0.05)
    assert "changes the error" in check.list_failures()[0]


def test_the_exact_model_takes_the_defaults_of_its_emulator():
    @dataclass(frozen=True, eq=False)
    class FixedOffsetLine(EmulatedLine):
        defaults = {"offset": 1.0}

    posterior = create_posterior(FixedOffsetLine(0.0), priors={"slope": Uniform(0, 5)})
    assert create_exact_posterior(posterior).compute_chi2({"slope": 2.0}) == approx(0, abs=1e-6)


def test_the_prior_mass_out_of_range_is_reported_and_adds_no_evidence(chains):
    priors = {"slope": Uniform(0, 10), "offset": Uniform(0, 10)}
    posterior = create_posterior(LimitedLine(8.0), priors=priors)
    result = inference.sample(posterior)
    assert result.summary()["converged"]
    assert result.summary()["prior_mass_out_of_range"] == approx(0.68, abs=0.003)
    nested = inference.nested_evidence(posterior, live_points=500)
    expected = inference.importance_evidence(posterior, result).log_z
    assert nested.log_z == approx(expected, abs=3 * nested.error)


def test_a_posterior_that_a_range_truncates_is_not_converged():
    summary = inference.sample(create_posterior(LimitedLine(3.1)), draws=200).summary()
    assert any("limit of a model's range" in text for text in summary["convergence_failures"])
    assert summary["divergences"] == 0


def test_convergence_needs_the_tail_ess(chains):
    draws = np.random.default_rng(0).normal(size=chains.log_density.shape)
    assert diagnostics.compute_diagnostics(draws).ess_tail == approx(draws.size, rel=0.15)
    for row in draws:  # Each half of each chain visits its upper tail in five runs.
        for block in row.reshape(10, -1):
            order = np.argsort(block < np.quantile(block, 0.95), kind="stable")
            block[:] = block[order]
    arviz = pytest.importorskip("arviz")
    expected = arviz.ess(arviz.from_dict({"posterior": {"x": draws}}), method="tail", prob=0.05)
    assert diagnostics.compute_diagnostics(draws).ess_tail == approx(float(expected["x"]), rel=0.1)
    halved = {"slope": draws[:, :300]}
    failures = replace(chains, sampled=halved, derived={}).summary()["convergence_failures"]
    assert any("tail ESS" in text for text in failures)
    assert not any("bulk ESS" in text for text in failures)


def test_diagnostics_match_an_autoregressive_process_at_any_offset():
    draws = scipy.signal.lfilter([1], [1, -0.5], np.random.default_rng(0).normal(size=(4, 1000)))
    constant, with_nan = np.ones_like(draws), np.where(draws < draws.max(), draws, np.nan)
    columns = np.stack([draws, 1 + 1e-9 * draws, constant, with_nan])
    statistics = diagnostics.compute_diagnostics(columns)
    assert statistics.ess[0] == approx(draws.size / 3, rel=0.15)
    for values in statistics:
        assert values[1] == approx(values[0], rel=1e-4)
    assert np.isnan(statistics.rhat[2:]).all()
    assert np.isnan(diagnostics.compute_diagnostics(draws[:, :3])).all()
