"""A checkpoint resumes only the job that wrote it."""

from dataclasses import replace

import numpy as np
import pytest

from jaxemu import FunctionModel, inference
from jaxemu._io.checkpoints import Checkpoint
from jaxemu.priors import Normal, Uniform
from tests.inference.line import LIKELIHOOD, LINE, POSTERIOR

OPTIONS = {"warmup": 25, "draws": 25}


def replace_likelihood(**changes):
    return replace(POSTERIOR, likelihoods=[LIKELIHOOD.replace(**changes)])


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    path = tmp_path_factory.mktemp("checkpoint") / "state.npz"
    inference.sample(POSTERIOR, checkpoint=path, **OPTIONS)
    return path


SHIFTED_LINE = FunctionModel(lambda params: LINE.predict(params) + 0.1 * LINE.x, LINE.ranges)
OTHER_JOBS = {
    # These two translate the posterior, and leave its density at the mode as it is.
    "data": (replace_likelihood(data=LIKELIHOOD.data + LINE.x), {}),
    "model": (replace_likelihood(model=SHIFTED_LINE), {}),
    "covariance": (replace_likelihood(covariance=1.0001 * LIKELIHOOD.covariance), {}),
    "bounds": (replace(POSTERIOR, priors={**POSTERIOR.priors, "slope": Uniform(-10, 9.99)}), {}),
    "mean": (replace(POSTERIOR, priors={**POSTERIOR.priors, "offset": Normal(1.0001, 0.2)}), {}),
    "chains": (POSTERIOR, {"chains": 2}),
    "acceptance": (POSTERIOR, {"target_acceptance": 0.9}),
}


@pytest.mark.parametrize("change", OTHER_JOBS)
def test_another_job_is_refused_and_the_file_is_kept(checkpoint, change):
    (posterior, options), content = OTHER_JOBS[change], checkpoint.read_bytes()
    with pytest.raises(ValueError, match="belongs to a job with other settings or data"):
        inference.sample(posterior, checkpoint=checkpoint, **OPTIONS | options)
    assert checkpoint.read_bytes() == content


def test_an_equal_posterior_resumes(checkpoint, monkeypatch):
    monkeypatch.delattr("jaxemu.inference.mcmc.nuts._run_chains")
    chains = inference.sample(replace_likelihood(), checkpoint=checkpoint, **OPTIONS)
    assert chains.log_density.shape == (4, 25)


def test_every_entry_of_a_large_array_counts():
    data, edited = np.zeros((2, 10_000))
    edited[5000] = 1e-12
    assert Checkpoint(None, [data]).identity == Checkpoint(None, [data.copy()]).identity
    assert Checkpoint(None, [data]).identity != Checkpoint(None, [edited]).identity
