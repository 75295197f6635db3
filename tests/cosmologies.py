"""Cosmologies that many tests share, and their twins in CCL."""

import itertools

import numpy as np
import pytest
from scipy.stats import qmc

from jaxemu import Cosmology

FIDUCIAL = {"Omega_m": 0.3166, "Omega_b": 0.0493, "h": 0.6732, "n_s": 0.9649, "ln10As": 3.045}
PLANCK = Cosmology(**FIDUCIAL)
WHOLE_RANGE = {
    "Omega_m": (0.1, 0.9),
    "Omega_b": (0.025, 0.07),
    "h": (0.55, 0.91),
    "n_s": (0.8, 1.2),
    "ln10As": (1.0, 5.5),
    "w0": (-2.0, -0.33),
    "wa": (-2.0, 1.0),
    "m_nu": (0.0, 0.6),
    "N_eff": (2.0, 4.5),
}
TABLE_1 = {
    **dict.fromkeys(["Omega_m", "Omega_m_growth"], (0.24, 0.4)),
    **dict.fromkeys(["w0", "w_growth"], (-1.3, -0.7)),
    **dict.fromkeys(["A_IA", "eta_IA"], (-5, 5)),
    **{f"dz_{kind}_{i}": (-0.0066, 0.0066) for kind in ("source", "lens") for i in range(1, 6)},
    **{"Omega_b": (0.04, 0.06), "ln10As": (2.84, 3.21), "n_s": (0.92, 1), "h": (0.61, 0.73)},
}


def corners_and_sobol(ranges, size=64):
    """Columns with the corners of the box, or a seeded draw of 512 of them, and interior points."""
    if len(ranges) <= 9:
        corners = np.array(list(itertools.product((0, 1), repeat=len(ranges))))
    else:
        corners = np.random.default_rng(0).integers(2, size=(512, len(ranges)))
    unit = np.vstack([corners, qmc.Sobol(len(ranges), rng=0).random(size)])
    return {
        n: low + (high - low) * u
        for (n, (low, high)), u in zip(ranges.items(), unit.T, strict=True)
    }


def whole_range_batch():
    """Corners and interior points; those beyond a joint limit are moved onto it."""
    c = Cosmology(**corners_and_sobol(WHOLE_RANGE))
    max_early_w = np.minimum(-0.2, -0.048 / c.Omega_m)
    return c.replace(
        wa=np.minimum(c.wa, max_early_w - c.w0), Omega_b=np.minimum(c.Omega_b, 0.6 * c.Omega_cb)
    )


def ccl_twin(c, **options):
    """The same cosmology in CCL, given our linear spectrum so that only later steps differ."""
    ccl = pytest.importorskip("pyccl")
    from jaxemu.cosmology import linear_power

    k, a = np.geomspace(1e-4, 2e3, 1200), np.linspace(1 / 7, 1, 60)
    power = np.asarray(linear_power(c, k, 1 / a - 1), float) / c.h**3
    return ccl.CosmologyCalculator(
        Omega_c=c.Omega_cdm,
        Omega_b=c.Omega_b,
        h=c.h,
        n_s=c.n_s,
        A_s=1e-10 * np.exp(c.ln10As),
        w0=c.w0,
        wa=c.wa,
        Neff=c.N_eff,
        pk_linear={"a": a, "k": k * c.h, "delta_matter:delta_matter": power},
        **options,
    )
