"""The Delta chi^2 figures of docs/accuracy.md. Run as `python -m benchmarks.accuracy`."""

from dataclasses import replace

import jax
import numpy as np

from benchmarks.lsst import FIDUCIAL, NAMES, RANGES, random_rows
from jaxemu import load
from tests.lensing.lsst import cocoa_params, cosmolike_model
from tests.references import cocoa, delta_chi2


def show(name, first, second, masked=True):
    chi2 = delta_chi2(first, np.asarray(second)[..., : first.shape[-1]], masked)
    figures = f"median {np.median(chi2):.2g}, mean {np.mean(chi2):.2g}, worst {np.max(chi2):.2g}"
    print(f"{name:52}{figures}, above 0.2: {np.mean(chi2 > 0.2):.1%}")


def fisher_errors(model, at, flat_priors):
    survey = model.survey
    slopes = np.array(list(jax.jit(jax.jacfwd(model))(at).values()), float)[:, survey.kept]
    fisher = slopes @ np.linalg.solve(survey.covariance[survey.kept][:, survey.kept], slopes.T)
    gaussian = {"dz": 0.002**-2, "m": 0.005**-2}
    priors = [gaussian.get(n.split("_")[0], flat_priors * 12 / np.ptp(RANGES[n]) ** 2) for n in at]
    return np.sqrt(np.diag(np.linalg.inv(fisher + np.diag(priors))))


for group, nonlinear in (("ee2", "ee2"), ("split_ee2", "ee2"), ("halofit", "halofit")):
    show(
        f"exact, CoCoA {group}",
        cosmolike_model(nonlinear)(cocoa_params(group)),
        cocoa(f"{group}/dv"),
    )
params, exact = cocoa_params("ee2"), load("lsst_y1_3x2pt").exact
show("exact, doubled grids", cosmolike_model()(params), cosmolike_model(accuracy=2.0)(params))
show(
    "built-in survey, files",
    replace(cosmolike_model(), survey=exact.survey)(params),
    cosmolike_model()(params),
)
show("the emulators' teacher, CoCoA ee2", exact(params), cocoa("ee2/dv"))

drawn = dict(zip(NAMES, random_rows(5000, seed=7).T, strict=True))
slow = {name: x for name, x in drawn.items() if not name.startswith(("b_", "m_"))}
truth, truth_drawn = exact(slow), exact(drawn)
for name in ("lsst_y1_shear", "lsst_y1_3x2pt"):
    emulator = load(name)
    show(name, emulator(slow), truth)
    show(f"{name}, bias and m drawn", emulator(drawn), truth_drawn)
    show(f"{name}, unmasked", emulator(slow), truth, masked=False)
    show(f"{name}, shear unmasked", emulator(slow)[:, :780], truth, masked=False)
    show(f"{name}, CoCoA ee2", emulator(params), cocoa("ee2/dv"))
    at = FIDUCIAL | {"Omega_m_growth": 0.3166, "w0": -1.0, "w_growth": -1.0} | emulator.defaults
    at = {n: at[n] for n in sorted(at) if "w" in emulator.survey.probes or not n.startswith("b_")}
    for flat in (True, False):
        ratio = fisher_errors(emulator, at, flat) / fisher_errors(emulator.exact, at, flat)
        print(f"Fisher errors, flat priors counted: {flat}: worst {np.abs(ratio - 1).max():.2%}")
papers = {name: x for name, x in slow.items() if name not in ("w0", "w_growth")}
show("lsst_y1_shear_transformer", load("lsst_y1_shear_transformer")(papers), exact(papers))
show("lsst_y1_shear on the same", load("lsst_y1_shear")(papers), exact(papers))
