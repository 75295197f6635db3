"""Values, gradients and Hessians along random directions, at corners and inside each range."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxemu import Cosmology, cosmology, halos, load
from tests.cosmologies import PLANCK, TABLE_1, corners_and_sobol, whole_range_batch
from tests.lensing import small

WIDE = {name: x[::12] for name, x in whole_range_batch().as_dict().items()}
NARROW = {name: x[::12] for name, x in corners_and_sobol(TABLE_1).items()}
COSMOLOGIES = {name: x for name, x in NARROW.items() if name in PLANCK.as_dict() and name != "w0"}

CASES = {
    "distances": (lambda p: cosmology.luminosity_distance(Cosmology(**p), [1e-3, 1500]), WIDE),
    "recombination": (lambda p: cosmology.sound_horizon(Cosmology(**p)), WIDE),
    "hmcode": (
        lambda p: cosmology.nonlinear_power(
            Cosmology(**p), 1, [0, 10], model="hmcode2020_feedback"
        ),
        WIDE,
    ),
    "aemulus": (
        lambda p: halos.mass_function().log_dndlnM(Cosmology(**p), [1e10, 3e16], [0, 5]),
        WIDE,
    ),
    "cmb": (lambda p: cosmology.cmb_spectra(Cosmology(**p), 0.01, [2, 2508])["TE"], COSMOLOGIES),
    "shear": (replace(small.MODEL, probes=["xi_minus"], nonlinear="ee2"), COSMOLOGIES),
    "emulator": (load("lsst_y1_3x2pt"), NARROW),
}


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", [name for name in CASES if name != "hmcode"])  # In benchmarks/.
def test_second_derivatives_are_finite(name, dtype):
    with jax.enable_x64(dtype == "float64"):
        assert_finite_second_derivatives(*CASES[name])


def assert_finite_second_derivatives(function, points):
    rng = np.random.default_rng(0)
    directions = {name: rng.normal(size=len(x)) for name, x in points.items()}

    def compute_hvp(point, direction):
        return jax.jvp(jax.value_and_grad(lambda p: jnp.sum(function(p))), (point,), (direction,))

    results = jax.jit(lambda *rows: jax.lax.map(lambda row: compute_hvp(*row), rows))(
        points, directions
    )
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(results))


def test_a_figure_of_merit_has_the_gradient_of_its_values(float64):
    def log_distances(x, z):
        return jnp.log(cosmology.luminosity_distance(PLANCK.replace(Omega_m=x[0], w0=x[1]), z))

    def merit(design):
        jacobian = jax.jacfwd(log_distances)(design[:2], design[2:])
        return jnp.linalg.slogdet(jacobian.T @ jacobian)[1]

    design, compute_value_and_gradient = (
        np.array([0.3, -0.9, 0.2, 0.7, 1.5]),
        jax.jit(jax.value_and_grad(merit)),
    )
    differences = [
        compute_value_and_gradient(design + step)[0] - compute_value_and_gradient(design - step)[0]
        for step in 1e-5 * np.eye(5)
    ]
    np.testing.assert_allclose(
        compute_value_and_gradient(design)[1], np.array(differences) / 2e-5, rtol=1e-5
    )
