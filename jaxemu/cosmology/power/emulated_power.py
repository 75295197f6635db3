"""The emulator of CLASS's linear spectrum: an analytic spectrum times a fitted remainder.

The remainder has two parts. The baryon wiggles are a spline in sqrt(k r_s), where their phase is
independent of the parameters. The smooth part is a coarse spline in ln k and sqrt(a).
"""

from dataclasses import dataclass
from functools import cache, partial
from typing import Self

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxemu._core.numerics import Values, matmul
from jaxemu._core.ranges import Limit, limits_of
from jaxemu._core.splines import SplineGrid
from jaxemu._core.static import Static
from jaxemu._io.model_file import PRETRAINED_DIRECTORY, ModelFile, read_model
from jaxemu.cosmology.growth import log_growth_ratio
from jaxemu.cosmology.parameters import Cosmology
from jaxemu.cosmology.power import analytic_power
from jaxemu.cosmology.power.extrapolation import with_power_law_ends
from jaxemu.emulation.regression.pca import PCARegression

TRANSFORM = "linear_power"

RANGES = {
    "Omega_m": (0.1, 0.9),
    "Omega_b": (0.025, 0.07),
    "h": (0.55, 0.91),
    "n_s": (0.8, 1.2),
    "ln10As": (1.0, 5.5),
    "w0": (-2.0, -0.33),
    "wa": (-2.0, 1.0),
    "m_nu": (0.0, 0.6),
    "N_eff": (2.0, 4.5),
    "Omega_m_growth": (0.1, 0.9),
    "w_growth": (-2.0, -0.33),
}
MAX_EARLY_W = -0.2
"""The largest w0 + wa."""
MAX_BARYON_FRACTION = 0.6
"""The largest Omega_b / Omega_cb. Beyond it the troughs of the baryon wiggles approach zero."""
MAX_WEIGHTED_EARLY_W = -0.048
"""The largest Omega_m (w0 + wa). Beyond it dark energy is significant in the matter era.

It binds only for Omega_m < 0.24, where it is stricter than `MAX_EARLY_W`.
"""
MAX_Z = 10.0

_CONTEXT = "of the linear power spectrum."

WIGGLE_GRID = SplineGrid(0.5, 14.5, 142)
"""Nodes in sqrt(k r_s)."""
LOG_K_GRID = SplineGrid(np.log(1e-4), np.log(100), 48)
TIME_GRID = SplineGrid((1 + MAX_Z) ** -0.5, 1.0, 8)
"""Nodes in sqrt(a)."""

# The regression's outputs: the wiggles' B-spline coefficients between two smooth tables, so that
# either field is one slice.
N_WIGGLES, N_SMOOTH = WIGGLE_GRID.size + 2, TIME_GRID.size * LOG_K_GRID.size


@dataclass(frozen=True, eq=False)
class EmulatedPower(Static):
    """CLASS's linear spectrum for 1e-4 <= k <= 100 h/Mpc, and power laws beyond."""

    regression: PCARegression

    @classmethod
    def from_file(cls, file: ModelFile) -> Self:
        """Assemble the emulator from a model file."""
        return cls(PCARegression.from_polynomial_file(file))

    def limits(self, c: Cosmology, z: ArrayLike) -> list[Limit]:
        """What the cosmology and the redshifts must satisfy."""
        return [
            *limits_of(RANGES, c.as_cpl().as_dict(), _CONTEXT),
            *get_joint_limits(c),
            Limit("z", z, 0, MAX_Z, _CONTEXT),
        ]

    def log_power(self, c: Cosmology, log_k: Values, z: Values, cold: bool) -> Array:
        """ln P / (Mpc/h)^3 with shape (z, k), of CDM + baryons if `cold`, before any split."""
        inside = partial(self._log_power_inside, c.as_cpl(), z=z, cold=cold)
        log_power = with_power_law_ends(inside, log_k, LOG_K_GRID)
        if c.dark_energy is not None:
            log_power += 2 * log_growth_ratio(c, c.as_cpl(), z)[:, None]
        return log_power

    def _log_power_inside(self, c: Cosmology, log_k: Values, z: Values, cold: bool) -> Array:
        inputs = regression_inputs(c)
        if cold:
            outputs = self.regression(inputs, slice(N_SMOOTH + N_WIGGLES))
            smooth, wiggles = outputs[:N_SMOOTH], outputs[N_SMOOTH:]
        else:
            outputs = self.regression(inputs, slice(N_SMOOTH, None))
            wiggles, smooth = outputs[:N_WIGGLES], outputs[N_WIGGLES:]
        smooth = smooth.reshape(TIME_GRID.size, -1) + free_streaming_table(c, cold)
        at_z = matmul(matmul(TIME_GRID.basis((1 + z) ** -0.5), TIME_GRID.prefilter), smooth)
        shape = analytic_power.log_smooth_power(c, log_k) + log_wiggles(c, wiggles, log_k)
        growth = 2 * analytic_power.log_growth(c, z)
        return LOG_K_GRID.interpolate(at_z + growth[:, None], log_k) + shape


def get_joint_limits(c: Cosmology) -> list[Limit]:
    """Return the limits that exclude the corners of `RANGES` where the error exceeds 3%."""
    c = c.as_cpl()
    early_w = c.w0 + c.wa
    alternative = "or pass a spectrum from CLASS or CAMB as Cosmology(power=TabulatedPower)."
    return [
        Limit("w0 + wa", early_w, -4, MAX_EARLY_W, _CONTEXT),
        Limit(
            "Omega_b / (Omega_m - Omega_nu)",
            jnp.divide(c.Omega_b, c.Omega_cb),  # Python's division would raise at Omega_cb = 0.
            0,
            MAX_BARYON_FRACTION,
            f"{_CONTEXT} Its emulator is inaccurate where baryons dominate. Raise Omega_m, lower"
            f" Omega_b, {alternative}",
        ),
        Limit(
            "Omega_m * (w0 + wa)",
            c.Omega_m * early_w,
            -4,
            MAX_WEIGHTED_EARLY_W,
            f"{_CONTEXT} Its emulator is inaccurate where dark energy is significant at high"
            f" redshift. Raise Omega_m, lower w0 + wa, {alternative}",
        ),
    ]


def regression_inputs(c: Cosmology) -> Array:
    """The combinations of parameters on which the remainder depends most simply."""
    densities = [c.Omega_b / c.Omega_cb, jnp.log(c.Omega_m), jnp.log(c.h)]
    return jnp.array([*densities, c.w0, 1 / (0.2 - c.w0 - c.wa), jnp.sqrt(c.m_nu + 0.01), c.N_eff])


def free_streaming_table(c: Cosmology, cold: bool) -> Array:
    """The analytic neutrino term on the nodes of the smooth table."""
    k, a = np.exp(LOG_K_GRID.nodes), TIME_GRID.nodes[:, None] ** 2
    return analytic_power.log_free_streaming(c, k, a, cold)


def log_wiggles(c: Cosmology, coefficients: Values, log_k: Values) -> Array:
    """The wiggles' term in ln P.

    The spline is of the transfer function, which stays smooth even in deep troughs.
    """
    phase = jnp.exp(log_k / 2) * jnp.sqrt(analytic_power.sound_horizon(c))
    wiggles = WIGGLE_GRID.gather(coefficients, jnp.clip(phase, WIGGLE_GRID.start, WIGGLE_GRID.stop))
    return jnp.log((1 + wiggles) ** 2 + 1e-6)


@cache
def load_pretrained_power() -> EmulatedPower:
    """Load the pretrained emulator, once."""
    return EmulatedPower.from_file(read_model(PRETRAINED_DIRECTORY / "linear_power.h5"))
