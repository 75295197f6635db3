"""The halo counts measured in the Aemulus simulations (DeRose et al. 2019)."""

from typing import Any

import numpy as np

from jaxemu._core.names import require_known
from jaxemu._io import datasets
from jaxemu.halos.calibration.simulations import Box
from jaxemu.halos.calibration.suite_files import Suite

_PARTICLE_MASS_PER_OMEGA_M = 3.513e10 / 0.3
_COLUMNS = ["omega_b", "omega_cdm", "w0", "n_s", "ln10As", "H0", "N_eff"]
_SCALE_FACTORS = (0.25, 0.333333, 0.5, 0.540541, 0.588235, 0.645161, 0.714286, 0.8, 0.909091, 1.0)
_FINE_SCALE_FACTORS = (
    *(0.165913, 0.246189, 0.323199, 0.486149, 0.513345, 0.564651, 0.612689),
    *(0.683156, 0.761728, 0.804340, 0.849337, 0.896850, 0.934222, 1.0),
)


def _create_suite(
    table: str, stem: str, a: tuple[float, ...] = _SCALE_FACTORS, **others: Any
) -> Suite:
    settings: dict[str, Any] = {"columns": [*_COLUMNS, "-"], "side": 1050, **others}
    return Suite(
        cosmologies=f"{table}_box_cosmologies.txt",
        fixed={"m_nu": 0.0},
        redshifts=[1 / x - 1 for x in a],
        counts=f"mass_functions/{stem}_Z{{snapshot}}.txt",
        covariance=f"mass_functions/{stem}_Z{{snapshot}}_cov.txt",
        jackknife_regions=512,
        **settings,
    )


SUITES = {
    "training": _create_suite("building", "building_boxes/Box{box:03d}/Box{box:03d}"),
    "test": _create_suite("test", "test_boxes/combined/TestBox{box:03d}/TestBox{box:03d}"),
    "large": _create_suite(
        "test",
        "medium_boxes/Medbox_mf_{box:03d}-000",
        side=3000,
        boxes=[0, 2, 4, 6],
        mass_range=(3e14, 1e17),
    ),
    "highres": _create_suite(
        "highres",
        "highres_boxes/HRBox{box:03d}/HRBox{box:03d}",
        _FINE_SCALE_FACTORS,
        side=400,
        boxes=[11, 14],
        columns=_COLUMNS,
    ),
}


def aemulus_boxes(suite: str) -> list[Box]:
    """Read one suite of the Aemulus simulations, downloading its files on first use.

    Args:
        suite: "training" has 40 boxes. "test" has 7, each the mean of five. "large" has four of 3
            Gpc/h, above 3e14 Msun/h. "highres" has boxes 11 and 14, of 400 Mpc/h.

    Returns:
        The boxes, with masses in Msun/h.

    Raises:
        ValueError: `suite` is unknown, or a file's hash does not match.
        OSError: The download fails, or `JAXEMU_DATA` lacks a file.
    """
    require_known([suite], SUITES, "suite")
    return SUITES[suite].read(lambda name: datasets.fetch("aemulus", f"aemulus_data/{name}"))


def resolution_correction(box: Box) -> np.ndarray:
    """The fraction by which each count of a training or test box was corrected for resolution."""
    particles = box.mean_mass / (_PARTICLE_MASS_PER_OMEGA_M * box.cosmology.Omega_m)
    return np.exp(-(np.log10(particles) - 0.25402) / 0.55696)
