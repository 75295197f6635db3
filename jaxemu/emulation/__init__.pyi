from .emulator import Emulator
from .generation.designs import Design, Gaussian
from .generation.driver import generate
from .generation.importing import import_arrays
from .generation.training_set import TrainingSet, read_training_set
from .reexports import ModelFile, ModelFileError, read_model, write_model
from .regression.architectures import (
    GaussianProcess,
    InputGroup,
    SeparablePolynomial,
)
from .regression.descent import Descent
from .regression.networks import MLP, ResMLP, Transformer
from .training.driver import train
from .validation import Validation, validate

__all__ = [
    "MLP",
    "Descent",
    "Design",
    "Emulator",
    "Gaussian",
    "GaussianProcess",
    "InputGroup",
    "ModelFile",
    "ModelFileError",
    "ResMLP",
    "SeparablePolynomial",
    "TrainingSet",
    "Transformer",
    "Validation",
    "generate",
    "import_arrays",
    "read_model",
    "read_training_set",
    "train",
    "validate",
    "write_model",
]
