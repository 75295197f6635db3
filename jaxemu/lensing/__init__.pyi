from .angular_spectra import angular_power
from .baryons import baryon_effects
from .covariances.terms import covariance
from .cuts import linear_scale_cuts, scale_cuts
from .feedback import PowerRatio
from .forecast_priors import LSST_Y1_COSMOLOGY, lsst_y1_priors
from .layout import Observable
from .redshifts import RedshiftBins
from .statistics.bandpowers import Bandpowers, LinearStatistic
from .statistics.base import TwoPointStatistic
from .statistics.correlation_function import CorrelationFunction
from .survey import Survey
from .tracers.alignments import NLA, TATT, Alignments, PerBinAlignments
from .tracers.base import KernelTerm, RadialTables, Tracer
from .tracers.bias import GalaxyBias, LinearBias
from .tracers.cmb_lensing import CMBLensing
from .tracers.galaxies import GalaxyTracer, NumberCounts, WeakLensing
from .tracers.photo_z import (
    DistributionTable,
    PhotoZErrors,
    PhotoZModes,
    PhotoZShift,
    PhotoZStretch,
)
from .two_point import TwoPointModel
from .weyl import anisotropic_stress

__all__ = [
    "LSST_Y1_COSMOLOGY",
    "NLA",
    "TATT",
    "Alignments",
    "Bandpowers",
    "CMBLensing",
    "CorrelationFunction",
    "DistributionTable",
    "GalaxyBias",
    "GalaxyTracer",
    "KernelTerm",
    "LinearBias",
    "LinearStatistic",
    "NumberCounts",
    "Observable",
    "PerBinAlignments",
    "PhotoZErrors",
    "PhotoZModes",
    "PhotoZShift",
    "PhotoZStretch",
    "PowerRatio",
    "RadialTables",
    "RedshiftBins",
    "Survey",
    "Tracer",
    "TwoPointModel",
    "TwoPointStatistic",
    "WeakLensing",
    "angular_power",
    "anisotropic_stress",
    "baryon_effects",
    "covariance",
    "linear_scale_cuts",
    "lsst_y1_priors",
    "scale_cuts",
]
