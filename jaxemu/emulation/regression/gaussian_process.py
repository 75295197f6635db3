"""Independent Gaussian processes with the ARD squared-exponential kernel of unit amplitude."""

from dataclasses import dataclass
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
import scipy
from jax import Array

from jaxemu._core.numerics import Values
from jaxemu._core.static import Tables

_LOG_LENGTH_BOUNDS = (0.0, 12.0)  # In units of each input's standard deviation.
_LOG_LENGTH_STARTS = (3.0, 5.0, 7.0)


@dataclass(frozen=True, eq=False)
class GaussianProcesses(Tables):
    """The predictive means of one process per output."""

    inputs: np.ndarray
    """Training points, with shape (inputs, samples)."""
    lengths: np.ndarray
    """Shape (outputs, inputs)."""
    weights: np.ndarray
    """Inverse covariance times centred targets, with shape (outputs, samples)."""
    means: np.ndarray

    @classmethod
    def fit(cls, inputs: np.ndarray, outputs: np.ndarray, variances: np.ndarray) -> Self:
        """Choose length scales by maximum marginal likelihood. Arrays have a row per sample."""
        input_std, means = inputs.std(axis=0), outputs.mean(axis=0)
        x = (inputs - inputs.mean(axis=0)) / input_std
        bounds = [_LOG_LENGTH_BOUNDS] * len(input_std)
        lengths, weights = [], []
        with jax.enable_x64():
            for data in zip((outputs - means).T, variances.T, strict=True):
                fits = [
                    scipy.optimize.minimize(
                        _compute_loss_and_gradient,
                        np.full(len(input_std), s),
                        (x, *data),
                        jac=True,
                        bounds=bounds,
                    )
                    for s in _LOG_LENGTH_STARTS
                ]
                best = min(fits, key=lambda fit: fit.fun).x
                lengths.append(np.exp(best) * input_std)
                weights.append(np.asarray(_compute_weights(best, x, *data)))
        return cls(inputs.T, np.array(lengths), np.array(weights), means)

    def __call__(self, point: Values) -> Array:
        """Outputs at one point of shape (inputs,)."""
        squares = ((point[:, None] - self.inputs) / self.lengths[..., None]) ** 2
        # With long length scales the kernel is near 1 and the weights are large and cancel, so
        # float32 only resolves the kernel's difference from 1.
        variation = jnp.sum(self.weights * jnp.expm1(-squares.sum(axis=1) / 2), axis=1)
        return self.means + self.weights.sum(axis=1) + variation


def _compute_negative_log_evidence(
    log_lengths: Array, x: Array, y: Array, variances: Array
) -> Array:
    import tinygp

    kernel = tinygp.transforms.Linear(jnp.exp(-log_lengths), tinygp.kernels.ExpSquared())
    return -tinygp.GaussianProcess(kernel, x, diag=variances).log_probability(y)


_compute_loss_and_gradient = jax.jit(jax.value_and_grad(_compute_negative_log_evidence))
_compute_weights = jax.jit(
    jax.grad(_compute_negative_log_evidence, argnums=2)
)  # The gradient in y is C^-1 y.
