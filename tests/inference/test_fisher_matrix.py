import gc
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from jaxemu import inference
from jaxemu.likelihoods import GaussianLikelihood
from tests.inference.line import COVARIANCE, LIKELIHOOD, LINE, POSTERIOR
from tests.numbers import approx


def test_fisher_matrix_of_a_line():
    fisher = inference.fisher(POSTERIOR, {"slope": 2.0, "offset": 1.0})
    np.testing.assert_allclose(fisher.covariance, COVARIANCE, rtol=1e-5)
    assert fisher.errors["at_one"] == approx(np.sqrt(COVARIANCE.sum()), rel=1e-5)


def test_an_unconstrained_combination_is_named():
    singular = inference.Fisher(("slope", "offset"), np.zeros(2), np.ones((2, 2)), {}, {})
    with pytest.raises(ValueError, match="do not constrain a combination of slope, offset"):
        singular.summary()


@pytest.fixture(scope="module")
def fisher():
    return inference.fisher(POSTERIOR, {"slope": 2.0, "offset": 1.0})


def test_fixing_marginalising_and_changing_variables(fisher):
    assert fisher.fix("offset").errors["at_one"] == approx(0.5 / np.linalg.norm(LINE.x))
    assert fisher.marginal("slope").errors == {"slope": approx(np.sqrt(COVARIANCE[0, 0]))}
    changed = fisher.marginal("at_one", "offset")
    np.testing.assert_allclose(
        changed.covariance[0], [COVARIANCE.sum(), COVARIANCE[1].sum()], rtol=1e-5
    )
    assert changed.figure_of_merit("at_one", "offset") == approx(
        np.linalg.det(COVARIANCE) ** -0.5, rel=1e-5
    )
    with pytest.raises(ValueError, match="depend on one another"):
        fisher.marginal("at_one", "offset", "slope")


def test_matrices_add_by_name(fisher):
    total = fisher.marginal("offset") + fisher
    assert total.names == ("offset", "slope")
    np.testing.assert_allclose(
        total.matrix[::-1, ::-1], fisher.matrix + np.diag([0, 1 / COVARIANCE[1, 1]]), rtol=1e-5
    )
    with pytest.raises(ValueError, match="different values of slope"):
        fisher + inference.fisher(POSTERIOR, {"slope": 1.0, "offset": 1.0})


def test_the_bias_from_a_systematic_is_the_shift_of_the_best_fit():
    systematic = 0.2 * LINE.x**2
    bias = inference.parameter_bias(POSTERIOR, {"slope": 2.0, "offset": 1.0}, [systematic])
    moved = GaussianLikelihood(LINE, LIKELIHOOD.data + systematic, LIKELIHOOD.covariance)
    best = inference.best_fit(inference.Posterior([moved], POSTERIOR.priors))
    np.testing.assert_allclose(
        [bias["slope"], bias["offset"]], [best["slope"] - 2, best["offset"] - 1], atol=2e-3
    )
    assert bias["at_one"] == approx(bias["slope"] + bias["offset"])


@pytest.mark.skipif(not Path("/proc/self/maps").exists(), reason="counts Linux's memory maps")
def test_a_loop_over_posteriors_does_not_pile_up_compiled_code():
    def maps_after(count):
        for _ in range(count):
            likelihood = LIKELIHOOD.replace(model=replace(LINE))  # Another model compiles again.
            inference.fisher(replace(POSTERIOR, likelihoods=[likelihood]), {"slope": 2.0})
        gc.collect()
        return len(Path("/proc/self/maps").read_text().splitlines())

    assert abs(maps_after(3) - maps_after(10)) < 20
