"""The `survey` of a two-point entry in a config."""

from pathlib import Path
from typing import Annotated, Self

from pydantic import Discriminator, NonNegativeInt, PositiveFloat, Tag, model_validator

from jaxemu._core.names import suggestion
from jaxemu._core.schema import Section
from jaxemu.formats.surveys import PUBLIC_SURVEYS, public_survey, read_survey
from jaxemu.lensing.redshifts import RedshiftBins
from jaxemu.lensing.survey import Survey

PerBin = PositiveFloat | list[PositiveFloat] | None

_FILE_PATHS = {"scale_cuts", "nz_file"}
_FILE_OPTIONS = {"section", "covmat_name", "theta_unit", "ggl_exclude"}


class SurveySection(Section):
    """A survey `file`, or else n(z) tables of `sources` and `lenses` for a forecast."""

    file: str | None = None
    scale_cuts: str | None = None
    """The ini file that goes with a CosmoSIS file."""
    section: str | None = None
    covmat_name: str | None = None
    nz_file: str | None = None
    """A 2pt FITS or SACC file with the n(z) of a CosmoSIS file."""
    theta_unit: str | None = None
    """The unit of a SACC file's angles."""
    ggl_exclude: list[tuple[NonNegativeInt, NonNegativeInt]] | None = None
    """The [lens, source] pairs, counted from 0, that a CosmoLike data set leaves out."""
    sources: str | None = None
    """A table of n(z). It replaces that of a CosmoSIS `file`, as does `lenses`."""
    lenses: str | None = None
    theta_edges: list[PositiveFloat] | None = None
    area_deg2: PositiveFloat | None = None
    source_density: PerBin = None
    lens_density: PerBin = None
    shape_noise: PerBin = None

    @model_validator(mode="after")
    def _check_choices(self) -> Self:
        if self.file is not None:
            return self
        if self.sources is None and self.lenses is None:
            raise ValueError("give either a file, or n(z) tables as sources and lenses")
        if self.theta_edges is None:
            raise ValueError("n(z) tables need theta_edges")
        for key in self.model_dump(include={*_FILE_PATHS, *_FILE_OPTIONS}, exclude_none=True):
            raise ValueError(f"{key} goes with a file, and not with n(z) tables alone")
        return self

    def build(self, directory: Path) -> Survey:
        """The survey. Paths are relative to `directory`."""
        noise = {"area_deg2", "source_density", "lens_density", "shape_noise"}
        sizes = self.model_dump(include=noise, exclude_none=True)
        sources, lenses = (
            None if name is None else RedshiftBins.from_file(directory / name)
            for name in (self.sources, self.lenses)
        )
        edges = self.theta_edges
        if self.file is None:
            return Survey(sources=sources, lenses=lenses, theta_edges=edges or (), **sizes)
        paths = self.model_dump(include=_FILE_PATHS, exclude_none=True)
        options = self.model_dump(include=_FILE_OPTIONS) | {
            k: directory / x for k, x in paths.items()
        }
        survey = read_survey(
            directory / self.file, theta_edges=edges, sources=sources, lenses=lenses, **options
        )
        return survey.replace(**sizes, covariance=survey.covariance)


SurveyEntry = Annotated[
    Annotated[str, Tag("<name>")] | Annotated[SurveySection, Tag("<keys>")],
    Discriminator(lambda value: "<name>" if isinstance(value, str) else "<keys>"),
]
"""A public survey's name, the path of a file, or a `SurveySection`."""


def open_survey(entry: str | SurveySection, directory: Path) -> Survey:
    """The survey that a `SurveyEntry` describes."""
    if isinstance(entry, SurveySection):
        return entry.build(directory)
    if entry.lower() in PUBLIC_SURVEYS:
        return public_survey(entry.lower())
    if not (directory / entry).is_file():
        raise ValueError(
            f"survey: there is no file {directory / entry}, nor a public survey of that name."
            f" {suggestion(entry, PUBLIC_SURVEYS)}"
        )
    return read_survey(directory / entry)
