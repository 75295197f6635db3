"""The LSST-Y1 forecast of Zhong et al. (2024), section 2 and Table 1."""

from collections.abc import Mapping
from functools import cache

import numpy as np

from jaxemu._io.model_file import PRETRAINED_DIRECTORY, ModelFile, read_model
from jaxemu.lensing.redshifts import RedshiftBins
from jaxemu.lensing.survey import Survey

TRANSFORM = "lsst_y1_survey"

FIDUCIAL_COSMOLOGY = {
    "Omega_m": 0.3166,
    "Omega_b": 0.0493,
    "h": 0.6732,
    "n_s": 0.9649,
    "ln10As": 3.045,
}

# The paper's n(z) are Monte Carlo histograms, which CosmoLike reads half a row too high. The
# edges and scatters are fitted to them as it reads them, so the shift is part of this survey.
_SHIFT = 0.0058333
_SOURCE_EDGES = (0.19853, 0.43183, 0.63046, 0.85118, 1.19215, 5.47)
_LENS_EDGES = (0.1982, 0.42005, 0.58331, 0.74661, 0.94521, 1.20167)

_QUANTUM = 2.0**-22  # Of the stored Cholesky factor of the correlation matrix.


def bare_survey() -> Survey:
    """The survey without scale cuts, a covariance or baryon effects."""
    z = np.linspace(_SHIFT, 3.5 - _SHIFT, 300)
    sources = RedshiftBins.from_smail(
        z0=0.191, alpha=0.87, scatter=0.05007, edges=_SOURCE_EDGES, z=z
    )
    lenses = RedshiftBins.from_smail(z0=0.26, alpha=0.94, scatter=0.03006, edges=_LENS_EDGES, z=z)
    return Survey(
        sources=RedshiftBins(z + _SHIFT, sources.n),
        lenses=RedshiftBins(z + _SHIFT, lenses.n),
        theta_edges=np.geomspace(2.5, 900, 27).tolist(),
        fiducial={"A_IA": 0.5, "b_1": 1.73, "b_2": 1.65, "b_3": 1.61, "b_4": 1.93, "b_5": 2.12},
        area_deg2=12300.0,
        source_density=2.252406,
        lens_density=3.592707,
        shape_noise=0.26,
    )


def pack_covariance(covariance: np.ndarray) -> dict[str, np.ndarray]:
    """Arrays for a model file. Rounding a Cholesky factor cannot lose positive definiteness."""
    errors = np.sqrt(np.diag(covariance))
    factor = np.linalg.cholesky(covariance / np.outer(errors, errors))
    rounded = np.round(factor[np.tril_indices_from(factor)] / _QUANTUM).astype(np.int32)
    # Folding the sign into the lowest bit leaves the high bytes zero, which then compress away.
    folded = (rounded << 1) ^ (rounded >> 31)
    return {"errors": errors, "factor": folded}


def unpack_covariance(arrays: Mapping[str, np.ndarray]) -> np.ndarray:
    """The covariance that `pack_covariance` stored."""
    errors, folded = arrays["errors"], arrays["factor"]
    factor = np.zeros((len(errors), len(errors)))
    factor[np.tril_indices_from(factor)] = _QUANTUM * ((folded >> 1) ^ -(folded & 1))
    factor *= errors[:, None]
    return factor @ factor.T


def from_file(file: ModelFile) -> Survey:
    """The survey with the mask, the covariance and the baryon effects in a model file."""
    stored = {name: file.arrays[name] for name in ("mask", "baryon_effects")}
    return bare_survey().replace(covariance=unpack_covariance(file.arrays), **stored)


@cache
def shipped_survey() -> Survey:
    """The survey that comes with the package."""
    return from_file(read_model(PRETRAINED_DIRECTORY / "lsst_y1_survey.h5"))
