"""The base class of users' parametrised extensions of a cosmology."""

from abc import abstractmethod
from typing import ClassVar

from jaxemu.cosmology.parameters import Cosmology
from jaxemu.model import Params
from jaxemu.parameters import Component


class CosmologyModifier(Component):
    """A w(a), a linear spectrum or a modified growth, with parameters of its own.

    A subclass implements `apply`, and declares its parameters in `get_parameters`. Models take it
    as their field `cosmology`.
    """

    allow_standard_cmb: ClassVar[bool] = False
    """Whether the CMB may ignore the plug-ins `power` and `growth`, which it otherwise refuses.

    Its spectra then have the standard primordial spectrum, lensing and integrated Sachs-Wolfe
    effect, with the modified background.
    """

    @abstractmethod
    def apply(self, c: Cosmology, params: Params) -> Cosmology:
        """Return the modified cosmology, usually `c.replace(dark_energy=, power= or growth=)`.

        Args:
            c: The cosmology of the standard parameters. For a model of distances alone, the
                fields that it does not take, such as `n_s`, are NaN.
            params: The values of the parameters in `get_parameters`.
        """
