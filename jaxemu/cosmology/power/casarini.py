"""The nonlinear boost of any w(a), by the mapping of Casarini et al. (2009).

At each redshift, the boost is that of the constant w with the same distance from there to last
scattering, and with the same linear amplitude there.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxemu._core.numerics import Values, as_float, gauss_legendre
from jaxemu.cosmology.growth import log_growth_ratio
from jaxemu.cosmology.parameters import Cosmology

_LAST_SCATTERING = 1 / 1090
_NEWTON_STEPS = 5


def compute_equivalent_w(c: Cosmology, z: Values) -> Array:
    """The constant w with the same distance from one redshift to last scattering."""
    nodes, weights = gauss_legendre(48)
    first = np.sqrt(_LAST_SCATTERING)
    a = (first + (as_float(1 + z) ** -0.5 - first) * nodes) ** 2
    density_ratio = (1 - c.Omega_m) / c.Omega_m
    true = (
        density_ratio * a**3 * jnp.exp(c.equation_of_state.log_density(a))
    )  # Over matter's density.

    def compute_log_deficit(dark: Array) -> Array:
        """ln of the distance deficit due to dark energy, in a form that float32 resolves."""
        root = jnp.sqrt(1 + dark)
        return jnp.log(jnp.sum(weights * dark / (root * (1 + root))))

    w = as_float(-1)
    for _ in range(_NEWTON_STEPS):
        value, slope = jax.value_and_grad(
            lambda w: compute_log_deficit(density_ratio * a ** (-3 * w))
        )(w)
        w -= (value - compute_log_deficit(true)) / slope
    return w


def build_equivalent_cosmology(c: Cosmology, z: Values) -> Cosmology:
    """The wCDM cosmology equivalent to an unsplit `c` at one redshift."""
    other = c.replace(w0=compute_equivalent_w(c, z), wa=0.0, dark_energy=None)
    return match_amplitude(c, other, z)


def match_amplitude(c: Cosmology, other: Cosmology, z: Values) -> Cosmology:
    """Return `other` in general relativity, with the linear amplitude of `c` at one redshift."""
    other = other.replace(growth=None)
    return other.replace(ln10As=c.ln10As + 2 * log_growth_ratio(c, other, z))
