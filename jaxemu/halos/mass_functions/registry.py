"""Mass functions by name."""

from dataclasses import replace
from functools import cache
from pathlib import Path

from jaxemu._core.names import require_known
from jaxemu._io.files import PathLike
from jaxemu._io.model_file import PRETRAINED_DIRECTORY, read_model
from jaxemu.halos.mass_functions import aemulus
from jaxemu.halos.mass_functions.abundance_matching import AbundanceMatchedMassFunction
from jaxemu.halos.mass_functions.aemulus import FittedMassFunction
from jaxemu.halos.mass_functions.aemulus_2019 import Aemulus2019
from jaxemu.halos.mass_functions.base import MassFunction
from jaxemu.halos.mass_functions.tinker import Tinker08, Tinker10
from jaxemu.halos.overdensity import MassDefinition

NAMES = (FittedMassFunction.name, Aemulus2019.name, Tinker08.name, Tinker10.name)


def mass_function(
    name: PathLike = "aemulus", *, mass_definition: str = "200m", extrapolate: bool = False
) -> MassFunction:
    """Return a halo mass function.

    Args:
        name: "aemulus", "aemulus-2019", "tinker08", "tinker10", or the path of a fitted model.
        mass_definition: An overdensity relative to the mean ("200m", "500m") or the critical
            ("200c", "500c") density. Wherever the mass function is evaluated, it must be 200 to
            3200 times the mean density. "tinker10" has only "200m".
        extrapolate: Lets "aemulus-2019" predict beyond its simulations. The others always cover
            the whole range of the linear spectrum.

    Returns:
        The mass function, for masses in Msun/h.

    Raises:
        ValueError: The name or the mass definition is unknown or unsupported.
    """
    hmf = _load_builtin(str(name), extrapolate) if name in NAMES else _load_fitted(Path(name))
    definition = MassDefinition.from_name(mass_definition).name
    if definition == hmf.mass_definition:
        return hmf
    if isinstance(hmf, Tinker10):
        raise ValueError(
            f"{hmf.name!r} has the mass definition '200m' and cannot give {mass_definition!r}."
            f" Use {Tinker08.name!r} or {FittedMassFunction.name!r}."
        )
    if isinstance(hmf, Tinker08):
        return Tinker08(definition)
    return AbundanceMatchedMassFunction(hmf, definition)


@cache
def _load_builtin(name: str, extrapolate: bool) -> MassFunction:
    """One instance for each setting, so that its compiled code is reused."""
    if name == FittedMassFunction.name:
        return FittedMassFunction(read_model(PRETRAINED_DIRECTORY / "aemulus.h5"))
    if name == Aemulus2019.name:
        emulator = Aemulus2019.from_file(read_model(PRETRAINED_DIRECTORY / "aemulus-2019.h5"))
        return replace(emulator, extrapolate=extrapolate)
    return Tinker08() if name == Tinker08.name else Tinker10()


def _load_fitted(path: Path) -> FittedMassFunction:
    if not path.suffix and not path.is_file():
        require_known([str(path)], NAMES, "mass function")
    if (file := read_model(path)).transform != aemulus.TRANSFORM:
        raise ValueError(f"{path} does not hold a fitted mass function.")
    return FittedMassFunction(file)
