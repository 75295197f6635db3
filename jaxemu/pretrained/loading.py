"""Opening fitted models."""

from pkgutil import resolve_name
from typing import Any

from jaxemu._io.files import PathLike
from jaxemu._io.model_file import ModelFileError, locate, read_model

# By each module's `TRANSFORM`. They are names, so that a file imports only the module it needs.
_ASSEMBLERS = {
    "linear_power": "jaxemu.cosmology.power.emulated_power:EmulatedPower.from_file",
    "euclid_boost": "jaxemu.cosmology.power.euclid_boost:EuclidBoost.from_file",
    "recombination": "jaxemu.cosmology.recombination:from_file",
    "cmb": "jaxemu.cosmology.cmb:EmulatedSpectra.from_file",
    "lsst_y1_survey": "jaxemu.lensing.lsst_y1:from_file",
    "principal_components": "jaxemu.emulation.emulator:Emulator",
    "two_point": "jaxemu.pretrained.two_point_emulator:TwoPointEmulator.from_file",
    "mass_function": "jaxemu.halos.mass_functions.aemulus:FittedMassFunction",
    "aemulus-2019": "jaxemu.halos.mass_functions.aemulus_2019:Aemulus2019.from_file",
}


def load(name: PathLike) -> Any:
    """Load a pretrained model by its name, or a model file by its path.

    Args:
        name: A name such as "lsst_y1_3x2pt" or "aemulus", or the path of an HDF5 model file.

    Returns:
        The object that the file holds: an `Emulator` or an emulator of two-point functions, which
        are `Model`s, or a `MassFunction`, a `Survey` or the emulator behind a spectrum.

    Raises:
        FileNotFoundError: `name` is neither a pretrained model nor a file.
        ModelFileError: The file is corrupt, is not a model, or needs a newer jaxemu.
    """
    path = locate(name)
    file = read_model(path)
    if file.transform not in _ASSEMBLERS:
        raise ModelFileError(f"{path} needs the transform {file.transform!r}. Upgrade jaxemu.")
    return resolve_name(_ASSEMBLERS[file.transform])(file)
