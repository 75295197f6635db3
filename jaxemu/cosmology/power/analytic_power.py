"""An analytic linear spectrum, good to about 10%: what the emulator of CLASS corrects.

The pretrained weights are a remainder over these formulas, so changing one means refitting.
"""

import math

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxemu._core.numerics import Values, matmul
from jaxemu._core.splines import SplineGrid
from jaxemu.cosmology import constants
from jaxemu.cosmology.dark_energy import CPL, matter_fraction
from jaxemu.cosmology.parameters import Cosmology

_TIME = SplineGrid(0.15, 1.0, 32)  # Nodes in a^(1/4).


def equality_scale_factor(c: Cosmology) -> Array:
    """Where matter overtakes radiation, counting every neutrino as radiation."""
    radiation = constants.OMEGA_PHOTON_H2 + c.N_eff * constants.OMEGA_PER_NEUTRINO_H2
    return jnp.asarray(radiation / (c.Omega_cb * c.h**2))


def sound_horizon(c: Cosmology) -> Array:
    """Sound horizon at the drag epoch in Mpc/h: Eq. 6 of Eisenstein & Hu (1998)."""
    omega_b, a_equality = c.Omega_b * c.h**2, equality_scale_factor(c)
    a_drag = (omega_b / 0.0224) ** -0.05 * (a_equality * 3400) ** 0.009 / 1061
    loading = 0.75 * omega_b / constants.OMEGA_PHOTON_H2
    at_drag, at_equality = loading * a_drag, loading * a_equality
    ratio = (jnp.sqrt(1 + at_drag) + jnp.sqrt(at_drag + at_equality)) / (1 + jnp.sqrt(at_equality))
    return 2 * constants.HUBBLE_DISTANCE * jnp.log(ratio) / jnp.sqrt(3 * loading * c.Omega_cb)


def log_smooth_power(c: Cosmology, log_k: Values) -> Array:
    """ln P / (Mpc/h)^3 without wiggles for a growth factor of 1: Eq. 28 to 31 of the same paper."""
    k = jnp.exp(log_k)
    omega_m, baryons = c.Omega_m * c.h**2, c.Omega_b / c.Omega_m
    alpha = 1 + baryons * (
        0.38 * jnp.log(22.3 * omega_m) * baryons - 0.328 * jnp.log(431 * omega_m)
    )
    suppression = alpha + (1 - alpha) / (1 + (0.43 * k * sound_horizon(c)) ** 4)
    k_equality = jnp.sqrt(2 * c.Omega_cb / equality_scale_factor(c)) / constants.HUBBLE_DISTANCE
    q = k / (13.41 * k_equality * suppression)
    logarithm = jnp.log(2 * math.e + 1.8 * q)
    transfer = logarithm / (logarithm + (14.2 + 731 / (1 + 62.5 * q)) * q**2)
    primordial = c.ln10As + (c.n_s - 1) * (log_k + jnp.log(c.h / constants.K_PIVOT))
    normalisation = np.log(1e-10 * 8 * np.pi**2 / 25 * constants.HUBBLE_DISTANCE**4)
    return 2 * jnp.log(transfer / c.Omega_m) + normalisation + primordial + log_k


def log_growth(c: Cosmology, z: Values) -> Array:
    """ln D, with D = a at early times, from the growth index of Wang & Steinhardt (1998)."""
    a, dark_energy = _TIME.nodes**4, CPL(c.w0, c.wa)
    w = dark_energy.w(a)
    rate = matter_fraction(c.Omega_m, dark_energy, a) ** (3 * (1 - w) / (5 - 6 * w))
    integral = _TIME.prefilter @ (_TIME.antiderivative * 4 / _TIME.nodes)
    return _TIME.evaluate(matmul(integral, rate - 1), (1 + z) ** -0.25) - jnp.log1p(z)


def log_free_streaming(c: Cosmology, k: Values, a: Values, cold: bool) -> Array:
    """What a massive neutrino does to ln P of CDM + baryons if `cold`, else of all matter.

    Growth slows by a^(-3 f_nu / 5) from when the neutrino counts as matter until it clusters.
    """
    f_nu = c.Omega_nu / c.Omega_m
    k_streaming = 0.82 * c.m_nu * jnp.sqrt(c.Omega_m * a)
    since_matter = a * c.m_nu / (c.m_nu * equality_scale_factor(c) + 5e-4)
    exponent = (5 - jnp.sqrt(25 - 24 * f_nu)) / 4
    log_ratio = -2 * exponent * jnp.log1p(since_matter * k**2 / (k**2 + k_streaming**2))
    if cold:
        return log_ratio
    return log_ratio + 2 * jnp.log1p(f_nu * ((k_streaming / (k + k_streaming)) ** 2 - 1))
