"""How much of a prior lies within the ranges of the models."""

import numpy as np
import scipy

from jaxemu.inference.posterior import Posterior

_POINT_COUNT = 2**14


def compute_prior_mass_out_of_range(posterior: Posterior) -> float:
    """The fraction of the prior that joint limits remove, to about 1e-3, from Sobol points."""
    points = scipy.stats.qmc.Sobol(len(posterior.names), rng=0).random(_POINT_COUNT)
    positions = scipy.special.ndtri(points.clip(1e-6, 1 - 1e-6))
    return float(np.mean(~posterior.are_in_range(positions)))
