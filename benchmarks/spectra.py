"""Distances and spectra for a new cosmology at each call, against jax-cosmo and CAMB."""

import camb
import jax
import jax_cosmo
import numpy as np
from timing import report, seconds

from jaxemu import Cosmology, cosmology

K, Z, ELL = np.geomspace(1e-3, 10, 200), np.linspace(0, 2, 10), np.arange(2, 2509)
ROWS = np.array([0.291, 0.047, 0.701, 0.958, 3.07]) * np.random.default_rng(7).uniform(
    0.98, 1.02, (20, 5)
)


def twin(x):
    return jax_cosmo.Cosmology(x[0] - x[1], x[1], x[2], x[3], x[4] / 3.75, 0.0, -1.0, 0.0)


def in_camb(x, **options):
    densities = {"ombh2": x[1] * x[2] ** 2, "omch2": (x[0] - x[1]) * x[2] ** 2}
    primordial = {"ns": x[3], "As": 1e-10 * np.exp(x[4])}
    return camb.get_results(camb.set_params(H0=100 * x[2], **densities, **primordial, **options))


def jax_cosmo_power(power):
    return jax.jit(lambda x: jax.vmap(lambda a: power(twin(x), K, a))(1 / (1 + Z)))


def our_power(model):
    return jax.jit(lambda x: cosmology.nonlinear_power(Cosmology(*x), K, Z, model=model))


hmcode = {"halofit_version": "mead2020_feedback", "NonLinear": "NonLinear_pk", "WantCls": False}
PAIRS = {
    "distances, jax-cosmo": (
        jax.jit(lambda x: jax_cosmo.background.radial_comoving_distance(twin(x), 1 / (1 + Z))),
        jax.jit(lambda x: cosmology.comoving_distance(Cosmology(*x), Z)),
    ),
    "linear power, jax-cosmo": (
        jax_cosmo_power(jax_cosmo.power.linear_matter_power),
        our_power("linear"),
    ),
    "halofit, jax-cosmo": (
        jax_cosmo_power(jax_cosmo.power.nonlinear_matter_power),
        our_power("halofit"),
    ),
    "HMcode, CAMB": (
        lambda x: in_camb(x, redshifts=Z[::-1], kmax=10, **hmcode).get_matter_power_spectrum()[2],
        our_power("hmcode2020_feedback"),
    ),
    "CMB, CAMB": (
        lambda x: in_camb(
            x, tau=0.06, lmax=2508, lens_potential_accuracy=1
        ).get_lensed_scalar_cls(),
        jax.jit(lambda x: cosmology.cmb_spectra(Cosmology(*x), 0.06, ELL)),
    ),
}
for name, (theirs, ours) in PAIRS.items():
    report(seconds({name: (theirs, ROWS), "  jaxemu": (ours, ROWS)}, budget=0.05), {}, name)
