"""Run as a module in a process with four CPU devices. Fails if a sharded batch is wrong."""

from contextlib import nullcontext
from functools import partial

import jax
import numpy as np

from jaxemu import cosmology, likelihoods
from jaxemu._core import batching
from tests.cosmologies import PLANCK
from tests.toys import Line

LINE = Line()
LIKELIHOOD = likelihoods.GaussianLikelihood(LINE, np.zeros(7), np.eye(7))
VALUES = np.linspace(0.25, 0.39, 24, dtype=np.float32)
PREDICTIONS = np.outer(VALUES, LINE.x)
CURVATURE = np.sum(LINE.x**2)


def compute_log_likelihood(slope):
    return LIKELIHOOD({"slope": slope})


def compute_hubble_ratio(Omega_m):
    return cosmology.hubble_ratio(PLANCK.replace(Omega_m=Omega_m, m_nu=0.0), 1.0)


def check_values(mesh):
    sharded = jax.device_put(VALUES, jax.NamedSharding(mesh, jax.P(mesh.axis_names)))
    for function, expected in [
        (lambda x: LINE({"slope": x, "offset": VALUES}), PREDICTIONS + VALUES[:, None]),
        (jax.vmap(lambda x: LINE({"slope": x})), PREDICTIONS),
        (
            jax.jit(jax.vmap(compute_log_likelihood)),
            LIKELIHOOD.log_normalisation - CURVATURE * VALUES**2 / 2,
        ),
        (jax.vmap(compute_hubble_ratio), np.sqrt(1 + 7 * VALUES)),
    ]:
        actual = function(sharded)
        np.testing.assert_allclose(actual, expected, rtol=1e-3, atol=1e-6)
        assert len(actual.addressable_shards[0].data) == len(VALUES) // mesh.size


def check_gradients(mesh):
    sharded = jax.device_put(VALUES, jax.NamedSharding(mesh, jax.P(mesh.axis_names)))
    for function in [
        jax.vmap(jax.grad(compute_log_likelihood)),
        jax.grad(lambda x: jax.vmap(compute_log_likelihood)(x).sum()),
    ]:
        np.testing.assert_allclose(function(sharded), -CURVATURE * VALUES, rtol=1e-5)


if __name__ == "__main__":
    assert jax.device_count() == 4
    batching._CPU_NUMBERS = 28  # Several chunks on each device.
    flat, square = jax.make_mesh((4,), ("batch",)), jax.make_mesh((2, 2), ("host", "device"))
    for mesh, context in [(flat, nullcontext), (square, partial(jax.set_mesh, square))]:
        with context():
            check_values(mesh)
    with jax.set_mesh(square):  # JAX itself requires this context for gradients.
        check_gradients(square)
