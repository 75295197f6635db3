import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxemu import Cosmology, OutOfRangeError, lensing
from jaxemu.lensing.covariances import terms
from tests.cosmologies import FIDUCIAL

Z = np.linspace(0, 1.5, 61)
START = {"mean_z": 0.6, "area_deg2": 4000.0, "density": 2.0, "shape_noise": 0.3, "Omega_m": 0.3}


class ToyPower(eqx.Module):
    """A spectrum that compiles much faster than the emulator."""

    def log_power(self, c, log_k, z, cold):
        shape = log_k - 1.85 * jnp.log1p((jnp.exp(log_k) / (0.1 * c.Omega_m)) ** 2)
        return np.log(2e6) + shape - 2 * jnp.log1p(z)[:, None]

    def limits(self, c, z):
        return []


def compute_terms(x):
    sources = lensing.RedshiftBins(Z, [Z * jnp.exp(-(((Z - x["mean_z"]) / 0.15) ** 2) / 2)])
    survey = lensing.Survey(
        sources=sources,
        observables=[lensing.Observable("EE", lensing.Bandpowers([50, 200, 900]), ("source",) * 2)],
        area_deg2=x["area_deg2"],
        source_density=x["density"],
        shape_noise=x["shape_noise"],
    )
    model = lensing.TwoPointModel(survey, nonlinear="linear")
    return lensing.covariance(
        model, Cosmology(**FIDUCIAL | {"Omega_m": x["Omega_m"]}, power=ToyPower())
    )


def compute_log_variances(log_factors):
    x = {name: START[name] * jnp.exp(y) for name, y in zip(START, log_factors, strict=True)}
    return jnp.log(jnp.array([term[0, 0] for term in compute_terms(x)]))


def test_derivatives_match_finite_differences_in_float32():
    # Forward mode compiles several times faster than a batch of gradients.
    differentiate = jax.jit(lambda x, dx: jax.jvp(compute_log_variances, (x,), (dx,)))
    for direction in np.eye(5):
        upper, lower = (differentiate(x * direction, direction)[0] for x in (0.01, -0.01))
        actual = differentiate(np.zeros(5), direction)[1]
        np.testing.assert_allclose(actual, (upper - lower) / 0.02, rtol=0.01, atol=1e-3)
        assert abs(actual[0]) > 0.1
    for index in (1, 4):  # The area, and Omega_m.
        assert np.isnan(differentiate(3 * np.eye(5)[index], np.ones(5))).all()


def test_batch_of_gradients_can_be_traced():
    compute_jacobians = jax.vmap(jax.jacrev(compute_log_variances))
    assert jax.eval_shape(compute_jacobians, np.zeros((2, 5))).shape == (2, 3, 5)


def test_reading_the_gaussian_term_does_not_trace_the_halo_model(monkeypatch):
    monkeypatch.delattr(terms, "tabulate_halos")
    assert jax.eval_shape(lambda x: compute_terms(x).gaussian, START).shape == (2, 2)


@pytest.mark.parametrize(("name", "value"), [("area_deg2", 5e4), ("shape_noise", -0.3)])
def test_concrete_size_out_of_range_is_named_under_jit(name, value):
    with pytest.raises(OutOfRangeError, match=f"{name} = {value:g}"):
        jax.eval_shape(lambda x: compute_terms(x | {name: value}), START)
