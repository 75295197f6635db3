"""The Aemulus emulator of McClintock et al. (2019), for M200m.

Gaussian processes give the parameters of a Tinker-like multiplicity function (Eq. 2, 5 and 6) as
functions of cosmology.
"""

from dataclasses import dataclass
from typing import Self

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import gammaln

from jaxemu._core.numerics import Values, softplus
from jaxemu._core.ranges import Limit
from jaxemu._core.whitening import Whitening
from jaxemu._io.model_file import ModelFile
from jaxemu.cosmology.parameters import Cosmology
from jaxemu.cosmology.power.variance import sigma8_today
from jaxemu.emulation.regression.gaussian_process import GaussianProcesses
from jaxemu.halos.mass_functions.base import MassFunction
from jaxemu.halos.mass_functions.error_field import ErrorField
from jaxemu.halos.peaks import Peaks, peaks

MAX_DISTANCE = 4.5
"""In standard deviations of the simulations' design, whose own points reach 3.2."""
RANGES = {"wa": (0.0, 0.0), "m_nu": (0.0, 0.15), "M": (1e10, 1e17), "z": (0.0, 5.1)}

_SATURATION_DISTANCE = 1.5
_MIN_FITTED_MASS, _MAX_FITTED_Z = 10**12.8, 3.0
_D0, _F1 = 2.4, 0.12
_RANGE_CONTEXT = 'of "aemulus-2019". Pass extrapolate=True to go beyond its simulations.'


def log_multiplicity(fit: Values, log_sigma: Values, a: Values) -> Array:
    """ln G(sigma) for `fit` = (d1, e0, e1, f0, g0, g1) at scale factor `a`."""
    d1, e0, e1, f0, g0, g1 = fit
    x = a - 0.5
    d, e, f, g = _D0 + d1 * x, e0 + e1 * x, f0 + _F1 * x, g0 + g1 * x
    log_e, log_g = jnp.log(e), jnp.log(g)
    log_gamma = gammaln(jnp.stack([d, f]) / 2)
    first, second = d * (log_e - log_g / 2) + log_gamma[0], log_gamma[1] - f * log_g / 2
    log_B = np.log(2) - second - softplus(first - second)
    power_laws = softplus(d * log_e + (f - d) * log_sigma) - f * log_sigma
    return log_B + power_laws - g * jnp.exp(-2 * log_sigma)


def design_point(c: Cosmology, sigma8_cb: Array | None = None) -> Array:
    """The paper's inputs: omega_b, omega_cdm, w, n_s, H0, N_eff and sigma8 of CDM + baryons."""
    densities = [c.Omega_b * c.h**2, c.Omega_cdm * c.h**2]
    sigma8 = sigma8_today(c, cold=True) if sigma8_cb is None else sigma8_cb
    others = [c.as_cpl().w0, c.n_s, 100 * c.h, c.N_eff, sigma8]
    return jnp.array(densities + others)


@dataclass(frozen=True, eq=False)
class Aemulus2019(MassFunction):
    """Calibrated on about 1e13 <= M <= 1e15.5 Msun/h and z <= 3.

    With `extrapolate`, sigma(M) follows the cosmology everywhere, while the multiplicity function
    settles smoothly to its form just outside the simulations' ellipsoid. The stated error grows
    with the distance beyond the simulations, with or without `extrapolate`.
    """

    name = "aemulus-2019"

    processes: GaussianProcesses
    rotation: np.ndarray
    """Columns are the directions in (d1, e0, e1, f0, g0, g1) that the processes predict."""
    residual_model: np.ndarray
    extrapolate: bool = False

    @classmethod
    def from_file(cls, file: ModelFile) -> Self:
        """Assemble the emulator from a model file."""
        processes = GaussianProcesses(**file.group("processes"))
        return cls(processes, file.arrays["rotation"], file.arrays["residual_model"])

    @property
    def error_field(self) -> ErrorField:
        """The residual model, fitted to leave-one-out residuals."""
        return ErrorField(self.residual_model, (0.0, RANGES["z"][1]))

    def limits(self, c: Cosmology, M: Values | float, z: Values | float) -> list[Limit]:
        """What a prediction requires."""
        general = super().limits(c, M, z)
        if self.extrapolate:
            return general
        own = [
            Limit("M", M, *RANGES["M"], _RANGE_CONTEXT),
            Limit("z", z, *RANGES["z"], _RANGE_CONTEXT),
        ]
        return general + own + self.calibration_limits(c)

    def calibration_limits(self, c: Cosmology) -> list[Limit]:
        """The simulations span a thin ellipsoid, with constant w and no massive neutrinos."""
        distance = jnp.sqrt(self._squared_distance(design_point(c)))
        return [
            Limit("wa", c.as_cpl().wa, *RANGES["wa"], _RANGE_CONTEXT),
            Limit("m_nu", c.m_nu, *RANGES["m_nu"], _RANGE_CONTEXT),
            Limit(
                "The Mahalanobis distance of the cosmology",
                distance,
                0,
                MAX_DISTANCE,
                _RANGE_CONTEXT,
            ),
        ]

    def fit_parameters(self, point: Array) -> Array:
        """(d1, e0, e1, f0, g0, g1) at a `design_point`."""
        if self.extrapolate:
            centre = self.processes.inputs.mean(axis=1)
            distance = jnp.sqrt(jnp.maximum(self._squared_distance(point), MAX_DISTANCE**2))
            excess = _SATURATION_DISTANCE * jnp.tanh(
                (distance - MAX_DISTANCE) / _SATURATION_DISTANCE
            )
            point = centre + (point - centre) * (MAX_DISTANCE + excess) / distance
        return jnp.sum(self.rotation * self.processes(point), axis=1)

    def log_multiplicity(self, c: Cosmology, table: Peaks, z: Values) -> Array:
        """ln G(sigma)."""
        fit = self.fit_parameters(design_point(c, table.sigma8))
        return log_multiplicity(fit, table.log_sigma, 1 / (1 + z))

    def _compute_error_scale(self, c: Cosmology, log_M: Values, z: Values) -> tuple[Array, Array]:
        """Peak heights, and the rms error: Eq. 14 among the simulations, and larger beyond them."""
        table, z = peaks(c, log_M, z), z[:, None]
        design_radius = np.sqrt(max(map(self._squared_distance, self.processes.inputs.T)))
        squared_radius = self._squared_distance(design_point(c, table.sigma8))
        cpl, growth = c.as_cpl(), c.growth_side().as_cpl()
        # Each divisor is a unit of distance. docs/mass_function.md gives their calibration.
        offsets = (
            (jnp.sqrt(jnp.maximum(squared_radius, design_radius**2)) - design_radius) / 6,
            jnp.maximum(np.log(_MIN_FITTED_MASS) - log_M, 0) / 3,
            jnp.maximum(z - _MAX_FITTED_Z, 0) / 2,
            jnp.maximum(c.m_nu - RANGES["m_nu"][1], 0) / 0.3,
            cpl.wa / 0.5,
            (growth.Omega_m - c.Omega_m) / 0.03,
            (growth.w0 - cpl.w0) / 0.15,
        )
        nu, squared_distance = table.height, sum(offset**2 for offset in offsets)
        return nu, self.error_field.compute_extrapolated_rms(nu, z, squared_distance)

    def _squared_distance(self, point: Values) -> Values:
        design = self.processes.inputs
        whitening = Whitening.from_covariance(np.cov(design)).compute_matrix()
        return (((point - design.mean(axis=1)) * whitening).sum(axis=1) ** 2).sum()
