"""A mass function fitted to all snapshots of a suite of simulations at once, for M200m.

ln f is a near-universal Tinker form, whose parameters follow Omega_m(z), plus a polynomial in
sigma, Omega_m(z) and mass with coefficients linear in the cosmology. Away from the simulations the
polynomial is damped and the stated error grows.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxemu._core.numerics import Values, einsum, matmul, softplus, sum_rows
from jaxemu._core.ranges import Limit
from jaxemu._core.static import Tables
from jaxemu._core.whitening import Whitening
from jaxemu._io.files import PathLike
from jaxemu._io.model_file import ModelFile, write_model
from jaxemu.cosmology.dark_energy import matter_fraction
from jaxemu.cosmology.parameters import Cosmology
from jaxemu.cosmology.power.variance import sigma8_today
from jaxemu.emulation.regression.polynomial import chebyshev_table
from jaxemu.halos.mass_functions.base import MassFunction
from jaxemu.halos.mass_functions.error_field import ErrorField
from jaxemu.halos.peaks import Peaks, peaks

TRANSFORM = "mass_function"

MIN_STANDARD_DEVIATIONS = np.array([0.03, 0.003, 0.005, 0.003, 0.005, 0.1, 0.04, 0.1, 0.005, 0.03])
"""For each entry of `summary`, a change too small to count as leaving the simulations."""

SHARED_DEGREE = 2
"""The highest degree of the terms that vary with cosmology."""


def summary(c: Cosmology, sigma8_cb: Array) -> Array:
    """The mean w since z = 1, Omega_cb, sigma8, n_s, h, N_eff, m_nu, wa, and the two splits."""
    cpl, growth = c.as_cpl(), c.growth_side().as_cpl()
    w = c.equation_of_state.log_density(jnp.asarray(0.5)) / np.log(8) - 1
    splits = [growth.Omega_m - c.Omega_m, growth.w0 - cpl.w0]
    return jnp.array([w, c.Omega_cb, sigma8_cb, c.n_s, c.h, c.N_eff, c.m_nu, cpl.wa, *splits])


def log_universal(fit: Values, log_sigma: Values, Omega_m: Values) -> Array:
    """ln of A [(b / sigma)^a + 1] exp(-c / sigma^2); `fit` is (ln A, ln a, ln b, ln c; 2)."""
    log_A, log_a, log_b, log_c = (value + slope * (Omega_m - 0.6) for value, slope in fit)
    power_law = softplus(jnp.exp(log_a) * (log_b - log_sigma))
    return log_A + power_law - jnp.exp(log_c - 2 * log_sigma)


class Coordinates(NamedTuple):
    """What the multiplicity function depends on."""

    log_sigma: Values
    """Shape (z, M)."""
    Omega_m: Values
    """At each redshift, with shape (z, 1)."""
    log_M: Values
    summary: Values

    @classmethod
    def from_peaks(cls, c: Cosmology, table: Peaks, z: Values) -> Self:
        """For `z` of shape (z, 1)."""
        Omega_m = matter_fraction(c.Omega_m, c.equation_of_state, 1 / (1 + z))
        return cls(table.log_sigma, Omega_m, table.log_M, summary(c, table.sigma8))


@dataclass(frozen=True, eq=False)
class SimulationCoverage(Tables):
    """Where the simulations are."""

    bounds: np.ndarray
    """The lowest and highest ln(sigma), Omega_m(z) and ln(M) of any box, with shape (3, 2)."""
    typical: np.ndarray
    """The lowest ln(M) and the highest z of the median box."""
    centre: np.ndarray
    covariance: np.ndarray
    """Of the boxes' `summary`, widened by `MIN_STANDARD_DEVIATIONS`."""
    reach: np.ndarray
    """The largest Mahalanobis distance of a box."""

    def distance(self, summary: Values) -> Array:
        """The Mahalanobis distance of a cosmology from the centre."""
        whitening = Whitening.from_covariance(self.covariance).compute_matrix()
        return jnp.sqrt(jnp.sum(matmul(whitening, summary - self.centre) ** 2) + 1e-6)

    def cosmology_excess(self, summary: Values) -> Array:
        """0 among the simulations, and 1 at about twice their reach."""
        return _smooth_relu(self.distance(summary) - self.reach - 0.5) / 4

    def factors(self, x: Coordinates, shape: tuple[int, ...]) -> list[Array]:
        """The polynomial's damped factors in sigma, Omega_m(z), M and cosmology, on a first axis.

        The factors in M end with `SHARED_DEGREE + 1` that stay constant below the typical box's
        reach. Only they vary with cosmology, which too few boxes could tell down there.
        """
        tables, min_log_M = [], self.typical[0]
        axes = [*x[:3], min_log_M + _smooth_relu(x.log_M - min_log_M + 0.5) - 0.5]
        bounds = [*self.bounds, (min_log_M, self.bounds[2, 1])]
        sizes = [*shape[:2], shape[2] - SHARED_DEGREE - 1, SHARED_DEGREE + 1]
        for values, (low, high), size in zip(axes, bounds, sizes, strict=True):
            scaled = (2 * values - low - high) / (high - low)
            # Past 1 the polynomials would diverge, so the argument levels off just below it.
            saturated = scaled / jnp.sqrt(jnp.sqrt(jnp.sqrt(1 + scaled**8)))
            tables.append(chebyshev_table(saturated, size - 1) / (1 + (scaled / 1.6) ** 8))
        offsets = (x.summary - self.centre) / (2 * np.sqrt(np.diag(self.covariance)))
        damping = 1 / (1 + self.cosmology_excess(x.summary) ** 2)
        return [*tables[:2], jnp.concatenate(tables[2:]), jnp.append(1.0, damping * offsets)]


@dataclass(frozen=True, eq=False)
class FittedMassFunction(MassFunction):
    """ "aemulus", or the same form fitted to other simulations by `fit_mass_function`."""

    name: ClassVar[str] = "aemulus"

    file: ModelFile

    def save(self, path: PathLike) -> None:
        """Write a model file, which `jaxemu.load` opens."""
        write_model(path, self.file)

    @property
    def accuracy(self) -> Mapping[str, Any]:
        """What its fit measured."""
        return self.file.accuracy

    @property
    def coverage(self) -> SimulationCoverage:
        """Where its simulations are."""
        return SimulationCoverage(**self.file.group("coverage"))

    @property
    def error_field(self) -> ErrorField:
        """Its error among the simulations, fitted to leave-one-out residuals."""
        return ErrorField(self.file.arrays["residual_model"], (0.0, 5.1))

    def calibration_limits(self, c: Cosmology) -> list[Limit]:
        """The ellipsoid of the simulations' cosmologies."""
        distance = self.coverage.distance(summary(c, sigma8_today(c, cold=True)))
        return [Limit("The Mahalanobis distance", distance, 0, float(self.coverage.reach) + 1)]

    def log_multiplicity(self, c: Cosmology, table: Peaks, z: Values) -> Array:
        """ln f(sigma)."""
        x, tensor = Coordinates.from_peaks(c, table, z), self.file.arrays["coefficients"]
        sigma, time, mass, cosmology = self.coverage.factors(x, tensor.shape)
        by_time = einsum("ijk,jz->izk", matmul(tensor, cosmology), time[..., 0])
        residual = sum_rows(sigma * matmul(by_time, mass))
        return log_universal(self.file.arrays["universal"], x.log_sigma, x.Omega_m) + residual

    def _compute_error_scale(self, c: Cosmology, log_M: Values, z: Values) -> tuple[Array, Array]:
        """Peak heights, and the rms error, which grows with the distance from the simulations."""
        table, coverage, z = peaks(c, log_M, z), self.coverage, z[:, None]
        (min_log_sigma, _), _, (_, max_log_M) = coverage.bounds
        squared_distance = (
            coverage.cosmology_excess(summary(c, table.sigma8)) ** 2
            + (_smooth_relu(coverage.typical[0] - log_M - 1) / 10) ** 2
            + _smooth_relu(log_M - max_log_M) ** 2
            + (_smooth_relu(4 * (z - coverage.typical[1]) - 1) / 8) ** 2
            + _smooth_relu(4 * (min_log_sigma - table.log_sigma)) ** 2
        )
        nu = table.height
        return nu, self.error_field.compute_extrapolated_rms(nu, z, squared_distance)


def _smooth_relu(x: Values) -> Array:
    """A smooth max(x, 0)."""
    return jnp.logaddexp(4 * x, 0) / 4
