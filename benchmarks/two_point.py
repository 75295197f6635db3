"""All 1560 entries of LSST-Y1 from parameters, against CCL with an Eisenstein-Hu spectrum."""

import time

import jax
import numpy as np
import pyccl as ccl
from lsst import FIDUCIAL, NAMES, of_vector, random_rows
from timing import one_by_one, report, report_fresh_process, seconds, with_gradient

from jaxemu import lensing

SURVEY, BATCH = lensing.Survey.lsst_y1(), 256
ELL = np.unique(np.geomspace(2, 6e4, 200).round())


def with_ccl(row):
    p = dict(zip(NAMES, row, strict=True))
    c = ccl.Cosmology(
        Omega_c=p["Omega_m"] - p["Omega_b"],
        **{name: p[name] for name in ("Omega_b", "h", "n_s", "w0")},
        sigma8=0.81,
        transfer_function="eisenstein_hu",
    )
    z, ones = SURVEY.sources.z, np.ones(len(SURVEY.sources.z))
    tracers = [
        ccl.WeakLensingTracer(c, dndz=(z, n), ia_bias=(z, p["A_IA"] * ones))
        for n in SURVEY.sources.n
    ]
    tracers += [
        ccl.NumberCountsTracer(c, has_rsd=False, dndz=(z, n), bias=(z, 1.7 * ones))
        for n in SURVEY.lenses.n
    ]
    spectra, blocks = {}, []
    for probe, kind in zip(SURVEY.probes, ("GG+", "GG-", "NG", "NN"), strict=True):
        for a, b in SURVEY.layout.tracers(probe):
            if (a, b) not in spectra:
                spectra[a, b] = c.angular_cl(tracers[a], tracers[b], ELL)
            blocks.append(
                c.correlation(ell=ELL, C_ell=spectra[a, b], theta=SURVEY.theta / 60, type=kind)
            )
    return np.concatenate(blocks)


limber = lensing.TwoPointModel(SURVEY, limber=True)
ours, rows = of_vector(limber), random_rows(BATCH)
singles, batch = list(jax.device_put(rows)[:50]), [jax.device_put(rows)]
times = seconds(
    {
        "CCL": (with_ccl, rows),
        "plain call": (limber, [dict(zip(NAMES, row, strict=True)) for row in rows.tolist()]),
        "jit": (jax.jit(ours), singles),
        "jit, value and gradient": (jax.jit(with_gradient(ours)), singles),
        "jit, Jacobian in 30 parameters": (jax.jit(jax.jacfwd(ours)), singles),
        "jit, halofit": (
            jax.jit(of_vector(lensing.TwoPointModel(SURVEY, nonlinear="halofit", limber=True))),
            singles,
        ),
        "jit, beyond Limber": (jax.jit(of_vector(lensing.TwoPointModel(SURVEY))), singles),
        "in a compiled loop": (one_by_one(ours), batch),
        "vmap": (jax.jit(jax.vmap(ours)), batch),
    }
)
report(times, {"in a compiled loop": BATCH, "vmap": BATCH}, "CCL")

build = "from jaxemu.lensing import *; model = TwoPointModel(Survey.lsst_y1(), limber=True)"
report_fresh_process(f"{build}; model({FIDUCIAL})")
report_fresh_process(
    f"model({FIDUCIAL} | {{'h': numpy.linspace(0.62, 0.72, 100_000)}})",
    setup=f"import numpy; {build}",
    label="100,000 vectors, which fill 624 MB",
)
start = time.perf_counter()
lensing.covariance(limber, FIDUCIAL)
print(f"Covariance: {time.perf_counter() - start:.1f} s")
