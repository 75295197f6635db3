"""The linear spectrum's error against CLASS on its two joint limits, for docs/accuracy.md.

Run as `python -m benchmarks.linear_power_limits`. It needs the `train` extra.
"""

import numpy as np

from jaxemu import Cosmology
from jaxemu._core.ranges import are_constraints_satisfied
from jaxemu.cosmology.power.emulated_power import (
    MAX_BARYON_FRACTION,
    MAX_WEIGHTED_EARLY_W,
    RANGES,
    load_pretrained_power,
)
from tests.cosmology.reference_spectra import compute_error_against_class

POINT_COUNT = 14


def move_to_baryon_limit(c):
    return c.replace(Omega_m=c.Omega_b / MAX_BARYON_FRACTION + c.Omega_nu)


def move_to_dark_energy_limit(c):
    return c.replace(Omega_m=MAX_WEIGHTED_EARLY_W / (c.w0 + c.wa))


def draw_cosmology(rng, move_to_limit):
    """Draw a valid cosmology on a limit, with the other parameters concentrated at their bounds."""
    ranges = {name: bounds for name, bounds in RANGES.items() if not name.endswith("growth")}
    while True:
        params = {n: low + (high - low) * rng.beta(0.3, 0.3) for n, (low, high) in ranges.items()}
        c = move_to_limit(Cosmology(**params))
        if are_constraints_satisfied(load_pretrained_power().limits(c, 0.0)):
            return c


def compute_errors(c):
    """Return the rms and the maximum of |P / P_CLASS - 1| over both fields, z and k."""
    error = compute_error_against_class(c)
    return np.sqrt(np.mean(error**2)), np.abs(error).max()


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    for move_to_limit in (move_to_baryon_limit, move_to_dark_energy_limit):
        points = [draw_cosmology(rng, move_to_limit) for _ in range(POINT_COUNT)]
        rms, worst = np.transpose([compute_errors(c) for c in points])
        print(
            f"{move_to_limit.__name__}: rms {np.sqrt(np.mean(rms**2)):.2%}, worst {worst.max():.2%}"
        )
    # The largest error found: on both limits, with the largest neutrino fraction and N_eff.
    corner = Cosmology(0.1, 0.05, 0.55, 1.0, 3.0, w0=-0.33, wa=-0.15, m_nu=0.6, N_eff=4.5)
    rms, worst = compute_errors(corner.replace(Omega_b=MAX_BARYON_FRACTION * corner.Omega_cb))
    print(f"both limits: rms {rms:.2%}, worst {worst:.2%}")
