"""The priors of a posterior as a few arrays, which compiled code takes as arguments."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxemu._core.numerics import Scalar, Values, as_float, matmul, multiply_matrices, namespace
from jaxemu._core.whitening import Whitening
from jaxemu.model import Params
from jaxemu.priors import JointNormal, Normal, Prior, Uniform


class _Correlations(NamedTuple):
    """Each axis runs over all the parameters."""

    cholesky_factor: Values
    whitening: Values
    excess_precision: Values
    """The inverse of the correlation matrix, less the identity."""
    half_log_determinant: Scalar


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class PriorTable:
    """Priors of one kind are stacked, so that one vector operation evaluates them all."""

    names: tuple[str, ...] = field(metadata={"static": True})
    group_indices: tuple[tuple[int, ...], ...] = field(metadata={"static": True})
    groups: tuple[Any, ...]
    """Each has an elementwise `log_prob` and `from_real_line`."""
    gaussians: Values
    """The mean and 1 / std of each prior, which are 0 for a flat one: shape (2, parameter)."""
    bounds: Values
    """Shape (2, parameter)."""
    correlations: _Correlations | None

    @classmethod
    def from_priors(cls, priors: Mapping[str, Prior], correlated: Sequence[JointNormal]) -> Self:
        """Tabulate `priors`, which must also name the parameters of `correlated`."""
        priors = {**priors, **{n: p for joint in correlated for n, p in joint.marginals.items()}}
        members: dict[Any, dict[int, Any]] = {}
        for index, prior in enumerate(priors.values()):
            if is_built_in(prior):
                density = prior._density
                members.setdefault(type(density), {})[index] = density
            else:
                members[index] = {index: _StaticPrior(prior)}
        return cls(
            tuple(priors),
            tuple(tuple(group) for group in members.values()),
            tuple(jax.tree.map(_stack, *group.values()) for group in members.values()),
            _stack(*(_stack(*_get_gaussian_terms(prior)) for prior in priors.values())).T,
            _stack(*(_stack(prior.low, prior.high) for prior in priors.values())).T,
            _factorise_correlations(list(priors), correlated) if correlated else None,
        )

    def compute_log_density(self, params: Params) -> Array:
        """The normalised log-density."""
        total = self.compute_log_coupling(params)
        for indices, group in zip(self.group_indices, self.groups, strict=True):
            total += group.log_prob(jnp.stack([params[self.names[i]] for i in indices])).sum()
        return total

    def compute_log_coupling(self, params: Params) -> Array:
        """ln of the joint priors over the product of their marginals."""
        if self.correlations is None:
            return as_float(0)
        scores = self._standardise(jnp.stack([params[name] for name in self.names]))
        excess = matmul(scores, matmul(self.correlations.excess_precision, scores))
        return -excess / 2 - self.correlations.half_log_determinant

    def compute_residuals(self, vector: Array) -> Array:
        """Residuals whose squares sum to -2 ln(density) inside the bounds, plus a constant."""
        scores = self._standardise(vector)
        return scores if self.correlations is None else matmul(self.correlations.whitening, scores)

    def compute_precision_root(self) -> Values:
        """The square matrix A for which the priors add A^T A to a Fisher matrix."""
        correlations = self.correlations
        whitening = np.eye(len(self.names)) if correlations is None else correlations.whitening
        return whitening * self.gaussians[1]

    def transform_position(self, position: Array) -> dict[str, Array]:
        """The parameters at a `position` that is unit normal under the prior."""
        if self.correlations is not None:
            position = matmul(self.correlations.cholesky_factor, position)
        values: dict[int, Array] = {}
        for indices, group in zip(self.group_indices, self.groups, strict=True):
            values.update(
                zip(indices, group.from_real_line(position[np.array(indices)]), strict=True)
            )
        return {name: values[index] for index, name in enumerate(self.names)}

    def _standardise(self, vector: Array) -> Array:
        return (vector - self.gaussians[0]) * self.gaussians[1]


def is_built_in(prior: Prior) -> bool:
    """False for a user's class, whose methods may not accept stacked or traced fields."""
    return type(prior) in (Uniform, Normal)


@jax.tree_util.register_static
@dataclass(frozen=True, eq=False)
class _StaticPrior:
    """A group of one prior of a user's class."""

    prior: Prior

    def log_prob(self, x: Array) -> Array:
        return self.prior.log_prob(x[0])

    def from_real_line(self, u: Array) -> Array:
        return self.prior.from_real_line(u[0])[None]


def _stack(*values: Any) -> Values:
    return namespace(*values).array(values, float)


def _get_gaussian_terms(prior: Prior) -> tuple[Scalar, Scalar]:
    return getattr(prior, "mean", 0.0), prior.precision**0.5


def _factorise_correlations(names: list[str], correlated: Sequence[JointNormal]) -> _Correlations:
    matrix = identity = np.eye(len(names))
    for joint in correlated:
        selection = identity[[names.index(name) for name in joint.means]]
        matrix = matrix + multiply_matrices(
            selection.T, multiply_matrices(joint.correlation - np.eye(len(selection)), selection)
        )
    factor = Whitening.from_covariance(matrix)
    whitening, xp = factor.compute_matrix(), namespace(matrix)
    return _Correlations(
        factor.cholesky_factor,
        whitening,
        multiply_matrices(whitening.T, whitening) - identity,
        xp.log(xp.diag(factor.cholesky_factor)).sum(),
    )
