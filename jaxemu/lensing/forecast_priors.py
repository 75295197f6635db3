"""Table 1 of Zhong et al. (2024)."""

from collections.abc import Collection

from jaxemu._core.names import require_known
from jaxemu.lensing.lsst_y1 import FIDUCIAL_COSMOLOGY
from jaxemu.priors import Normal, Prior, Uniform

LSST_Y1_COSMOLOGY = FIDUCIAL_COSMOLOGY | {"Omega_m_growth": FIDUCIAL_COSMOLOGY["Omega_m"]}
"""The fiducial. Nuisance parameters have theirs in the survey."""

_SHIFT = Normal(0.0, 0.002, -0.0066, 0.0066)  # The emulators end at 3.3 sigma.


def _each_bin(kind: str, prior: Prior) -> dict[str, Prior]:
    return {f"{kind}_{index}": prior for index in range(1, 6)}


_GROUPS: dict[str, dict[str, Prior]] = {
    "shear": {
        "Omega_m": Uniform(0.24, 0.4),
        "Omega_m_growth": Uniform(0.24, 0.4),
        "Omega_b": Uniform(0.04, 0.06),
        "h": Uniform(0.61, 0.73),
        "n_s": Uniform(0.92, 1.0),
        "ln10As": Uniform(2.84, 3.21),
        "A_IA": Uniform(-5, 5),
        "eta_IA": Uniform(-5, 5),
        **_each_bin("dz_source", _SHIFT),
        **_each_bin("m", Normal(0.0, 0.005)),
    },
    "lenses": _each_bin("dz_lens", _SHIFT) | _each_bin("b", Uniform(0.8, 3)),
    "baryons": dict.fromkeys(["Q_1", "Q_2"], Uniform(-100, 100)),
    "w": dict.fromkeys(["w0", "w_growth"], Uniform(-1.3, -0.7)),
    "tau": {"tau": Uniform(0.01, 0.2)},
}


def lsst_y1_priors(extra: Collection[str] = ()) -> dict[str, Prior]:
    """The priors of cosmic shear in split LCDM, plus any of "lenses", "baryons", "w" and "tau"."""
    require_known(extra, _GROUPS, "group of parameters")
    return {name: prior for group in ("shear", *extra) for name, prior in _GROUPS[group].items()}
