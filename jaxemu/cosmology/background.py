"""Expansion rate, distances and volumes of a flat universe, for 0 <= z <= 1500."""

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxemu._core.frozen import cache_frozen
from jaxemu._core.numerics import Scalar, Values, as_float, matmul, namespace
from jaxemu._core.ranges import Limit, jit_with_range_checks
from jaxemu._core.splines import SplineGrid
from jaxemu.cosmology import constants
from jaxemu.cosmology.parameters import Cosmology

MAX_Z = 1500.0

_BOLTZMANN_EV_PER_K = 8.617333262e-5
_NEUTRINO_KT = _BOLTZMANN_EV_PER_K * constants.T_CMB * constants.MASSIVE_NEUTRINO_TEMPERATURE
_DEPTH = SplineGrid(0.0, 1 - (1 + MAX_Z) ** -0.25, 72)  # Nodes in 1 - a^(1/4).


def background_limits(c: Cosmology, z: Scalar | Values) -> list[Limit]:
    """What distances and the expansion rate require."""
    return [*c.limits(), Limit("z", z, 0, MAX_Z, "of the background.")]


def expansion_rate(c: Cosmology, a: Values) -> Array:
    """H / H0 at scale factor `a`, unchecked."""
    return scaled_expansion_rate(c, a) / a**2


def scaled_expansion_rate(c: Cosmology, a: Values) -> Array:
    """a^2 H / H0, whose derivatives stay within float32 at early times. Unchecked."""
    photons = constants.OMEGA_PHOTON_H2 / c.h**2
    neutrino = constants.OMEGA_PER_NEUTRINO_H2 / c.h**2

    def radiation(a: Values) -> Array:
        """Density of photons and all neutrinos, times a^4."""
        extra = _compute_neutrino_density_ratio(c.m_nu * a / _NEUTRINO_KT) - 1
        return photons + neutrino * (c.N_eff + constants.MASSIVE_NEUTRINO_N_EFF * extra)

    Omega_de = 1 - c.Omega_cb - radiation(np.ones(()))
    dark_energy = Omega_de * jnp.exp(c.equation_of_state.log_density(a))
    return jnp.sqrt(c.Omega_cb * a + radiation(a) + dark_energy * a**4)


def compute_unchecked_comoving_distance(c: Cosmology, z: Values) -> Array:
    """Comoving distance in Mpc/h, unchecked."""
    root = 1 - _DEPTH.nodes
    integrand = 4 * constants.HUBBLE_DISTANCE / (root**5 * expansion_rate(c, root**4))
    # Interpolating the integrand's running mean keeps the relative accuracy as z goes to 0.
    xp = namespace(z)
    depth = -xp.expm1(-xp.log1p(z) / 4)
    return depth * _DEPTH.interpolate(
        matmul(_build_running_mean_matrix(), integrand), xp.asarray(depth)
    )


@jit_with_range_checks(background_limits)
def hubble_ratio(c: Cosmology, z: ArrayLike) -> Array:
    """Compute the expansion rate, with radiation and neutrinos.

    Args:
        c: Cosmology with scalar parameters. Use `jax.vmap` for a batch.
        z: Redshifts in [0, 1500].

    Returns:
        E(z) = H(z) / H0, with the shape of `z`.

    Raises:
        OutOfRangeError: A concrete input is out of range. Traced inputs give NaN.
    """
    return expansion_rate(c, 1 / (1 + as_float(z)))


@jit_with_range_checks(background_limits)
def comoving_distance(c: Cosmology, z: ArrayLike) -> Array:
    """Compute the comoving distance.

    Args:
        c: Cosmology with scalar parameters. Use `jax.vmap` for a batch.
        z: Redshifts in [0, 1500].

    Returns:
        The distance in Mpc/h, with the shape of `z`.

    Raises:
        OutOfRangeError: A concrete input is out of range. Traced inputs give NaN.
    """
    return compute_unchecked_comoving_distance(c, as_float(z))


@jit_with_range_checks(background_limits)
def angular_diameter_distance(c: Cosmology, z: ArrayLike) -> Array:
    """Compute the angular-diameter distance.

    Args:
        c: Cosmology with scalar parameters. Use `jax.vmap` for a batch.
        z: Redshifts in [0, 1500].

    Returns:
        The distance in Mpc/h, with the shape of `z`.

    Raises:
        OutOfRangeError: A concrete input is out of range. Traced inputs give NaN.
    """
    return compute_unchecked_comoving_distance(c, as_float(z)) / (1 + as_float(z))


@jit_with_range_checks(background_limits)
def luminosity_distance(c: Cosmology, z: ArrayLike) -> Array:
    """Compute the luminosity distance.

    Args:
        c: Cosmology with scalar parameters. Use `jax.vmap` for a batch.
        z: Redshifts in [0, 1500].

    Returns:
        The distance in Mpc/h, with the shape of `z`.

    Raises:
        OutOfRangeError: A concrete input is out of range. Traced inputs give NaN.
    """
    return compute_unchecked_comoving_distance(c, as_float(z)) * (1 + as_float(z))


@jit_with_range_checks(background_limits)
def comoving_volume(c: Cosmology, z: ArrayLike) -> Array:
    """Compute the comoving volume of the whole sky out to `z`.

    Args:
        c: Cosmology with scalar parameters. Use `jax.vmap` for a batch.
        z: Redshifts in [0, 1500].

    Returns:
        The volume in (Mpc/h)^3, with the shape of `z`.

    Raises:
        OutOfRangeError: A concrete input is out of range. Traced inputs give NaN.
    """
    return 4 * np.pi / 3 * compute_unchecked_comoving_distance(c, as_float(z)) ** 3


def compute_unchecked_volume_element(c: Cosmology, z: Values) -> Array:
    """dV / (dz dOmega) in (Mpc/h)^3 per steradian, unchecked."""
    return (
        constants.HUBBLE_DISTANCE
        * compute_unchecked_comoving_distance(c, z) ** 2
        / expansion_rate(c, 1 / (1 + z))
    )


@jit_with_range_checks(background_limits)
def comoving_volume_element(c: Cosmology, z: ArrayLike) -> Array:
    """Compute the comoving volume per unit redshift and solid angle.

    Args:
        c: Cosmology with scalar parameters. Use `jax.vmap` for a batch.
        z: Redshifts in [0, 1500].

    Returns:
        dV / (dz dOmega) in (Mpc/h)^3 per steradian, with the shape of `z`.

    Raises:
        OutOfRangeError: A concrete input is out of range. Traced inputs give NaN.
    """
    return compute_unchecked_volume_element(c, as_float(z))


def _compute_neutrino_density_ratio(mass_over_kT: Values) -> Array:
    """Energy density of a Fermi-Dirac gas of this mass, relative to a massless one."""
    momenta, weights = np.polynomial.laguerre.laggauss(12)
    weights = weights * momenta**2 / (1 + np.exp(-momenta))
    energies = jnp.sqrt(momenta**2 + as_float(mass_over_kT)[..., None] ** 2)
    return jnp.sum(energies * (weights / (weights @ momenta)), axis=-1)


@cache_frozen()
def _build_running_mean_matrix() -> np.ndarray:
    return np.vstack([np.eye(1, _DEPTH.size), _DEPTH.antiderivative[1:] / _DEPTH.nodes[1:, None]])
