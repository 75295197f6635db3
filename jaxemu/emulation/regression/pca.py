"""A simulator's outputs in a basis of principal components, and a regression in that basis."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from jax import Array

from jaxemu._core.numerics import Values, fix_signs, matmul
from jaxemu._core.principal_components import PrincipalComponents
from jaxemu._core.static import Tables, intern_constant
from jaxemu._io.model_file import ModelFile, to_array_group
from jaxemu.emulation.metric import Metric
from jaxemu.emulation.regression.polynomial import Polynomial

Regression = Callable[[Values], Array]
"""From one point of shape (inputs,) to amplitudes of shape (components,)."""

_RANK_TOLERANCE = 1e-7  # Smaller relative singular values are float32 rounding noise.


@dataclass(frozen=True, eq=False)
class PCA(Tables):
    """outputs = mean + amplitudes @ components."""

    mean: np.ndarray
    components: np.ndarray
    """Shape (components, outputs), orthonormal in the metric of the fit."""
    scale: np.ndarray | None = None
    """The `errors` of that metric, if the model file records them."""
    projection: np.ndarray | None = None
    """Shape (outputs, components). Only training needs it, so no model file stores it."""

    @classmethod
    def fit(
        cls,
        outputs: np.ndarray,
        metric: Metric,
        *,
        component_count: int | None = None,
        max_residual_chi2: float = 0.0,
        weights: np.ndarray | None = None,
        subtract_mean: bool = True,
    ) -> Self:
        """Fit `outputs` (samples, outputs). An error of 1 in an amplitude is Delta chi^2 = 1.

        Without a `component_count`, it keeps the fewest components that leave a mean Delta chi^2
        below `max_residual_chi2`. `weights` multiply each sample's error.
        """
        if component_count is not None and not 0 < component_count <= min(outputs.shape):
            raise ValueError(
                f"component_count = {component_count} must be from 1 to {min(outputs.shape)} for"
                f" outputs of shape {outputs.shape}."
            )
        mean = np.zeros(outputs.shape[1])
        if subtract_mean:
            mean = np.average(outputs, axis=0, weights=None if weights is None else weights**2)
        centred = outputs - mean
        if weights is not None:
            centred *= weights[:, None]
        full = PrincipalComponents.from_samples(metric.whiten(centred))
        if not full.singular_values[0]:
            raise ValueError(
                "The outputs are the same in every sample, so there is nothing to fit."
            )
        count = component_count or max(full.count_required(max_residual_chi2, _RANK_TOLERANCE), 1)
        truncated = full.truncate(count)
        basis = np.asarray(truncated.compute_basis(centred))
        scaled = (basis / metric.errors).T
        signs = np.sign(np.sum(fix_signs(scaled) * scaled, axis=0))
        projection = metric.compute_projection(np.asarray(truncated.directions))
        return cls(mean, signs[:, None] * basis, metric.errors, signs * projection)

    def encode(self, outputs: np.ndarray) -> np.ndarray:
        """Return the amplitudes of the nearest point in the span of the components."""
        return self.project(outputs - self.mean)

    def project(self, differences: np.ndarray) -> np.ndarray:
        """Return the changes in the amplitudes for `differences` (..., outputs)."""
        if self.projection is None:
            raise ValueError("A PCA from a model file has no projection, so it can only decode.")
        return differences @ self.projection

    def decode(self, amplitudes: Values, columns: slice = slice(None)) -> Array:
        """Return the outputs, or some `columns` of them."""
        return matmul(amplitudes, self.components[:, columns]) + intern_constant(self.mean[columns])


@dataclass(frozen=True, eq=False)
class PCARegression(Tables):
    """A regression from inputs to the amplitudes of a PCA, decoded to outputs.

    Each part of a user's `Emulator` is one, as is the core of each pretrained spectrum.
    """

    regression: Regression
    pca: PCA

    @classmethod
    def fit_polynomial(
        cls,
        inputs: np.ndarray,
        outputs: np.ndarray,
        *,
        component_count: int,
        max_degree: int,
        max_terms: int,
        errors: np.ndarray | float = 1.0,
        weights: np.ndarray | None = None,
    ) -> Self:
        """Fit samples in memory with a `Polynomial`.

        `errors` are the tolerances of the outputs, and `weights` multiply each sample's error.
        """
        metric = Metric(np.broadcast_to(errors, outputs.shape[1]))
        pca = PCA.fit(outputs, metric, component_count=component_count, weights=weights)
        polynomial = Polynomial.fit(
            inputs, pca.encode(outputs), max_degree=max_degree, max_terms=max_terms, weights=weights
        )
        return cls(polynomial, pca)

    @classmethod
    def from_polynomial_file(cls, file: ModelFile, prefix: str = "") -> Self:
        """Read the arrays that `to_arrays` returned for `prefix`."""
        polynomial = Polynomial(**file.group(f"{prefix}polynomial"))
        return cls(polynomial, PCA(**file.group(f"{prefix}pca")))

    def to_arrays(self, prefix: str = "") -> dict[str, np.ndarray]:
        """Return the result of `fit_polynomial` as the arrays of a model file."""
        pca = to_array_group(f"{prefix}pca", self.pca, exclude=["projection"])
        return to_array_group(f"{prefix}polynomial", self.regression) | pca

    def __call__(self, inputs: Values, columns: slice = slice(None)) -> Array:
        """Return the outputs at one point of shape (inputs,), or some `columns` of them."""
        return self.pca.decode(self.regression(inputs), columns)
