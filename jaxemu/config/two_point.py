"""The `two_point` entry of a config's `likelihoods`."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import PositiveFloat

from jaxemu._core.schema import Section
from jaxemu.config.components import ComponentEntry, build_component
from jaxemu.config.reading import add_config_error_context
from jaxemu.config.survey import SurveyEntry, open_survey
from jaxemu.cosmology.modifier import CosmologyModifier
from jaxemu.cosmology.power.baryons import Baryons
from jaxemu.cosmology.power.nonlinear import NONLINEAR_MODELS, NonlinearPower
from jaxemu.lensing.covariances.terms import covariance
from jaxemu.lensing.cuts import scale_cuts
from jaxemu.lensing.feedback import SIMULATIONS, PowerRatio
from jaxemu.lensing.survey import Survey
from jaxemu.lensing.tracers.alignments import ALIGNMENTS, Alignments
from jaxemu.lensing.tracers.bias import BIASES, GalaxyBias
from jaxemu.lensing.tracers.photo_z import PHOTO_Z_ERRORS, PhotoZErrors
from jaxemu.lensing.two_point import ConventionName, TwoPointModel
from jaxemu.likelihoods.base import Likelihood
from jaxemu.likelihoods.modified import with_cosmology
from jaxemu.likelihoods.two_point import TwoPointLikelihood
from jaxemu.model import Params
from jaxemu.pretrained.loading import load
from jaxemu.pretrained.two_point_emulator import TwoPointEmulator

_COMPONENTS: dict[str, tuple[type, Mapping[str, Callable]]] = {
    "nonlinear": (NonlinearPower, NONLINEAR_MODELS),
    "alignments": (Alignments, ALIGNMENTS),
    "bias": (GalaxyBias, BIASES),
    "source_photo_z": (PhotoZErrors, PHOTO_Z_ERRORS),
    "lens_photo_z": (PhotoZErrors, PHOTO_Z_ERRORS),
    "baryons": (Baryons, {name: partial(PowerRatio.from_simulation, name) for name in SIMULATIONS}),
}


class CutsSection(Section):
    """The arguments of `lensing.scale_cuts`."""

    theta_min: dict[str, PositiveFloat] | None = None
    theta_max: dict[str, PositiveFloat] | None = None
    ell_max: PositiveFloat | None = None
    R_min: PositiveFloat | None = None

    def mask(self, survey: Survey) -> np.ndarray:
        """The entries that both these cuts and the survey's own keep."""
        return survey.kept & scale_cuts(survey, **self.model_dump())


class TheorySection(Section):
    """A survey and the options of `lensing.TwoPointModel`."""

    type: Literal["two_point"]
    survey: SurveyEntry
    probes: list[str] | None = None
    cuts: CutsSection = CutsSection()
    """Applied on top of the survey's own mask."""
    nonlinear: ComponentEntry = "ee2"
    limber: bool = False
    rsd: bool | None = None
    alignments: ComponentEntry = "nla"
    bias: ComponentEntry = "linear"
    source_photo_z: ComponentEntry = "shift"
    lens_photo_z: ComponentEntry = "shift"
    baryons: ComponentEntry | None = None
    magnification: list[float] | None = None
    convention: ConventionName = "textbook"

    def model(self, directory: Path) -> TwoPointModel:
        """The exact model."""
        survey = open_survey(self.survey, directory)
        options = self.model_dump(
            include=set(TheorySection.model_fields) - {"type", "survey", "cuts"}
        )
        for name, (base_class, built_ins) in _COMPONENTS.items():
            # A built-in's name stays a name, which an emulator's file can store.
            if (entry := options[name]) is not None and entry not in [*built_ins]:
                with add_config_error_context(name):
                    options[name] = build_component(entry, directory, base_class, built_ins)
        return TwoPointModel(survey.replace(mask=self.cuts.mask(survey)), **options)


class DataSection(Section):
    """What is done with a survey's data, or with its mock data if it has none."""

    marginalise: dict[str, PositiveFloat] = {}
    """Baryon components to integrate out, each with the std of its Gaussian prior."""
    contaminate: str | None = None
    """A hydrodynamical simulation whose feedback goes into the mock data."""

    def likelihoods(
        self, model: TwoPointModel | TwoPointEmulator, fiducial: Params | None
    ) -> list[Likelihood]:
        """Of `model`. Mock data come from the exact model at `fiducial`."""
        if model.survey.data is not None:
            if self.contaminate is not None:
                raise ValueError("contaminate is for mock data, but the survey has its own")
            return [TwoPointLikelihood(model, marginalise=self.marginalise)]
        if fiducial is None:
            raise ValueError("the survey has no data, so a top-level `fiducial` must make some")
        exact = model.exact if isinstance(model, TwoPointEmulator) else model
        exact = exact if self.contaminate is None else replace(exact, baryons=self.contaminate)
        with add_config_error_context("mock data at the fiducial"):
            data = exact({name: x for name, x in fiducial.items() if name in exact.ranges})
        return [TwoPointLikelihood(model, data, marginalise=self.marginalise)]


class TwoPointSection(TheorySection, DataSection):
    """A survey's data against the exact model. Without data it is a noiseless forecast."""

    def build(
        self, fiducial: Params | None, directory: Path, cosmology: CosmologyModifier | None = None
    ) -> list[Likelihood]:
        """The likelihood. `fiducial` holds every parameter's value, if the config gives them."""
        model = with_cosmology(self.model(directory), cosmology)
        return self.likelihoods(with_covariance(model, fiducial), fiducial)


def with_covariance(model: TwoPointModel, fiducial: Params | None) -> TwoPointModel:
    """`model`, with a covariance computed at `fiducial` if its survey has none."""
    if model.survey.covariance is not None:
        return model
    if fiducial is None or model.survey.area_deg2 is None:
        raise ValueError(
            "the survey has no covariance. To compute one, give a top-level `fiducial`, and in"
            " `survey` its area_deg2, densities and shape_noise."
        )
    terms = covariance(model, {name: x for name, x in fiducial.items() if name in model.ranges})
    return replace(model, survey=model.survey.replace(covariance=terms.total))


class EmulatedSection(DataSection):
    """The same with an emulator, which brings its survey."""

    type: Literal["two_point_emulator"]
    emulator: str
    """The name of a shipped model, or the path of a model file, relative to the config."""
    cuts: CutsSection = CutsSection()

    def build(
        self, fiducial: Params | None, directory: Path, cosmology: CosmologyModifier | None = None
    ) -> list[Likelihood]:
        """The likelihood. `fiducial` holds every parameter's value, if the config gives them."""
        path = directory / self.emulator
        model = load(path if path.is_file() else self.emulator)
        if not isinstance(model, TwoPointEmulator):
            raise ValueError(f"{self.emulator} is not an emulator of two-point functions")
        model = with_cosmology(model, cosmology)
        return self.likelihoods(model.with_mask(self.cuts.mask(model.survey)), fiducial)
