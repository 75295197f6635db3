from . import cosmology, emulation, halos, inference, interop, lensing, likelihoods, plots, priors
from ._core.ranges import OutOfRangeError
from .config.loading import load_analysis
from .cosmology.parameters import Cosmology
from .model import FunctionModel, Model
from .parameters import Component, Parameter
from .pretrained.loading import load
from .pretrained.two_point_emulator import TwoPointEmulator

__all__ = [
    "Component",
    "Cosmology",
    "FunctionModel",
    "Model",
    "OutOfRangeError",
    "Parameter",
    "TwoPointEmulator",
    "cosmology",
    "emulation",
    "halos",
    "inference",
    "interop",
    "lensing",
    "likelihoods",
    "load",
    "load_analysis",
    "plots",
    "priors",
]
