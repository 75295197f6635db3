"""Principal component analysis, in NumPy float64 for constants and in JAX for JAX arrays."""

from typing import NamedTuple, Self

import numpy as np

from jaxemu._core.numerics import Values, matmul, namespace


class PrincipalComponents(NamedTuple):
    """The decomposition whitened samples = (scores * singular_values) @ directions.

    Components are in order of decreasing singular value. Their signs are LAPACK's.
    """

    scores: Values
    """Shape (samples, components), with orthonormal columns."""
    singular_values: Values
    directions: Values
    """Shape (components, entries), with orthonormal rows."""

    @classmethod
    def from_samples(cls, whitened_samples: Values) -> Self:
        """Decompose `whitened_samples` (samples, entries). The mean is not subtracted."""
        xp = namespace(whitened_samples)
        return cls(*xp.linalg.svd(xp.asarray(whitened_samples, dtype=float), full_matrices=False))

    def count_required(self, max_residual_chi2: float, rank_tolerance: float = 0.0) -> int:
        """Count the components that leave a mean squared residual of at most `max_residual_chi2`.

        Singular values up to `rank_tolerance` times the largest do not count. The result sets a
        shape, so the decomposition must not be traced.
        """
        values = np.asarray(self.singular_values)
        residual_chi2 = np.cumsum(values[::-1] ** 2)[::-1] / len(self.scores)
        is_required = (residual_chi2 > max_residual_chi2) & (values > rank_tolerance * values[0])
        return int(is_required.sum())

    def truncate(self, count: int) -> Self:
        """Return the first `count` components."""
        scores, values, directions = self
        return type(self)(scores[:, :count], values[:count], directions[:count])

    def compute_basis(self, samples: Values, rank_tolerance: float = 0.0) -> Values:
        """Return the combinations of `samples` (samples, outputs) that whiten to `directions`.

        `samples` may include outputs that the whitening masks out. The result has shape
        (components, outputs), and is zero where the singular value is at most `rank_tolerance`
        times the largest.
        """
        values, xp = self.singular_values, namespace(self.scores, samples)
        divisors = xp.where(values > rank_tolerance * values[0], values, np.inf)
        return (np.matmul if xp is np else matmul)(self.scores.T, samples) / divisors[:, None]
