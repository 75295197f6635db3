"""Scale-independent growth from its ODE: Eq. 10 of Zhong et al. (2024).

With G = D / a and primes for d/dln(a),

    G'' + (4 + H'/H) G' + [3 + H'/H - 3/2 mu(a) Omega_m(a) (1 - f_nu)] G = 0.

The background holds matter and dark energy but no radiation, and neutrinos do not cluster.
mu is 1 unless the cosmology has a `growth` plug-in.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree
from jax.typing import ArrayLike

from jaxemu._core.numerics import Scalar, Values, as_float, with_forward_jacobian
from jaxemu._core.ranges import Limit, jit_with_range_checks
from jaxemu._core.splines import SplineGrid
from jaxemu.cosmology.dark_energy import DarkEnergy, matter_fraction
from jaxemu.cosmology.parameters import Cosmology

START_Z = 1000.0
SPLIT_MATCHING_Z = 10.0
"""Where the two sides of the growth-geometry split have the same amplitude."""
GROWTH_TO_GEOMETRY = {"Omega_m_growth": "Omega_m", "w_growth": "w0"}
"""The parameter that each growth parameter replaces on the growth side of a split."""

MU_RANGE = (-1.0, 5.0)

TIME = SplineGrid((1 + START_Z) ** -0.25, 1.0, 41)  # Nodes in a^(1/4).


def growth_limits(c: Cosmology, z: Scalar | Values) -> list[Limit]:
    """What the growth ODE requires."""
    context = "of the growth ODE, which starts when matter dominates."
    sides = {"w0 + wa": c.as_cpl(), "w_growth + wa": c.growth_side().as_cpl()}
    return [
        *c.limits(),
        *(Limit(name, side.w0 + side.wa, -6, -0.1, context) for name, side in sides.items()),
        Limit("z", z, 0, START_Z, context),
        *_get_mu_limits(c.growth_side()),
    ]


def _get_mu_limits(c: Cosmology) -> list[Limit]:
    if c.growth is None:
        return []
    mu = _compute_mu(c, as_float(TIME.nodes**4))
    early = "of the growth ODE, which starts from general relativity."
    return [
        Limit("mu(a)", mu, *MU_RANGE, "of the growth ODE."),
        Limit(f"mu at z = {START_Z:g}", mu[0], 0.99, 1.01, early),
    ]


def _compute_mu(c: Cosmology, a: Array) -> Array:
    assert c.growth is not None
    return jnp.broadcast_to(as_float(c.growth.mu(c.replace(power=None), a)), a.shape)


@jit_with_range_checks(growth_limits)
def growth_factor(c: Cosmology, z: ArrayLike) -> Array:
    """Compute the scale-independent linear growth factor.

    Args:
        c: Cosmology with scalar parameters. The result follows its split and its `growth`.
        z: Redshifts in [0, 1000].

    Returns:
        D(z) / D(0), with the shape of `z`.

    Raises:
        OutOfRangeError: A concrete input is out of range. Traced inputs give NaN.
    """
    log_G = log_growth_table(c.growth_side())
    return jnp.exp(at_redshifts(log_G - log_G[-1], as_float(z))) / (1 + as_float(z))


@jit_with_range_checks(growth_limits)
def growth_rate(c: Cosmology, z: ArrayLike) -> Array:
    """Compute the scale-independent linear growth rate.

    Args:
        c: Cosmology with scalar parameters. The result follows its split and its `growth`.
        z: Redshifts in [0, 1000].

    Returns:
        f = dln(D) / dln(a), with the shape of `z`.

    Raises:
        OutOfRangeError: A concrete input is out of range. Traced inputs give NaN.
    """
    return 1 + at_redshifts(_solve(c.growth_side())[1, 0], as_float(z))


def log_growth_ratio(
    c: Cosmology, reference: Cosmology, z: Values, matching_z: float = START_Z
) -> Array:
    """ln(G / G_reference), with both scaled to agree at `matching_z`. Splits are ignored."""
    log_G, log_G_reference = _solve(c, reference)[0]
    difference = log_G - log_G_reference
    return at_redshifts(difference, z) - at_redshifts(difference, np.asarray(matching_z))


def compute_log_modified_growth(c: Cosmology, z: Values) -> Array:
    """Compute ln(G / G in general relativity), at equal early amplitude. A split is ignored."""
    return log_growth_ratio(c, c.replace(growth=None), z)


def log_growth_table(c: Cosmology) -> Array:
    """ln(G) at the nodes of `TIME`, which is 0 at the first. A split is ignored."""
    return _solve(c)[0, 0]


def at_redshifts(values: Array, z: Values) -> Array:
    """Interpolate `values` whose last axis is the nodes of `TIME`."""
    return TIME.interpolate(values, (1 + z) ** -0.25)


class _Background(NamedTuple):
    Omega_m: Scalar
    clustering_fraction: Scalar
    dark_energy: DarkEnergy
    modified: Cosmology | None
    """The whole cosmology, only if it has a `growth` plug-in: each leaf enlarges the Jacobian."""


def _solve(*cosmologies: Cosmology) -> Array:
    """ln(G) and its derivative at the nodes, with shape (2, cosmologies, nodes)."""
    backgrounds = [
        _Background(
            c.Omega_m,
            c.Omega_cb / c.Omega_m,
            c.equation_of_state,
            None if c.growth is None else c.replace(power=None),
        )
        for c in cosmologies
    ]
    return _solve_backgrounds(jax.tree.map(as_float, backgrounds))


@jax.jit  # A nonlinear spectrum solves the ODE several times, but then traces it only once.
def _solve_backgrounds(backgrounds: list[_Background]) -> Array:
    flat, unravel = ravel_pytree(backgrounds)
    return with_forward_jacobian(lambda x: _integrate(unravel(x)))(flat)


def _integrate(backgrounds: list[_Background]) -> Array:
    """`_solve` by one Runge-Kutta step over every interval at once.

    The equation is linear, so a step from the identity gives an interval's transfer matrix. Unlike
    `diffeqsolve`, this has no step limit to hit, compiles fast, and has derivatives of any order.
    """
    import diffrax

    log_a = 4 * np.log(TIME.nodes)
    widths = np.diff(log_a)

    def compute_derivative(fraction: Scalar | Values, state: Array, _: Any) -> Array:
        a = jnp.exp(log_a[:-1] + fraction * widths)
        friction, source = jnp.stack([_compute_coefficients(b, a) for b in backgrounds], axis=1)
        return jnp.stack([state[1], -friction * state[1] - source * state[0]]) * widths

    identity = jnp.tile(jnp.eye(2)[..., None, None], (len(backgrounds), len(widths)))
    solver, term = diffrax.Bosh3(scan_kind="bounded"), diffrax.ODETerm(compute_derivative)
    step = (term, as_float(0), as_float(1), identity, None)
    transfer = solver.step(*step, solver.init(*step), made_jump=False)[0]
    # Running products of the matrices, doubling their span at each pass.
    transfer = jnp.concatenate([identity[..., :1], transfer], axis=-1)
    for span in 2 ** np.arange(int(np.log2(len(widths))) + 1):
        earlier = jnp.concatenate([identity[..., :span], transfer[..., :-span]], axis=-1)
        transfer = jnp.sum(transfer[:, :, None] * earlier, axis=1)
    start = jnp.stack([_compute_growing_mode(b) for b in backgrounds], axis=1)
    G, G_prime = jnp.sum(transfer * start[..., None], axis=1)
    return jnp.stack([jnp.log(G), G_prime / G])


def _compute_coefficients(b: _Background, a: Array) -> Array:
    Omega_m = matter_fraction(b.Omega_m, b.dark_energy, a)
    log_H_prime = -1.5 * (1 + b.dark_energy.w(a) * (1 - Omega_m))
    source = 1.5 * Omega_m * b.clustering_fraction
    if b.modified is not None:
        source *= _compute_mu(b.modified, a)
    return jnp.stack([4 + log_H_prime, 3 + log_H_prime - source])


def _compute_growing_mode(b: _Background) -> Array:
    a = as_float(1 / (1 + START_Z))
    Omega_de = 1 - matter_fraction(b.Omega_m, b.dark_energy, a)
    return jnp.stack([jnp.ones(()), -0.6 * (1 - b.dark_energy.w(a)) * Omega_de])
