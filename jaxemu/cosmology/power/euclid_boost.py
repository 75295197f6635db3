"""Our emulator of the nonlinear boost of EuclidEmulator2 (Euclid Collaboration 2021).

ln B is a few principal components in k, whose amplitudes are splines in time with nodes that are
polynomials of the parameters.
"""

from dataclasses import dataclass
from functools import cache
from typing import Self

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxemu._core.numerics import Values, matmul, namespace
from jaxemu._core.ranges import Limit, limits_of
from jaxemu._core.splines import SplineGrid
from jaxemu._core.static import Static
from jaxemu._io.model_file import PRETRAINED_DIRECTORY, ModelFile, read_model
from jaxemu.cosmology.growth import GROWTH_TO_GEOMETRY
from jaxemu.cosmology.parameters import Cosmology
from jaxemu.emulation.regression.pca import PCARegression

TRANSFORM = "euclid_boost"

SIMULATED_RANGES = {
    "Omega_m": (0.24, 0.40),
    "Omega_b": (0.04, 0.06),
    "h": (0.61, 0.73),
    "n_s": (0.92, 1.0),
    "ln10As": (float(np.log(17)), float(np.log(25))),
    "w0": (-1.3, -0.7),
    "wa": (-0.7, 0.5),
    "m_nu": (0.0, 0.15),
}
RANGES = SIMULATED_RANGES | {
    "N_eff": (3.0, 3.1),  # The simulations have 3.046.
    "Omega_m_growth": SIMULATED_RANGES["Omega_m"],
    "w_growth": SIMULATED_RANGES["w0"],
}
MAX_Z = 10.0

TIME_GRID = SplineGrid(-np.log1p(MAX_Z), 0.0, 24)
"""Nodes in ln(a)."""


@dataclass(frozen=True, eq=False)
class EuclidBoost(Static):
    """The boost on the package's 8.7e-3 <= k <= 9.4 h/Mpc.

    Below, ln B falls to zero as k^2. Above, it goes on as a straight line in ln k, as in CoCoA.
    """

    log_k: np.ndarray
    basis: np.ndarray
    """Components of ln B, with shape (component, k)."""
    regression: PCARegression

    @classmethod
    def from_file(cls, file: ModelFile) -> Self:
        """Assemble the emulator from a model file."""
        regression = PCARegression.from_polynomial_file(file)
        return cls(file.arrays["log_k"], file.arrays["shapes"], regression)

    def limits(self, c: Cosmology, z: ArrayLike) -> list[Limit]:
        """What the growth parameters and the redshifts must satisfy."""
        if c.dark_energy is not None:
            raise ValueError('"ee2" knows only w0 and wa; with another w(a), use "ee2_casarini".')
        params, context = c.as_dict(), 'of EuclidEmulator2. "halofit" has a wider one.'
        for growth, geometry in GROWTH_TO_GEOMETRY.items():
            if growth in params:
                del params[geometry]
        return [*limits_of(RANGES, params, context), Limit("z", z, 0, MAX_Z, context)]

    def compute_amplitudes(self, c: Cosmology, z: Values) -> Array:
        """Of each vector of `basis`, with shape (z, component), for an unsplit cosmology."""
        inputs = jnp.array([getattr(c, name) for name in SIMULATED_RANGES])
        nodes = self.regression(inputs).reshape(-1, TIME_GRID.size)
        return TIME_GRID.interpolate(nodes, -namespace(z).log1p(z)).T

    def _interpolate_basis(self, log_k: Values) -> Values:
        """The components at 1-D `log_k`, with shape (component, k)."""
        xp, (first, last) = namespace(log_k), self.log_k[[0, -1]]
        index = SplineGrid(0, len(self.log_k) - 1, len(self.log_k))
        position = xp.interp(log_k, self.log_k, index.nodes)
        coefficients = self.basis @ index.prefilter.T
        if xp is np:
            inside = coefficients @ index.sparse_basis(position).T
        else:
            inside = index.gather(coefficients, position)
        slope = (self.basis[:, -1] - self.basis[:, -2]) / (last - self.log_k[-2])
        taper = xp.exp(2 * xp.minimum(log_k - first, 0))
        return inside * taper + slope[:, None] * xp.maximum(log_k - last, 0)

    def compute_basis(self, log_k: Values | SplineGrid) -> Values:
        """`_interpolate_basis`, but on a grid the simulations' bin-to-bin noise is averaged out."""
        if isinstance(log_k, SplineGrid):
            return log_k.project(self._interpolate_basis)
        return self._interpolate_basis(log_k)

    def log_boost(self, c: Cosmology, log_k: Values | SplineGrid, z: Values) -> Array:
        """ln B with shape (z, k)."""
        return matmul(self.compute_amplitudes(c, z), self.compute_basis(log_k))


@cache
def load_pretrained_boost() -> EuclidBoost:
    """Load the pretrained emulator, once."""
    return EuclidBoost.from_file(read_model(PRETRAINED_DIRECTORY / "euclid_boost.h5"))
