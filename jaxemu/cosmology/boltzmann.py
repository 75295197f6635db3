"""CLASS as a simulator, for training and testing. Predictions never import it."""

from collections.abc import Mapping
from functools import cache
from importlib import resources
from typing import Any

import numpy as np
import scipy

from jaxemu._core.extras import optional_import
from jaxemu.cosmology import constants

TRAINING_K = np.geomspace(1e-4, 100, 1201)
"""Wavenumbers of `whole_spectrum` in h/Mpc."""

N_LARGE_SCALES = 941
"""How many of `TRAINING_K` are in `large_scale_spectrum`, which so ends at 5 h/Mpc."""

TRAINING_Z = np.interp(np.cos(np.linspace(0, np.pi, 16)), [-1, 1], [11**-0.5, 1]) ** -2 - 1
"""Redshifts of both simulators: Chebyshev points in sqrt(a) from z = 0 to 10."""

DEFAULTS = {"n_s": 1.0, "ln10As": 3.0, "w0": -1.0, "wa": 0.0, "m_nu": 0.06, "N_eff": 3.044}

_LENSING_MARGIN = 100  # Multipoles beyond those kept, on top of CLASS's own 500.


def helium_fraction(omega_b: float, N_eff: float) -> float:
    """Y_He from CLASS's BBN table, continued as a straight line in ln(omega_b) past its ends."""
    spline = _load_helium_table()
    knots = spline.get_knots()[0]
    log_omega_b, extra_species = np.log(omega_b), N_eff - 3.044
    inside = np.clip(log_omega_b, knots[0], knots[-1])
    # The table is noisy from row to row, so the slope is a secant over the last 5%.
    inward = inside + 0.05 * np.sign(knots.mean() - inside)
    value = spline.ev(inside, extra_species)
    slope = (value - spline.ev(inward, extra_species)) / (inside - inward)
    return float(value + slope * (log_omega_b - inside))


def run_class(params: Mapping[str, float], **settings: Any) -> Any:
    """Return a computed `classy.Class` for parameters named as in `Cosmology`."""
    p = DEFAULTS | dict(params)
    h2 = p["h"] ** 2
    omega_b, omega_nu = p["Omega_b"] * h2, p["m_nu"] / constants.NEUTRINO_EV_PER_OMEGA_H2
    inputs = {
        "h": p["h"],
        "omega_b": omega_b,
        "omega_cdm": p["Omega_m"] * h2 - omega_b - omega_nu,
        "n_s": p["n_s"],
        "A_s": 1e-10 * np.exp(p["ln10As"]),
        "T_cmb": constants.T_CMB,
        "N_ur": p["N_eff"],
        "YHe": helium_fraction(omega_b, p["N_eff"]),
    }
    if p["m_nu"] > 0:
        inputs |= {
            "N_ncdm": 1,
            "m_ncdm": p["m_nu"],
            "T_ncdm": constants.MASSIVE_NEUTRINO_TEMPERATURE,
            "N_ur": p["N_eff"] - constants.MASSIVE_NEUTRINO_N_EFF,
        }
    if (p["w0"], p["wa"]) != (-1, 0):
        inputs |= {"Omega_Lambda": 0, "w0_fld": p["w0"], "wa_fld": p["wa"]}
    solver = optional_import("classy", "train").Class()
    solver.set(inputs | settings)
    solver.compute()
    return solver


def class_log_power(
    params: Mapping[str, float], k: np.ndarray, z: np.ndarray, **precision: float
) -> np.ndarray:
    """ln P / (Mpc/h)^3 of CDM + baryons and of all matter, with shape (2, z, k); k in h/Mpc."""
    h = params["h"]
    limits = {"P_k_max_h/Mpc": max(k.max(), 1.0), "z_max_pk": max(z.max(), 1.0)}
    solver = run_class(params, output="mPk", **(limits | precision))
    massive = params.get("m_nu", DEFAULTS["m_nu"]) > 0
    spectra = [
        solver.get_pk_all(k * h, z, nonlinear=False, cdmbar=cold, interpolation_kind="cubic")
        for cold in (massive, False)
    ]
    return np.log(np.array(spectra) * h**3)


def whole_spectrum(params: Mapping[str, float]) -> np.ndarray:
    """`class_log_power` on the training grid, at CLASS's default precision."""
    return class_log_power(params, TRAINING_K, TRAINING_Z).astype(np.float32)


def large_scale_spectrum(params: Mapping[str, float]) -> np.ndarray:
    """`whole_spectrum` up to 5 h/Mpc, which costs an eighth as much.

    CLASS's k grid is finer and longer than by default, which leaves spline errors of 0.02% in the
    baryon wiggles and in the last interval.
    """
    precision = {"k_per_decade_for_bao": 90, "k_bao_width": 5, "P_k_max_h/Mpc": 7}
    k = TRAINING_K[:N_LARGE_SCALES]
    return class_log_power(params, k, TRAINING_Z, **precision).astype(np.float32)


def recombination(params: Mapping[str, float]) -> np.ndarray:
    """The redshifts of last scattering and of the drag epoch, and their sound horizons in Mpc."""
    names = ["z_rec", "z_d", "rs_rec", "rs_d"]
    solver = run_class(params)
    derived = solver.get_current_derived_parameters(names)
    return np.array([derived[name] for name in names])


def lensed_spectra(params: Mapping[str, float], ell_max: int, **precision: Any) -> np.ndarray:
    """Lensed D_ell of TT, TE and EE in muK^2, with shape (3, ell_max + 1). `params` has `tau`."""
    solver = run_class(
        params,
        output="tCl,pCl,lCl",
        lensing="yes",
        non_linear="halofit",
        tau_reio=params["tau"],
        l_max_scalars=ell_max + _LENSING_MARGIN,
        **precision,
    )
    spectra, ell = solver.lensed_cl(ell_max), np.arange(ell_max + 1)
    scale = ell * (ell + 1) / (2 * np.pi) * (1e6 * constants.T_CMB) ** 2
    return scale * np.array([spectra[name] for name in ("tt", "te", "ee")])


@cache
def _load_helium_table() -> Any:
    with (
        resources.files(optional_import("classy", "train")) / "external/bbn/sBBN_2025.dat"
    ).open() as stream:
        rows = [line for line in stream if line.strip() and not line.startswith("#")]
    n_omega_b, n_species = map(int, rows[0].split())
    omega_b, extra_species, helium = np.loadtxt(rows[1:]).T.reshape(3, n_species, n_omega_b)
    return scipy.interpolate.RectBivariateSpline(np.log(omega_b[0]), extra_species[:, 0], helium.T)
