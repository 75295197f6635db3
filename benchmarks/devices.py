"""How far an accelerator's predictions are from the CPU's, over the whole of Table 1."""

import jax
import numpy as np
from lsst import of_vector, random_rows

from jaxemu import Cosmology, halos, lensing, load

ROWS, SURVEY = random_rows(256), lensing.Survey.lsst_y1()
M, Z = np.geomspace(1e13, 3e15, 100), np.linspace(0, 2, 10)


def differences(function):
    """Of single calls and of a batch on the default device, from a batch on the CPU."""
    with jax.default_device(jax.devices("cpu")[0]):
        on_cpu = np.asarray(jax.vmap(function)(ROWS), float)
    single = jax.jit(function)
    return np.array([[single(row) for row in ROWS], jax.vmap(function)(ROWS)]) - on_cpu


def log_abundance(p):
    return halos.mass_function().log_dndlnM(Cosmology(*map(p.get, FIELDS)), M, Z)


FIELDS = ("Omega_m", "Omega_b", "h", "n_s", "ln10As", "w0")
print(f"{jax.devices()[0].device_kind} against the CPU, at worst:")
models = {name: load(name) for name in ("lsst_y1_3x2pt", "lsst_y1_shear")}
models |= {"exact": models["lsst_y1_3x2pt"].exact, "beyond Limber": lensing.TwoPointModel(SURVEY)}
for name, model in models.items():
    worst = max(model.survey.chi2(rows).max() for rows in differences(of_vector(model)))
    print(f"{name}: Delta chi^2 = {worst:.1e}")
    assert worst < 1e-3
print(f"ln(dn/dlnM): {np.abs(differences(of_vector(log_abundance))).max():.1e}")
