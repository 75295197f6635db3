"""Everything lowers for GPUs and TPUs, in float32 and without calling back into Python."""

import re
from contextlib import contextmanager
from dataclasses import replace
from unittest import mock

import jax
import numpy as np
import pytest

from jaxemu import cosmology, halos, lensing, likelihoods, load
from jaxemu._core import numerics
from tests.cosmologies import FIDUCIAL, PLANCK
from tests.halos import clusters
from tests.lensing import small
from tests.references import data

# Part of the key of every JAX cache, so that traces for the CPU and an accelerator never mix.
TRACED_BACKEND = jax.make_user_context(default_value="cpu")


@contextmanager
def simulate_backend(backend):
    """Trace the branches that `jax.default_backend()` selects on an accelerator."""
    with TRACED_BACKEND(backend), mock.patch("jax.default_backend", return_value=backend):
        yield


def of_cosmology(function, *arguments, **options):
    return lambda h: function(PLANCK.replace(h=h), *arguments, **options)


def of_params(function, params=FIDUCIAL):
    return lambda h: function(
        {n: x for n, x in (params | {"h": h}).items() if n in function.ranges}
    )


def external():
    data("planck_plik_lite")
    parts = [of_params(x, FIDUCIAL | {"tau": 0.06}) for x in likelihoods.external("All")]
    return lambda h: sum(part(h) for part in parts)


def cluster_likelihood():
    model = replace(clusters.MODEL, mass_function=halos.mass_function(mass_definition="500c"))
    return of_params(likelihoods.ClusterLikelihood(model, np.full(6, 100)), clusters.PARAMS)


CASES = {
    "background": lambda: of_cosmology(cosmology.luminosity_distance, 1.0),
    "growth": lambda: of_cosmology(cosmology.growth_rate, 1.0),
    **{
        name: lambda name=name: of_cosmology(cosmology.nonlinear_power, [1.0], [0.5], model=name)
        for name in ("ee2", "ee2_casarini", "hmcode2020_feedback")
    },
    "aemulus-2019": lambda: of_cosmology(halos.mass_function("aemulus-2019").dndlnM, 1e14, 0.5),
    "clusters": cluster_likelihood,
    "two_point": lambda: of_params(replace(small.MODEL, magnification=[1.0, 1.0])),
    "transformer": lambda: of_params(load("lsst_y1_shear_transformer")),
    "emulated likelihood": lambda: of_params(
        likelihoods.TwoPointLikelihood(load("lsst_y1_shear"), np.zeros(780)),
        lensing.LSST_Y1_COSMOLOGY,
    ),
    "external data": external,
    "gradient": lambda: jax.grad(of_cosmology(cosmology.sigma8)),
    "batch": lambda: lambda h: jax.vmap(of_cosmology(cosmology.sigma8))(h * np.ones(10**6)),
}


@pytest.mark.parametrize("build", CASES.values(), ids=CASES)
def test_lowering_needs_no_float64_callback_or_rounded_product(build):
    function = jax.jit(build())
    with simulate_backend("gpu"):
        text = jax.export.export(function, platforms=["cuda", "tpu"])(0.67).mlir_module()
    assert not re.findall(r"[x<]f64>|custom_call @\S*callback", text)
    products = re.findall(r"stablehlo.dot_general.*", text)
    assert products
    assert [line for line in products if "[HIGHEST, HIGHEST]" not in line] == []


@pytest.mark.parametrize("backend", ["gpu", "tpu"])
def test_an_accelerator_is_asked_for_its_highest_precision(backend):
    with simulate_backend(backend):
        text = jax.jit(lambda x: numerics.matmul(x, x)).lower(np.eye(2)).as_text()
    assert "HIGHEST" in text
