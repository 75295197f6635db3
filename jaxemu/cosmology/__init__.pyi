from .background import (
    angular_diameter_distance,
    comoving_distance,
    comoving_volume,
    comoving_volume_element,
    hubble_ratio,
    luminosity_distance,
)
from .cmb import cmb_spectra
from .dark_energy import CPL, DarkEnergy, TwoBins
from .gravity import DarkEnergyMu, ModifiedGrowth
from .growth import growth_factor, growth_rate
from .modifier import CosmologyModifier
from .named import from_params
from .parameters import Cosmology
from .power.baryons import Baryons
from .power.emulated_nonlinear import EmulatedNonlinearPower
from .power.linear import linear_power
from .power.nonlinear import EuclidEmulator2, Halofit, HMcode, NonlinearPower
from .power.nonlinear_spectrum import nonlinear_power
from .power.tabulated import TabulatedPower
from .power.variance import S8, sigma8, sigma_R
from .recombination import acoustic_angle, sound_horizon

__all__ = [
    "CPL",
    "S8",
    "Baryons",
    "Cosmology",
    "CosmologyModifier",
    "DarkEnergy",
    "DarkEnergyMu",
    "EmulatedNonlinearPower",
    "EuclidEmulator2",
    "HMcode",
    "Halofit",
    "ModifiedGrowth",
    "NonlinearPower",
    "TabulatedPower",
    "TwoBins",
    "acoustic_angle",
    "angular_diameter_distance",
    "cmb_spectra",
    "comoving_distance",
    "comoving_volume",
    "comoving_volume_element",
    "from_params",
    "growth_factor",
    "growth_rate",
    "hubble_ratio",
    "linear_power",
    "luminosity_distance",
    "nonlinear_power",
    "sigma8",
    "sigma_R",
    "sound_horizon",
]
