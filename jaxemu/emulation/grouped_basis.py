"""An emulator's outputs in a small PCA basis, in which a likelihood is evaluated."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import jax
import jax.core
import jax.numpy as jnp
import numpy as np
import scipy
from jax import Array

from jaxemu._core.numerics import as_float, matmul
from jaxemu._core.principal_components import PrincipalComponents
from jaxemu._core.static import Tables
from jaxemu._core.whitening import Whitening
from jaxemu.emulation.emulator import Emulator
from jaxemu.model import Params

_SAMPLE_COUNT = 1024
_MAX_RESIDUAL_CHI2 = 1e-5  # Mean over the emulator's box, for each group under its own covariance.


@dataclass(frozen=True, eq=False)
class GroupedBasis(Tables):
    """Principal components of each group of outputs, which the caller may rescale by group."""

    emulator: Emulator
    basis: np.ndarray
    """Shape (basis vectors, entries in use). Each row is zero outside its group."""
    groups: np.ndarray
    """The group of each basis vector."""
    mean: np.ndarray
    blocks: Sequence[tuple[slice, np.ndarray]]
    """For each part of the emulator, the basis vectors that it spans, and its modes in them."""

    @classmethod
    def from_emulator(
        cls, emulator: Emulator, covariance: np.ndarray, mask: np.ndarray, groups: np.ndarray
    ) -> Self:
        """For the entries in `mask`, which have this `covariance` and belong to these `groups`."""
        mean = emulator.file.arrays["mean"][mask]
        modes = scipy.linalg.block_diag(*emulator.modes)[:, mask].astype(float)
        outputs = mean + _sample_amplitudes(emulator) @ modes
        bases, projections = [], []
        for group in range(groups.max() + 1):
            selected = groups == group
            whitening = Whitening.from_covariance(covariance, selected)
            full = PrincipalComponents.from_samples(whitening.whiten(outputs[:, selected]))
            components = full.truncate(full.count_required(_MAX_RESIDUAL_CHI2))
            embedding = np.eye(len(groups))[selected]
            bases.append(components.directions @ whitening.cholesky_factor.T @ embedding)
            projections.append(components.directions @ whitening.compute_matrix() @ embedding)
        projection, blocks = np.vstack(projections).T, []
        for part in np.split(modes @ projection, np.cumsum([len(x) for x in emulator.modes])[:-1]):
            nonzero = np.flatnonzero(part.any(axis=0))
            span = slice(nonzero[0], nonzero[-1] + 1) if len(nonzero) else slice(0, 0)
            blocks.append((span, part[:, span]))
        basis_groups = np.repeat(np.arange(len(bases)), [len(basis) for basis in bases])
        return cls(emulator, np.vstack(bases), basis_groups, mean @ projection, blocks)

    def __call__(self, params: Params) -> Array:
        """The amplitude of each basis vector."""
        total = as_float(self.mean)
        for amplitudes, (span, modes) in zip(
            self.emulator._compute_amplitudes(params), self.blocks, strict=True
        ):
            total += jnp.pad(matmul(amplitudes, modes), (span.start, len(total) - span.stop))
        return total


def _sample_amplitudes(emulator: Emulator) -> np.ndarray:
    """At points that favour the faces of the box, where the outputs are most varied."""
    scaling = emulator.scaling
    unit = np.random.default_rng(0).beta(0.5, 0.5, (len(scaling.names), _SAMPLE_COUNT))
    points = scaling.bounds[0][:, None] + np.diff(scaling.bounds, axis=0).T * unit
    with jax.core.eval_context():  # A likelihood's first call may come under tracing.
        parts = jax.jit(jax.vmap(emulator._compute_amplitudes))(
            dict(zip(scaling.names, points, strict=True))
        )
    return np.hstack([np.asarray(part, float) for part in parts])
