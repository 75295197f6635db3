"""A straight-line fit, whose posterior is a known Gaussian."""

import numpy as np

from jaxemu import inference
from jaxemu.likelihoods import GaussianLikelihood
from jaxemu.priors import Normal, Uniform
from tests.toys import Line

LINE = Line()
LIKELIHOOD = GaussianLikelihood(LINE, 2 * LINE.x + 1, 0.25 * np.eye(7))
POSTERIOR = inference.Posterior(
    [LIKELIHOOD], {"slope": Uniform(-10, 10), "offset": Normal(1.0, 0.2)}
)
DESIGN = np.c_[LINE.x, np.ones(7)]
COVARIANCE = np.linalg.inv(DESIGN.T @ DESIGN / 0.25 + np.diag([0, 25]))
