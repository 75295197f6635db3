"""The `external` entry of a config's `likelihoods`."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from jaxemu._core.schema import Section
from jaxemu.cosmology.modifier import CosmologyModifier
from jaxemu.likelihoods.base import Likelihood
from jaxemu.likelihoods.external_data import external
from jaxemu.model import Params


class ExternalSection(Section):
    """Supernovae, BAO, BBN and Planck, by the names that `likelihoods.external` takes."""

    type: Literal["external"]
    data: list[str] = Field(min_length=1)
    recentre: bool = False
    """Replace the measurements by their prediction at the fiducial."""

    def build(
        self, fiducial: Params | None, directory: Path, cosmology: CosmologyModifier | None = None
    ) -> list[Likelihood]:
        """The likelihoods. `fiducial` holds every parameter's value, if the config gives them."""
        if self.recentre and fiducial is None:
            raise ValueError("recentre needs a top-level `fiducial`")
        return external(*self.data, centre=fiducial if self.recentre else None, cosmology=cosmology)
