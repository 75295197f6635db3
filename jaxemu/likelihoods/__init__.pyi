from .acoustic_scale import AcousticDistances, bao, bbn
from .base import Likelihood
from .clusters import ClusterLikelihood, MeanMasses
from .external_data import external
from .gaussian import GaussianLikelihood
from .modified import with_cosmology
from .planck import planck_low_ell, plik_lite
from .standard_candles import hubble_diagram, supernovae
from .two_point import TwoPointLikelihood

__all__ = [
    "AcousticDistances",
    "ClusterLikelihood",
    "GaussianLikelihood",
    "Likelihood",
    "MeanMasses",
    "TwoPointLikelihood",
    "bao",
    "bbn",
    "external",
    "hubble_diagram",
    "planck_low_ell",
    "plik_lite",
    "supernovae",
    "with_cosmology",
]
