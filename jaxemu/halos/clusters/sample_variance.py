"""Covariance of the mean linear density between redshift shells of a circular sky patch.

Exact on the curved sky and without Limber's approximation, which fails for shells that are wider
than they are deep. The shells keep their proportions of a reference cosmology, and scale together
with the distance to the farthest edge.
"""

from dataclasses import dataclass
from typing import Self

import jax.numpy as jnp
import numpy as np
import scipy
from jax import Array

from jaxemu._core.numerics import Scalar, matmul
from jaxemu._core.static import Tables
from jaxemu.cosmology.parameters import Cosmology
from jaxemu.cosmology.power.linear import log_linear_power

_SPECTRUM_NODES = 96
_X_STEP = 0.5
_EXACT_MULTIPOLES, _SAMPLED_MULTIPOLES = 30, 30


@dataclass(frozen=True, eq=False)
class ShellWindows(Tables):
    """Products of the shells' windows as functions of x = k times the farthest distance."""

    log_x: np.ndarray
    kernel: np.ndarray
    """Shape (shell, shell, x): the weight of k^3 P / (2 pi^2) at each node."""

    @classmethod
    def build(cls, distances: np.ndarray, solid_angle: float) -> Self:
        """For shell edges at comoving `distances` in Mpc/h and a patch in steradians."""
        radius = np.arccos(1 - solid_angle / (2 * np.pi))
        smallest = min(np.diff(distances).min(), radius * distances[1])
        x_max = distances[-1] * np.clip(30 / smallest, 0.2, 2.0)
        x = np.arange(0, x_max, _X_STEP)
        edges = distances / distances[-1]

        log_x = np.linspace(np.log(x[1]), np.log(x[-1]), _SPECTRUM_NODES)
        measure = _build_interpolation_matrix(np.log(x[1:]), log_x) * (_X_STEP / x[1:, None])
        kernel = np.zeros((len(edges) - 1, len(edges) - 1, _SPECTRUM_NODES))
        for ell, weight in zip(*_sample_multipoles(radius, x_max), strict=True):
            integral = scipy.integrate.cumulative_simpson(
                np.sqrt(np.pi / 2 * x**3) * scipy.special.jv(ell + 0.5, x), dx=_X_STEP, initial=0
            )
            # Cubes are linear in volume, so small arguments interpolate well.
            enclosed = np.interp(np.outer(edges, x[1:]) ** 3, x**3, integral) * 3 / x[1:] ** 3
            radial = np.diff(enclosed, axis=0) / np.diff(edges**3)[:, None]
            kernel += weight * (radial[:, None] * radial) @ measure
        return cls(log_x, kernel)

    def covariance(self, c: Cosmology, farthest: Scalar) -> Array:
        """Covariance of the shells' CDM + baryon overdensities, with the field as it is today."""
        log_k = self.log_x - jnp.log(farthest)
        variance = jnp.exp(3 * log_k + log_linear_power(c, log_k, np.zeros(1), cold=True)[0])
        return matmul(self.kernel, variance) / (2 * np.pi**2)


def _sample_multipoles(radius: float, x_max: float) -> tuple[np.ndarray, np.ndarray]:
    """Sampled multipoles, and weights that sum (2l + 1) W_l^2 of the cap over all of them."""
    ell = np.arange(int(np.clip(100 / radius, 4 * _EXACT_MULTIPOLES, max(x_max, 200))) + 1)
    legendre = np.concatenate([[1.0], scipy.special.legendre_p_all(ell[-1] + 1, np.cos(radius))[0]])
    window = (legendre[:-2] - legendre[2:]) / ((2 * ell + 1) * (1 - np.cos(radius)))
    sampled = np.geomspace(_EXACT_MULTIPOLES, ell[-1], _SAMPLED_MULTIPOLES)
    nodes = np.concatenate([np.arange(_EXACT_MULTIPOLES), sampled.round()])
    return nodes, ((2 * ell + 1) * window**2) @ _build_interpolation_matrix(ell, nodes)


def _build_interpolation_matrix(x: np.ndarray, nodes: np.ndarray) -> np.ndarray:
    """Linear interpolation as a matrix. Its weights are positive, so covariances stay valid."""
    return np.stack([np.interp(x, nodes, unit) for unit in np.eye(len(nodes))], axis=1)
