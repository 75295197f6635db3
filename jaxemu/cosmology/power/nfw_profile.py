"""The Fourier transform of a truncated NFW profile."""

from functools import partial, reduce

import jax
import jax.numpy as jnp
import numpy as np
import scipy
from jax import Array

from jaxemu._core.frozen import cache_frozen
from jaxemu._core.numerics import Values

_MIN_PHASE = 0.02  # Of k times the radius. Below it the transform is 1 to within 2e-5.


def nfw_window(x: Values, concentration: Values, max_phase: float = np.inf) -> Array:
    """u at x = k r_s, which is 1 at k = 0, to 1e-4.

    Its oscillations are damped where k times the radius exceeds `max_phase`, to prevent aliasing.
    """
    x = jnp.maximum(x, _MIN_PHASE / concentration)
    mass = jnp.log1p(concentration) - concentration / (1 + concentration)
    return _compute_profile(x, concentration * x, max_phase) / mass


@partial(jax.custom_jvp, nondiff_argnums=(2,))
def _compute_profile(x: Array, phase: Array, max_phase: float) -> Array:
    return _compute_core(x)[0] + _compute_truncation(x + phase, phase, max_phase)[0]


@_compute_profile.defjvp
def _differentiate_profile(
    max_phase: float, primals: tuple[Array, Array], tangents: tuple[Array, Array]
) -> tuple:
    (x, phase), (dx, dphase) = primals, tangents
    (core, by_x), (edge, by_sum, by_phase) = (
        _compute_core(x),
        _compute_truncation(x + phase, phase, max_phase),
    )
    # Without the barrier, XLA would compute these afresh for each of their uses.
    value, by_x, by_phase = jax.lax.optimization_barrier(
        (core + edge, by_x + by_sum, by_sum + by_phase)
    )
    return value, by_x * dx + by_phase * dphase


def _compute_core(x: Array) -> tuple[Array, Array]:
    """g(x) and its slope."""
    h, g = _compute_auxiliary(x)
    return g, h


def _compute_truncation(y: Array, phase: Array, max_phase: float) -> tuple[Array, Array, Array]:
    """What the truncation adds, and its slopes by both arguments."""
    # On a CPU, XLA's own sine and cosine are not vectorised, and cost ten times these.
    turns = phase / (2 * np.pi)
    (h, g), (sine, cosine) = (
        _compute_auxiliary(y),
        _evaluate_polynomials(_fit_polynomials()[1], 2 * (turns - jnp.round(turns))),
    )
    fade = 1 / (1 + (phase / max_phase) ** 4)
    value = (h * sine - g * cosine) * fade
    by_phase = (h * cosine + g * sine) * fade - 4 * value * (1 - fade) / phase
    return value, ((1 / y**2 - g) * sine - h * cosine) * fade, by_phase


def _compute_auxiliary(x: Array) -> tuple[Array, Array]:
    """f(x) - 1 / x and g(x), for the auxiliary functions f and g of the sine integral."""
    h, g = _evaluate_polynomials(_fit_polynomials()[0], 2 * jnp.sqrt(x / (2 + x)) - 1)
    return h / (x * (2 + x) ** 2), g / (2 + x) ** 2 + jnp.log1p(1 / x**2) / 2


def _evaluate_polynomials(polynomials: np.ndarray, t: Array) -> list[Array]:
    return [reduce(lambda total, term: total * t + term, row[::-1].tolist()) for row in polynomials]


@cache_frozen()
def _fit_polynomials() -> np.ndarray:
    """Polynomials on [-1, 1]: of f and g with their limits taken out, and of sin and cos(pi t)."""
    t = np.cos(np.linspace(0.02, np.pi - 0.02, 200))
    x = 2 / (4 / (1 + t) ** 2 - 1)
    both = np.exp(-1j * x) * scipy.special.exp1(-1j * x)  # g + i f
    remainders = (2 + x) ** 2 * np.array([x * both.imag - 1, both.real - np.log1p(1 / x**2) / 2])
    rows = np.vstack([remainders, np.sin(np.pi * t), np.cos(np.pi * t)])
    return np.polynomial.polynomial.polyfit(t, rows.T, 12).T.reshape(2, 2, -1)
