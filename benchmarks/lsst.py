"""The 30 parameters of Table 1 in Zhong et al. (2024)."""

import numpy as np

FIDUCIAL = {"Omega_m": 0.3166, "Omega_b": 0.0493, "h": 0.6732, "n_s": 0.9649, "ln10As": 3.045}
RANGES = {
    **dict.fromkeys(["Omega_m", "Omega_m_growth"], (0.24, 0.4)),
    **dict.fromkeys(["w0", "w_growth"], (-1.3, -0.7)),
    **{"Omega_b": (0.04, 0.06), "ln10As": (2.84, 3.21), "n_s": (0.92, 1), "h": (0.61, 0.73)},
    **dict.fromkeys(["A_IA", "eta_IA"], (-5, 5)),
    **{f"dz_{kind}_{i}": (-0.0066, 0.0066) for kind in ("source", "lens") for i in range(1, 6)},
    **{f"m_{i}": (-0.0165, 0.0165) for i in range(1, 6)},
    **{f"b_{i}": (0.8, 3) for i in range(1, 6)},
}
NAMES = list(RANGES)


def random_rows(count, seed=0):
    return np.random.default_rng(seed).uniform(
        *np.transpose(list(RANGES.values())), (count, len(NAMES))
    )


def of_vector(model):
    return lambda x: model(dict(zip(NAMES, x, strict=True)))
