"""Fisher forecasts under `jit`, `grad` and `vmap`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.linalg import block_diag

from jaxemu._core.names import require_known
from jaxemu._core.numerics import Scalar, Values, as_float, matmul
from jaxemu._core.ranges import nan_unless
from jaxemu.inference.traced_moments import (
    approximate_truncated_moments,
    factorise_columns,
    regularise_root,
)
from jaxemu.inference.truncated_gaussian import Constraints


@dataclass(frozen=True, eq=False)
class TracedFisher:
    """What `fisher` returns under tracing: the numerical members of `Fisher`, as JAX arrays.

    Its variables are the offsets of `names` from `centre`, followed by latent variables for the
    parameters that `marginal` has removed. Where `Fisher` would raise, results are NaN.
    """

    names: tuple[str, ...]
    centre: Values
    root: Array
    """Shape (row, variable). The precision before truncation is `root.T @ root`."""
    derived: Mapping[str, tuple[Scalar, Values]]
    outside_simulations: Mapping[str, bool | Array]
    bounds: Mapping[str, tuple[Scalar, Scalar]]
    latent_constraints: Constraints
    """The bounds of the removed parameters, on all the variables."""

    @property
    def matrix(self) -> Array:
        """The Fisher matrix of `names`, with the Gaussian priors and without the bounds."""
        count = len(self.names)
        own, latent = self.root[:, :count], self.root[:, count:]
        if latent.size:
            # The ridge lets a latent variable be unconstrained.
            ridge = jnp.finfo(latent.dtype).eps ** (2 / 3) * jnp.eye(latent.shape[1])
            span = jnp.linalg.qr(jnp.vstack([latent * self._compute_scales()[count:], ridge])).Q
            own = jnp.pad(own, ((0, len(ridge)), (0, 0)))
            own -= matmul(span, matmul(span.T, own))
        return matmul(own.T, own)

    @property
    def covariance(self) -> Array:
        """Of `names`, within the bounds."""
        root = self._compute_output_root(self.names)
        return matmul(root, root.T)

    @property
    def errors(self) -> dict[str, Array]:
        """Marginalised standard deviations, with the derived parameters."""
        names = [*self.names, *self.derived]
        variances = jnp.sum(self._compute_output_root(names) ** 2, axis=1)
        is_zero = variances == 0  # A constant's square root would make all derivatives NaN.
        stds = jnp.where(is_zero, 0, jnp.sqrt(jnp.where(is_zero, 1, variances)))
        return dict(zip(names, stds, strict=True))

    def figure_of_merit(self, *names: str) -> Array:
        """1 / sqrt(det) of the marginalised covariance of these parameters."""
        triangle = factorise_columns(self._compute_output_root(names).T)
        return jnp.exp(-jnp.log(jnp.abs(jnp.diag(triangle))).sum())

    def fix(self, *names: str) -> Self:
        """With these parameters known exactly, at their values in `centre`."""
        require_known(names, self.names, "parameter")
        free = ~np.isin(self.names, names)
        columns = np.pad(free, (0, self._latent_count), constant_values=True)
        coefficients = self.latent_constraints.coefficients[:, columns]
        return replace(
            self,
            names=tuple(name for name in self.names if name not in names),
            centre=self.centre[free],
            root=self.root[:, columns],
            derived={name: (x, gradient[free]) for name, (x, gradient) in self.derived.items()},
            bounds={name: pair for name, pair in self.bounds.items() if name not in names},
            latent_constraints=self.latent_constraints._replace(coefficients=coefficients),
        )

    def marginal(self, *names: str) -> Self:
        """Of these parameters alone. Name a derived one, such as S8, to change variables."""
        centre, jacobian = self._linearise_outputs(names)
        if len(set(names)) < len(names) or len(names) > jacobian.shape[1]:
            raise ValueError(f"{', '.join(names)} depend on one another.")
        # The variables that pivoting does not exchange for `names` become the latent ones.
        scales = self._compute_scales()
        scaled = jacobian * scales
        order = jax.lax.linalg.lu(jax.lax.stop_gradient(scaled).T)[2]
        forward = jnp.vstack([scaled, jnp.eye(len(scales))[order[len(names) :]]])
        norms = jax.lax.stop_gradient(jnp.linalg.norm(forward, axis=1))
        basis = scales[:, None] * jnp.linalg.inv(forward / norms[:, None]) / norms
        basis *= nan_unless(jnp.isfinite(factorise_columns(scaled.T)).all())
        removed = self._build_constraints([name for name in self.bounds if name not in names])
        return replace(
            self,
            names=names,
            centre=centre,
            root=matmul(self.root, basis),
            derived={},
            bounds={name: pair for name, pair in self.bounds.items() if name in names},
            latent_constraints=removed.transform(basis),
        )

    def __add__(self, other: TracedFisher) -> TracedFisher:
        """Independent experiments, joined by name. `other` may be a concrete `Fisher`."""
        other = other._to_traced()
        centres, is_valid = dict(zip(self.names, self.centre, strict=True)), True
        for name, value in zip(other.names, other.centre, strict=True):
            is_valid &= jnp.isclose(centres.setdefault(name, value), value)
        bounds = {**self.bounds, **other.bounds}
        for name in self.bounds.keys() & other.bounds.keys():
            lows, highs = as_float([self.bounds[name], other.bounds[name]]).T
            bounds[name] = lows.max(), highs.min()
            is_valid &= lows.max() < highs.min()
        latents = np.eye(other._latent_count + self._latent_count)
        roots, constraints, derived = [], [], {}
        for part, rows in zip((other, self), np.split(latents, [other._latent_count]), strict=True):
            embedding = np.equal.outer(part.names, list(centres)).astype(float)
            basis = block_diag(embedding, rows)
            roots.append(matmul(part.root, basis))
            constraints.append(part.latent_constraints.transform(basis))
            derived |= {
                name: (value, matmul(gradient, embedding))
                for name, (value, gradient) in part.derived.items()
                if name not in centres
            }
        return TracedFisher(
            tuple(centres),
            as_float([*centres.values()]),
            jnp.vstack(roots) * nan_unless(jnp.asarray(is_valid)),
            derived,
            {**other.outside_simulations, **self.outside_simulations},
            bounds,
            Constraints.concatenate(*constraints),
        )

    def _to_traced(self) -> Self:
        return self

    @property
    def _latent_count(self) -> int:
        return self.root.shape[1] - len(self.names)

    def _compute_moments(self, pull: Values) -> tuple[Array, Array]:
        """The mean's offset from `centre` and the covariance root, if ln L has gradient `pull`."""
        pull, count = jnp.pad(as_float(pull), (0, self._latent_count)), len(self.names)
        constraints = self._build_constraints(list(self.bounds))
        offset, root = approximate_truncated_moments(self.root, pull, constraints)
        return offset[:count], root[:count]

    def _compute_output_root(self, names: Sequence[str]) -> Array:
        """S, such that S @ S.T is the covariance of these parameters and derived parameters."""
        jacobian = self._linearise_outputs(names)[1][:, : len(self.names)]
        return matmul(jacobian, self._compute_moments(np.zeros(len(self.names)))[1])

    def _linearise_outputs(self, names: Sequence[str]) -> tuple[Array, Array]:
        """The central values of `names`, and their Jacobian with respect to all the variables."""
        rows = zip(self.centre, np.eye(len(self.names)), strict=True)
        outputs = {**self.derived, **dict(zip(self.names, rows, strict=True))}
        require_known(names, outputs, "parameter")
        values, gradients = map(as_float, zip(*(outputs[name] for name in names), strict=True))
        return values, jnp.pad(gradients, ((0, 0), (0, self._latent_count)))

    def _build_constraints(self, names: list[str]) -> Constraints:
        """The bounds of `names`, and those of the removed parameters."""
        index = np.array([self.names.index(name) for name in names], int)
        pairs = as_float([self.bounds[name] for name in names]).reshape(-1, 2)
        low, high = pairs.T - as_float(self.centre)[index]
        box = Constraints(np.eye(self.root.shape[1])[index], low, high)
        return box.concatenate(self.latent_constraints)

    def _compute_scales(self) -> Array:
        """The conditional standard deviation of each variable, which conditions the algebra."""
        regularised = regularise_root(self.root, self._build_constraints(list(self.bounds)))
        return 1 / jnp.linalg.norm(jax.lax.stop_gradient(regularised), axis=0)
