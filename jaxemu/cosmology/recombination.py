"""Sound horizons: integrals over our background, up to redshifts that are emulated from CLASS.

Those redshifts depend only on the baryon density, the helium fraction and the expansion rate at
the time, so any dark energy is allowed for.
"""

from functools import cache

import jax.numpy as jnp
from jax import Array

from jaxemu._core.numerics import as_float, gauss_legendre
from jaxemu._core.ranges import Limit, jit_with_range_checks, limits_of
from jaxemu._io.model_file import PRETRAINED_DIRECTORY, ModelFile, read_model
from jaxemu.cosmology import constants
from jaxemu.cosmology.background import (
    compute_unchecked_comoving_distance,
    expansion_rate,
    scaled_expansion_rate,
)
from jaxemu.cosmology.parameters import Cosmology
from jaxemu.cosmology.power import emulated_power
from jaxemu.emulation.regression.polynomial import Polynomial

TRANSFORM = "recombination"

RANGES = {
    name: emulated_power.RANGES[name]
    for name in ("Omega_m", "Omega_b", "h", "w0", "wa", "m_nu", "N_eff")
}
PIVOT_Z = 1075.0
"""The regression gives ln(z / `PIVOT_Z`) of last scattering and of the drag epoch."""


def recombination_limits(c: Cosmology) -> list[Limit]:
    """What the sound horizon requires."""
    context, early_w = "of the sound horizon.", c.equation_of_state.w(as_float(0))
    return [
        *c.limits(),
        *limits_of(RANGES, c.as_dict(), context),
        Limit("w0 + wa", early_w, -4, emulated_power.MAX_EARLY_W, context),
    ]


@jit_with_range_checks(recombination_limits)
def sound_horizon(c: Cosmology) -> Array:
    """Compute the comoving sound horizon at the drag epoch.

    Args:
        c: Cosmology with scalar parameters. Use `jax.vmap` for a batch.

    Returns:
        r_d in Mpc/h, as a scalar.

    Raises:
        OutOfRangeError: A concrete parameter is out of range. Traced parameters give NaN.
    """
    return compute_unchecked_sound_horizon(c)


@jit_with_range_checks(recombination_limits)
def acoustic_angle(c: Cosmology) -> Array:
    """Compute the sound horizon over the distance, at the peak of the visibility function.

    Args:
        c: Cosmology with scalar parameters. Use `jax.vmap` for a batch.

    Returns:
        CLASS's theta_s in radians, as a scalar. It is 0.08% above the theta_* that Planck quotes.

    Raises:
        OutOfRangeError: A concrete parameter is out of range. Traced parameters give NaN.
    """
    return compute_unchecked_acoustic_angle(c)


def compute_unchecked_sound_horizon(c: Cosmology) -> Array:
    """`sound_horizon`, unchecked."""
    return compute_sound_horizons(c, load_pretrained_redshifts())[1]


def compute_unchecked_acoustic_angle(c: Cosmology) -> Array:
    """`acoustic_angle`, unchecked."""
    regression = load_pretrained_redshifts()
    return compute_sound_horizons(c, regression)[0] / compute_unchecked_comoving_distance(
        c, _compute_redshifts(c, regression)[0]
    )


def regression_inputs(c: Cosmology) -> Array:
    """What recombination depends on."""
    rate = c.h * expansion_rate(c, as_float(1 / (1 + PIVOT_Z)))
    return jnp.array([jnp.log(c.Omega_b * c.h**2), jnp.log(rate), c.N_eff])


def _compute_redshifts(c: Cosmology, regression: Polynomial) -> Array:
    """Of last scattering and of the drag epoch."""
    return PIVOT_Z * jnp.exp(regression(regression_inputs(c)))


def compute_sound_horizons(c: Cosmology, regression: Polynomial) -> Array:
    """The sound horizon in Mpc/h at both `_compute_redshifts`, unchecked."""
    nodes, weights = gauss_legendre(10)
    end = 1 / (1 + _compute_redshifts(c, regression))
    a = end[:, None] * nodes
    baryon_loading = 0.75 * c.Omega_b * c.h**2 / constants.OMEGA_PHOTON_H2 * a
    integrand = 1 / (jnp.sqrt(3 * (1 + baryon_loading)) * scaled_expansion_rate(c, a))
    return constants.HUBBLE_DISTANCE * end * jnp.sum(weights * integrand, axis=1)


def from_file(file: ModelFile) -> Polynomial:
    """The regression in a model file."""
    return Polynomial(**file.group("polynomial"))


@cache
def load_pretrained_redshifts() -> Polynomial:
    """Load the pretrained regression, once."""
    return from_file(read_model(PRETRAINED_DIRECTORY / "recombination.h5"))
