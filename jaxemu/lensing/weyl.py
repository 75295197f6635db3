"""Dark energy with anisotropic stress: Appendix A of Zhong et al. (2024), after Hu (2008).

With k_H = k / (a H), U = V / k_H for matter's velocity, N = Delta + 3 zeta for its comoving
density and curvature, and primes for d/dln(a), the parametrised post-Friedmann equations are

    Phi_- + Gamma = 3/2 Omega_m(a) Delta / k_H^2,    zeta = (g + 1) Phi_- - U,
    N' = -k_H^2 U,    U' = (g - 1) Phi_- + (H'/H) U,
    (1 + c_Gamma^2 k_H^2) [Gamma' + Gamma + c_Gamma^2 k_H^2 Gamma] = S,
    (g + 1) S = (g' - 2 g) Phi_- - 3/2 [(g + f + g f) Omega_m(a) - (1 + w) Omega_de(a)] U.

The last term has the sign that gives zeta' = f k_H^2 U / 3 outside the horizon, as the framework
requires. The appendix's Eq. 14 prints the other. Radiation is left out.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from jaxemu._core.numerics import Scalar, Values, as_float
from jaxemu._core.ranges import Limit, jit_with_range_checks
from jaxemu.cosmology.constants import HUBBLE_DISTANCE
from jaxemu.cosmology.growth import growth_limits
from jaxemu.cosmology.parameters import Cosmology
from jaxemu.lensing.feedback import PowerRatio

_K = np.geomspace(1e-4, 10, 121)
_TABLE_LOG_A = np.linspace(-np.log(11), 0, 97)
# For g0 = -1 the source diverges as 1 / ln(a), so the steps shrink geometrically towards a = 1.
LOG_A = np.unique(
    [
        *np.linspace(np.log(0.002), _TABLE_LOG_A[0], 16, endpoint=False),
        *_TABLE_LOG_A,
        *(_TABLE_LOG_A[-2] * 0.5 ** np.arange(1, 25)),
    ]
)
"""The nodes of the integration."""

# Radau IIA of order 5. The equation for Gamma is stiff, and this method is L-stable.
_STAGES = np.array([(4 - np.sqrt(6)) / 10, (4 + np.sqrt(6)) / 10, 1])
_POWERS = np.arange(1, 4)
_TABLEAU = (_STAGES[:, None] ** _POWERS / _POWERS) @ np.linalg.inv(
    np.vander(_STAGES, increasing=True)
)


class Perturbations(NamedTuple):
    """Of one wavenumber at `LOG_A`, with Phi_- = 1 at the first node."""

    weyl: Float[Array, " a"]
    curvature: Float[Array, " a"]


def anisotropic_stress(
    c: Cosmology, g0: Scalar, c_g: Scalar = 0.01, c_Gamma: Scalar = 1.0
) -> PowerRatio:
    """Compute the factor by which the stress changes the linear spectrum of the Weyl potential.

    Args:
        c: An unsplit cosmology with `w0` and `wa`. Every argument may be traced.
        g0: The stress today on large scales, in [-1, 1].
        c_g: The stress vanishes for c_g k / (a H) >> 1. It is in [1e-3, 10].
        c_Gamma: Dark energy is smooth for c_Gamma k / (a H) >> 1. It is in [0.01, 10].

    Returns:
        A table for `TwoPointModel(..., power_ratio=...)`, over 1e-4 <= k <= 10 h/Mpc and z <= 10.
        For g0 = -1, 1 + g vanishes today as k goes to 0, so it is held constant below that k.

    Raises:
        OutOfRangeError: A concrete input is out of range. Traced inputs give NaN.
        ValueError: `c` has a split, or a `dark_energy` or `growth` plug-in.
    """
    return PowerRatio(_K, np.expm1(-_TABLE_LOG_A), _compute_ratio(c, g0, c_g, c_Gamma))


def _get_limits(c: Cosmology, g0: Scalar, c_g: Scalar, c_Gamma: Scalar) -> list[Limit]:
    if c.dark_energy is not None or c.growth is not None or c.is_split:
        raise ValueError(
            "The anisotropic stress takes an unsplit cosmology with w0 and wa, and no plug-in for"
            " `dark_energy` or `growth`."
        )
    context = "of the anisotropic stress."
    return [
        *growth_limits(c, 0.0),
        Limit("g0", g0, -1, 1, context),
        Limit("c_g", c_g, 1e-3, 10, context),
        Limit("c_Gamma", c_Gamma, 0.01, 10, context),
    ]


@jit_with_range_checks(_get_limits)
def _compute_ratio(c: Cosmology, g0: Scalar, c_g: Scalar, c_Gamma: Scalar) -> Array:
    weyl = jnp.vectorize(
        lambda k, g: integrate_perturbations(c, k, g, c_g, c_Gamma).weyl, signature="(),()->(a)"
    )(as_float(_K), jnp.array([[g0], [0.0]]))
    stressed, smooth = weyl[..., np.searchsorted(LOG_A, _TABLE_LOG_A)]
    return (stressed / smooth).T ** 2


def integrate_perturbations(
    c: Cosmology, k: Scalar, g0: Scalar, c_g: Scalar, c_Gamma: Scalar
) -> Perturbations:
    """Integrate one wavenumber in h/Mpc from the growing mode of the matter era."""
    k_H2_today = (k * HUBBLE_DISTANCE) ** 2
    N_scale = 1 + k_H2_today  # The state is (N / N_scale, U, Gamma), which suits float32.

    def compute_terms(state: Values, log_a: Array) -> tuple[Array, Perturbations]:
        """The state's derivative by ln(a), and the potentials. Both are linear in the state."""
        N, U, Gamma, a = state[0] * N_scale, state[1], state[2], jnp.exp(log_a)
        w = c.w0 + c.wa * (1 - a)
        # Of dark energy's density over matter's, relative to today.
        log_root = -1.5 * ((c.w0 + c.wa) * log_a - c.wa * jnp.expm1(log_a))
        Omega = c.Omega_m / (c.Omega_m + (1 - c.Omega_m) * jnp.exp(2 * log_root))
        k_H2, log_H_prime = k_H2_today * a * Omega / c.Omega_m, -1.5 * (1 + w * (1 - Omega))
        cutoff = c_g**2 * k_H2
        g, f = g0 * jnp.exp(log_root) / (1 + cutoff), 0.4 * g0 * jnp.exp(log_root)
        # The barrier prevents XLA from reassociating the sum, which would lose the small terms.
        one_plus_g = (
            cutoff + g0 * jnp.expm1(log_root) + jax.lax.optimization_barrier(as_float(1 + g0))
        ) / (1 + cutoff)
        g_prime = g * (2 * (1 + log_H_prime) * cutoff / (1 + cutoff) - 1.5 * w)
        weyl = (1.5 * Omega * (N + 3 * U) - k_H2 * Gamma) / (k_H2 + 4.5 * Omega * one_plus_g)
        drag = 1.5 * ((g + f * one_plus_g) * Omega - (1 + w) * (1 - Omega))
        source, damping = ((g_prime - 2 * g) * weyl - drag * U) / one_plus_g, 1 + c_Gamma**2 * k_H2
        derivatives = [
            -k_H2 / N_scale * U,
            (g - 1) * weyl + log_H_prime * U,
            source / damping - damping * Gamma,
        ]
        return jnp.stack(derivatives), Perturbations(weyl, one_plus_g * weyl - U)

    def advance(state: Array, step: tuple[Array, Array]) -> tuple[Array, Array]:
        """One Radau step. The equations are linear, so the stages solve one linear system."""
        log_a, width = step
        matrices = jax.vmap(lambda x: compute_terms(jnp.eye(3), x)[0])(log_a)
        coupling = width * as_float(_TABLEAU)[:, None, :, None] * jnp.moveaxis(matrices, 0, 1)
        system = jnp.eye(9) - coupling.reshape(9, 9)
        row_scale = jax.lax.stop_gradient(jnp.abs(system).max(axis=1))
        state = jnp.linalg.solve(system / row_scale[:, None], jnp.tile(state, 3) / row_scale)[-3:]
        return state, state

    density = k_H2_today * np.exp(LOG_A[0]) / (1.5 * c.Omega_m)
    initial, widths = jnp.array([(density + 5) / N_scale, -2 / 3, 0]), np.diff(LOG_A)
    steps = as_float(LOG_A[:-1, None] + widths[:, None] * _STAGES), as_float(widths)
    states = jnp.vstack([initial, jax.lax.scan(advance, initial, steps)[1]])
    return compute_terms(states.T, as_float(LOG_A))[1]
