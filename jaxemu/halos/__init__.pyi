from .bias import halo_bias
from .calibration.aemulus_data import aemulus_boxes
from .calibration.fitting import fit_mass_function
from .calibration.residuals import Residuals, compare
from .calibration.simulations import Box
from .calibration.suite_files import Suite
from .clusters.counts import ClusterCounts
from .clusters.requirements import LENSING_DEPTHS, LensingDepth, required_accuracy
from .clusters.survey import ClusterSurvey
from .conversion import convert_mass
from .mass_functions.base import MassFunction
from .mass_functions.registry import mass_function
from .nfw import concentration, nfw_transform
from .peaks import peak_height, sigma_M

__all__ = [
    "LENSING_DEPTHS",
    "Box",
    "ClusterCounts",
    "ClusterSurvey",
    "LensingDepth",
    "MassFunction",
    "Residuals",
    "Suite",
    "aemulus_boxes",
    "compare",
    "concentration",
    "convert_mass",
    "fit_mass_function",
    "halo_bias",
    "mass_function",
    "nfw_transform",
    "peak_height",
    "required_accuracy",
    "sigma_M",
]
