"""Outputs of `euclidemu2` at random points, so that tests run where it is not installed.

Regenerate them with `python -m tests.cosmology.euclid_boost_reference`.
"""

from importlib.metadata import version
from pathlib import Path

import numpy as np

from jaxemu.cosmology.power.euclid_boost import SIMULATED_RANGES
from jaxemu.emulation import Design
from jaxemu.pretrained.euclid_boost import package_log_boost, package_wavenumbers

PATH = Path(__file__).with_suffix(".txt")
Z = np.array([0, 0.8, 2.9])
_COLUMNS = Design(ranges=SIMULATED_RANGES, size=6, method="uniform", seed=101).points()
POINTS = [{name: float(x[row]) for name, x in _COLUMNS.items()} for row in range(6)]


def read_reference():
    """Return k in h/Mpc, and ln B with shape (point, z, k)."""
    k, *log_boost = np.loadtxt(PATH).T
    return k, np.reshape(log_boost, (len(POINTS), len(Z), len(k)))


if __name__ == "__main__":
    table = np.vstack([package_wavenumbers(), *(package_log_boost(x, Z) for x in POINTS)])
    header = f"euclidemu2 {version('euclidemu2')}: k in h/Mpc, then ln B by point and redshift"
    np.savetxt(PATH, table.T[::20], "%.6g", header=header)
