"""An outside simulator: the temperature spectrum of the CMB, from CAMB."""

import camb
import numpy as np

ELL = np.arange(30, 1000, 10)


def temperature_spectrum(params: dict[str, float]) -> np.ndarray:
    """Unlensed D_l in muK^2 at `ELL`."""
    settings = camb.set_params(
        H0=100 * params["h"],
        ombh2=params["omega_b"],
        omch2=params["omega_cdm"],
        ns=params["n_s"],
        As=1e-10 * np.exp(params["ln10As"]),
        mnu=0,
        tau=0.055,
        lmax=1100,
        DoLensing=False,
    )
    return camb.get_results(settings).get_unlensed_scalar_cls(CMB_unit="muK")[ELL, 0]
