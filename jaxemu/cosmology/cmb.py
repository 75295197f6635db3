"""The emulator of CLASS's lensed CMB spectra.

The spectra are rescaled in ell to align their acoustic peaks, and divided by the
primordial power law. The remainder is a few principal components, with polynomial amplitudes.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Self

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxemu._core.numerics import Scalar, Values, as_float, namespace
from jaxemu._core.ranges import Limit, jit_with_range_checks, limits_of
from jaxemu._core.splines import SplineGrid
from jaxemu._core.static import Static
from jaxemu._io.model_file import PRETRAINED_DIRECTORY, ModelFile, read_model
from jaxemu.cosmology.parameters import Cosmology, refuse_plug_ins
from jaxemu.cosmology.power.casarini import compute_equivalent_w
from jaxemu.cosmology.recombination import compute_unchecked_acoustic_angle, recombination_limits
from jaxemu.emulation.regression.pca import PCARegression

TRANSFORM = "cmb"

_EARLY_SCALE_FACTORS = np.geomspace(1e-5, 1e-3, 21)
_MAX_EARLY_DENSITY_RATIO = 2e-3  # Every w0 and wa in the range of the CMB spectra stays below it.

SPECTRA = ("TT", "TE", "EE")
MAX_ELL = 2508
RANGES = {
    "omega_b": (0.014, 0.033),
    "omega_cdm": (0.06, 0.2),
    "n_s": (0.85, 1.1),
    "ln10As": (2.6, 3.5),
    "tau": (0.01, 0.2),
    "N_eff": (2.5, 3.6),
}
MAX_EARLY_W = -0.45
PLANCK_ANGLE, ANGLE_WIDTH = 0.010419, 0.15
"""The acoustic angle must be within this fraction of Planck's."""


def position(ell: Values, stretch: Values | float) -> Values:
    """The coordinate of the splines. Reionisation's bump, below ell = 40, is not stretched."""
    xp = namespace(ell, stretch)
    x = ell * stretch ** (ell**2 / (ell**2 + 40.0**2))
    return x / 14 + 10 * xp.log(x + 2)


GRID = SplineGrid(
    float(position(np.array(1.99), 1)), float(position(np.array(MAX_ELL), 1.001 + ANGLE_WIDTH)), 270
)
N_LOW = 34
"""The spline coefficients below ell = 60, which have a regression of their own."""


@dataclass(frozen=True, eq=False)
class EmulatedSpectra(Static):
    """Splines of ln TT, TE / sqrt(TT EE) and ln EE, in a low and a high part."""

    parts: Sequence[PCARegression]

    @classmethod
    def from_file(cls, file: ModelFile) -> Self:
        """Assemble the emulator from a model file."""
        return cls([PCARegression.from_polynomial_file(file, f"{index}/") for index in range(2)])

    def __call__(self, c: Cosmology, tau: Scalar, ell: Values) -> Array:
        """D_ell in muK^2 with shape (3, ell) for 1-D `ell`, unchecked."""
        stretch = compute_unchecked_acoustic_angle(c) / PLANCK_ANGLE
        parts = zip(self.parts, regression_inputs(c, tau, stretch), strict=True)
        splines = [regression(inputs).reshape(3, -1) for regression, inputs in parts]
        log_tt, correlation, log_ee = GRID.gather(jnp.hstack(splines), position(ell, stretch))
        t, e = jnp.exp((jnp.stack([log_tt, log_ee]) + log_primordial(c, tau, ell * stretch)) / 2)
        return jnp.stack([t * t, correlation * t * e, e * e])


def log_primordial(c: Cosmology, tau: Scalar, ell: Values) -> Array:
    """What the amplitude, the tilt and the optical depth do to unlensed spectra, roughly."""
    return c.ln10As - 2 * tau + (c.n_s - 1) * jnp.log(ell / 700)


def regression_inputs(c: Cosmology, tau: Scalar, stretch: Array) -> list[Array]:
    """For the low and the high part."""
    c = _as_cpl(c)
    logs = jnp.log(jnp.array([c.Omega_b * c.h**2, c.Omega_cdm * c.h**2, stretch, c.Omega_m]))
    common = jnp.append(logs, jnp.array([c.n_s, c.w0, c.w0 + c.wa / 2, c.m_nu, c.N_eff]))
    return [jnp.append(common, jnp.log(tau + 0.01)), jnp.append(common, jnp.array([tau, c.ln10As]))]


def get_cmb_plug_in_limits(c: Cosmology) -> list[Limit]:
    """Return the limits on a plugged-in w(a), and refuse plug-ins that the CMB cannot follow."""
    refuse_plug_ins(
        c,
        ("power", "growth"),
        "The CMB emulator",
        "To use the standard primordial spectrum, CMB lensing and integrated Sachs-Wolfe effect,"
        " set `allow_standard_cmb = True` in the CosmologyModifier's class, or remove the plug-in.",
    )
    if c.dark_energy is None:
        return []
    a = as_float(_EARLY_SCALE_FACTORS)
    ratio = jnp.exp(c.dark_energy.log_density(a) + 3 * jnp.log(a)) * (1 - c.Omega_m) / c.Omega_m
    context = "of the CMB spectra, which have no early dark energy."
    return [Limit("Omega_de / Omega_m at z >= 1000", ratio, 0, _MAX_EARLY_DENSITY_RATIO, context)]


def cmb_limits(c: Cosmology, tau: Scalar, ell: ArrayLike) -> list[Limit]:
    """What the spectra require."""
    general, context, cpl = recombination_limits(c), "of the CMB spectra.", _as_cpl(c)
    values = {"omega_b": c.Omega_b * c.h**2, "omega_cdm": c.Omega_cdm * c.h**2, "tau": tau}
    low, high = (100 * PLANCK_ANGLE * (1 + side * ANGLE_WIDTH) for side in (-1, 1))
    return [
        *get_cmb_plug_in_limits(c),
        *general,
        *limits_of(RANGES, c.as_dict() | values, context),
        Limit("w0", cpl.w0, -2, -0.33, context),
        Limit("w0 + wa", cpl.w0 + cpl.wa, -4, MAX_EARLY_W, context),
        Limit(
            "100 times the acoustic angle",
            100 * compute_unchecked_acoustic_angle(c),
            low,
            high,
            context,
        ),
        Limit("ell", ell, 2, MAX_ELL, context),
    ]


@jit_with_range_checks(cmb_limits)
def cmb_spectra(c: Cosmology, tau: Scalar, ell: ArrayLike) -> dict[str, Array]:
    """Compute the lensed CMB spectra, emulated from CLASS.

    Args:
        c: Cosmology with scalar parameters. A growth-geometry split is ignored.
        tau: The optical depth to reionisation, in [0.01, 0.2].
        ell: Multipoles in [2, 2508].

    Returns:
        ell (ell + 1) C_ell / (2 pi) in muK^2 under the keys "TT", "TE" and "EE", each with the
        shape of `ell`.

    Raises:
        OutOfRangeError: A concrete input is out of range. Traced inputs give NaN.
        ValueError: `c` has a `power` or `growth` plug-in, which the spectra cannot follow.
    """
    ell = as_float(ell)
    spectra = load_pretrained_spectra()(c, tau, ell.ravel())
    return dict(zip(SPECTRA, spectra.reshape(3, *ell.shape), strict=True))


@cache
def load_pretrained_spectra() -> EmulatedSpectra:
    """Load the pretrained emulator, once."""
    return EmulatedSpectra.from_file(read_model(PRETRAINED_DIRECTORY / "cmb.h5"))


def _as_cpl(c: Cosmology) -> Cosmology:
    """Another w(a) lenses like the constant w with the same distance to last scattering."""
    if c.dark_energy is None:
        return c
    return c.replace(w0=compute_equivalent_w(c, np.zeros(())), wa=0.0, dark_energy=None)
