"""The `clusters` entry of a config's `likelihoods`."""

from pathlib import Path
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Discriminator, NonNegativeFloat, PositiveFloat, Tag, model_validator

from jaxemu._core.checks import checked_data
from jaxemu._core.schema import Section
from jaxemu.config.reading import add_config_error_context
from jaxemu.cosmology.modifier import CosmologyModifier
from jaxemu.halos.clusters.counts import ClusterCounts
from jaxemu.halos.clusters.survey import ClusterSurvey
from jaxemu.halos.mass_functions.registry import mass_function
from jaxemu.likelihoods.base import Likelihood
from jaxemu.likelihoods.clusters import ClusterLikelihood, ErrorTreatment, MeanMasses
from jaxemu.model import Params


def _get_nesting(value: object) -> str:
    return "rows" if isinstance(value, list) and value and isinstance(value[0], list) else "flat"


PerBin = Annotated[
    Annotated[list[float], Tag("flat")] | Annotated[list[list[float]], Tag("rows")],
    Discriminator(_get_nesting),
]
"""A number for each bin: one flat list, or one list for each redshift bin."""


class MassFunctionSection(Section):
    """The arguments of `halos.mass_function`."""

    name: str = "aemulus"
    """A pretrained model, or the path of a model file, relative to the config."""
    mass_definition: str = "200m"
    extrapolate: bool = False


class MassesSection(Section):
    """Mean masses. Errors are in dex."""

    log10_masses: PerBin | None = None
    errors: PerBin
    shared_errors: PerBin | None = None
    """A second error that is fully correlated between bins."""
    Omega_m_slope: float = 0.0
    assumed_Omega_m: PositiveFloat = 0.3

    def build(self, shape: tuple[int, int], mock: np.ndarray | None) -> MeanMasses:
        """The measurement, or else the `mock` one."""
        covariance = _build_diagonal_covariance("masses.errors", self.errors, shape)
        if self.shared_errors is not None:
            shared = checked_data("masses.shared_errors", self.shared_errors, shape)
            covariance += np.outer(shared, shared)
        return MeanMasses(
            np.array(self.log10_masses if mock is None else mock, object),
            covariance,
            Omega_m_slope=self.Omega_m_slope,
            assumed_Omega_m=self.assumed_Omega_m,
        )


class ClustersSection(Section):
    """A cluster catalogue. Without `counts` it is a noiseless forecast at the fiducial."""

    type: Literal["clusters"]
    area_deg2: PositiveFloat
    z_edges: list[NonNegativeFloat]
    observable_edges: list[PositiveFloat]
    counts: PerBin | None = None
    count_errors: PerBin | None = None
    count_covariance: list[list[float]] | None = None
    masses: MassesSection | None = None
    mass_function: MassFunctionSection = MassFunctionSection()
    mass_function_error: ErrorTreatment = "marginalise"
    pivot_mass: PositiveFloat = ClusterCounts.pivot_mass
    pivot_z: NonNegativeFloat = ClusterCounts.pivot_z
    mass_range: tuple[PositiveFloat, PositiveFloat] = ClusterCounts.mass_range
    n_masses: int = ClusterCounts.n_masses

    @model_validator(mode="after")
    def _check_choices(self) -> Self:
        if self.count_errors is not None and self.count_covariance is not None:
            raise ValueError("give either count_errors or count_covariance, not both")
        if self.masses is not None and (self.masses.log10_masses is None) != (self.counts is None):
            raise ValueError("give both counts and masses.log10_masses, or neither for a forecast")
        if self.masses is not None and self.counts is None and self.masses.Omega_m_slope:
            raise ValueError("masses.Omega_m_slope describes measured masses, not a forecast")
        return self

    def build(
        self, fiducial: Params | None, directory: Path, cosmology: CosmologyModifier | None = None
    ) -> list[Likelihood]:
        """The likelihood. `fiducial` holds every parameter's value, if the config gives them."""
        survey = ClusterSurvey(self.area_deg2, self.z_edges, self.observable_edges)
        options = self.mass_function.model_dump()
        path = directory / (name := options.pop("name"))
        hmf = mass_function(path if path.is_file() else name, **options)
        model = ClusterCounts(
            survey,
            hmf,
            self.pivot_mass,
            self.pivot_z,
            self.mass_range,
            self.n_masses,
            cosmology=cosmology,
        )
        counts, mock_masses = np.array(self.counts, object), None
        if self.counts is None:
            if fiducial is None:
                raise ValueError("give counts, or a top-level `fiducial` for a forecast")
            with add_config_error_context("mock data at the fiducial"):
                mock = model({n: v for n, v in fiducial.items() if n in model.ranges})
            counts, mock_masses = np.asarray(mock).reshape(2, -1)
        covariance = (
            None if self.count_covariance is None else np.array(self.count_covariance, object)
        )
        if self.count_errors is not None:
            covariance = _build_diagonal_covariance("count_errors", self.count_errors, survey.shape)
        likelihood = ClusterLikelihood(
            model,
            counts,
            None if self.masses is None else self.masses.build(survey.shape, mock_masses),
            count_covariance=covariance,
            mass_function_error=self.mass_function_error,
        )
        return [likelihood]


def _build_diagonal_covariance(name: str, errors: PerBin, shape: tuple[int, int]) -> np.ndarray:
    values = checked_data(name, errors, shape)
    if (values <= 0).any():
        raise ValueError(f"{name} must be positive")
    return np.diag(values**2)
