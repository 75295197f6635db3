"""Every public prediction, small and ten times the usual size, through each way of calling it."""

import multiprocessing
import os
import sys
import time
from concurrent.futures import ProcessPoolExecutor

import jax
import numpy as np
from timing import peak_memory, seconds, with_gradient

from jaxemu import Cosmology, cosmology, halos, lensing, likelihoods, load

os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # Several processes share a GPU.

NAMES = ("Omega_m", "Omega_b", "h", "n_s", "ln10As")
ROWS = np.array([0.291, 0.047, 0.701, 0.958, 3.07]) * np.random.default_rng(7).uniform(
    0.98, 1.02, (4096, 5)
)
RELATION = {"mor_ln_amplitude": 3.6, "mor_slope": 0.75, "mor_scatter": 0.3, "tau": 0.06}


def of_params(function):
    def call(x):
        params = dict(zip(NAMES, x, strict=True)) | RELATION
        return function({name: value for name, value in params.items() if name in function.ranges})

    return call


def on_grid(function, low, high, **options):
    def build(large):
        points, z = (
            np.geomspace(low, high, 1000 if large else 30),
            np.linspace(0, 2, 10 if large else 3),
        )
        return lambda x: function(Cosmology(*x), points, z, **options)

    return build


def distances(large):
    z = np.linspace(0.01, 3, 10_000 if large else 30)
    return lambda x: cosmology.comoving_distance(Cosmology(*x), z)


def cmb(large):
    ell = np.linspace(2, 2508, 25_000 if large else 30)
    return lambda x: cosmology.cmb_spectra(Cosmology(*x), 0.06, ell)["TT"]


def clusters(large):
    survey = halos.ClusterSurvey(
        5000, np.linspace(0.2, 1, 21 if large else 3), np.geomspace(20, 200, 11 if large else 4)
    )
    model = halos.ClusterCounts(survey)
    counts = of_params(model)(ROWS[0])[: np.prod(survey.shape)]
    return of_params(likelihoods.ClusterLikelihood(model, counts))


def two_point(large):
    z, count = np.linspace(0, 3, 300), 10 if large else 2
    sources, lenses = (
        lensing.RedshiftBins.from_smail(
            z0=0.25, alpha=0.9, edges=np.linspace(0.2, top, count + 1), scatter=scatter, z=z
        )
        for top, scatter in ((2.2, 0.05), (1.2, 0.03))
    )
    survey = lensing.Survey(sources=sources, lenses=lenses, theta_edges=np.geomspace(3, 400, 31))
    return of_params(lensing.TwoPointModel(survey, magnification=np.ones(count)))


def emulated_likelihood(large):
    model = load("lsst_y1_3x2pt" if large else "lsst_y1_shear")
    return of_params(likelihoods.TwoPointLikelihood(model, of_params(model)(ROWS[0])))


def external(small, large):
    return lambda is_large: of_params(*likelihoods.external(large if is_large else small))


FEATURES = {
    "distances": distances,
    "linear power": on_grid(cosmology.linear_power, 1e-3, 10),
    **{
        name: on_grid(cosmology.nonlinear_power, 1e-3, 10, model=name)
        for name in ("halofit", "ee2", "hmcode2020_feedback")
    },
    "CMB spectra": cmb,
    "mass function": on_grid(halos.mass_function().dndlnM, 1e12, 1e15),
    "mass function, 500c": on_grid(halos.mass_function(mass_definition="500c").dndlnM, 1e12, 1e15),
    "cluster likelihood": clusters,
    "exact 3x2pt": two_point,
    "emulated likelihood": emulated_likelihood,
    "supernovae, BAO": external("pantheon", "desi_dr2"),
    "plik-lite": external("plik_lite_35_396", "plik_lite"),
}


def measure(name, large, turn):
    start = time.perf_counter()
    function = FEATURES[name](large)
    assert np.isfinite(function(ROWS[0].tolist())).all()
    first, singles = time.perf_counter() - start, list(jax.device_put(ROWS[:64]))
    batch = 256 if jax.default_backend() == "cpu" else len(ROWS)
    cases = {
        "plain": (function, ROWS[:64].tolist()),
        "jit": (jax.jit(function), singles),
        "grad": (jax.jit(with_gradient(function)), singles),
        "vmap": (jax.jit(jax.vmap(function)), [jax.device_put(ROWS[:batch])]),
    }
    results = [jax.block_until_ready(call(arguments[0])) for call, arguments in cases.values()]
    np.testing.assert_allclose(
        results[-1][0], results[0], rtol=1e-3, atol=1e-3 * abs(results[0]).max()
    )
    with turn:
        times = seconds(cases, budget=0.03)
    times["vmap"] /= batch
    cells = [f"{float(f'{1e6 * x:.3g}'):g}" for x in times.values()]
    cells += [f"{first:.1f}", f"{peak_memory():.0f}"]
    return f"| {name} | {'large' if large else 'small'} | {' | '.join(cells)} |"


if __name__ == "__main__":
    print("| | size | plain, µs | jit | gradient | vmap | first call, s | peak MB |")
    context = multiprocessing.get_context("spawn")
    # With cores to spare, several processes compile at once. They take turns to be timed.
    workers, turn = max(os.cpu_count() // 3, 1), context.Manager().Lock()
    with ProcessPoolExecutor(workers, context, max_tasks_per_child=1) as fresh:
        jobs = [(name, large) for name in sys.argv[1:] or FEATURES for large in (False, True)]
        for job in [fresh.submit(measure, *job, turn) for job in jobs]:
            print(job.result(), flush=True)
