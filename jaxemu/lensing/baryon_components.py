"""Principal components of baryonic feedback: Eq. 11 of Zhong et al. (2024)."""

import numpy as np

from jaxemu._core.numerics import Values, namespace
from jaxemu._core.principal_components import PrincipalComponents
from jaxemu._core.whitening import Whitening


def principal_components(effects: Values, covariance: Values, mask: np.ndarray) -> Values:
    """Combinations of `effects` (simulation, entries), strongest first, defined on every entry.

    Under the masked covariance they are orthogonal with chi-squared 1. Each has the sign that gives
    a positive amplitude to the simulation that contains the most of it. If the kept entries cannot
    tell all the simulations apart, the last components are zero.
    """
    whitened = Whitening.from_covariance(covariance, mask).whiten(effects[:, mask])
    components, xp = PrincipalComponents.from_samples(whitened), namespace(whitened)
    strongest = xp.abs(components.scores).argmax(axis=0)
    signs = xp.sign(components.scores[strongest, np.arange(len(strongest))])
    basis = signs[:, None] * components.compute_basis(effects, rank_tolerance=1e-8)
    return xp.pad(basis, ((0, len(effects) - len(basis)), (0, 0)))
