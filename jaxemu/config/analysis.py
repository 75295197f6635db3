"""The config of `jaxemu run`."""

import math
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal, Self, cast

import numpy as np
from pydantic import Discriminator, Field, NonNegativeInt, PositiveInt, Tag, model_validator

from jaxemu._core.names import require_known
from jaxemu._core.numerics import Scalar
from jaxemu._core.ranges import enforce, limits_of
from jaxemu._core.schema import Section
from jaxemu._io.tables import read_table
from jaxemu.config.clusters import ClustersSection
from jaxemu.config.components import ComponentEntry, build_component
from jaxemu.config.external import ExternalSection
from jaxemu.config.reading import add_config_error_context
from jaxemu.config.two_point import EmulatedSection, TwoPointSection
from jaxemu.cosmology import named
from jaxemu.cosmology.modifier import CosmologyModifier
from jaxemu.inference.mcmc.nuts import MAX_STORED_NUMBERS
from jaxemu.inference.posterior import Posterior
from jaxemu.inference.sampling import MIN_DRAWS
from jaxemu.model import Params
from jaxemu.priors import JointNormal, Normal, Prior, Uniform


class PriorSection(Section):
    """Flat from `min` to `max`, or Gaussian with `mean` and `std` and optional bounds."""

    min: float | None = None
    max: float | None = None
    mean: float | None = None
    std: float | None = None

    @model_validator(mode="after")
    def _check_prior(self) -> Self:
        self.build()
        return self

    def build(self) -> Prior:
        """The prior."""
        if self.mean is not None and self.std is not None:
            low = -math.inf if self.min is None else self.min
            return Normal(self.mean, self.std, low, math.inf if self.max is None else self.max)
        if self.mean is None and self.std is None and self.min is not None and self.max is not None:
            return Uniform(self.min, self.max)
        raise ValueError("a prior needs min and max, or mean and std")


class JointPriorSection(Section):
    """A Gaussian prior of several parameters."""

    mean: dict[str, float] = Field(min_length=1)
    covariance: list[list[float]] | str
    """In the order of `mean`: its rows, or a text table relative to the config."""

    def build(self, directory: Path) -> JointNormal:
        """The prior."""
        if not isinstance(self.covariance, str):
            # JointNormal converts the rows, and names the parameters if they are ragged.
            return JointNormal(self.mean, cast("np.ndarray", self.covariance))
        path = directory / self.covariance
        columns = read_table(path, [len(self.mean)], list(self.mean))
        # If a header has reordered the columns, the rows must follow.
        order = [read_table(path).T.tolist().index(column) for column in columns.T.tolist()]
        return JointNormal(self.mean, columns[order] if len(columns) == len(order) else columns)


def _get_parameter_kind(value: Any) -> str | None:
    if value is None or isinstance(value, list):
        return None
    if isinstance(value, str) and value.isidentifier():
        return "<tied>"
    return "<prior>" if isinstance(value, dict | PriorSection) else "<fixed>"


Parameter = Annotated[
    Annotated[PriorSection, Tag("<prior>")]
    | Annotated[float, Tag("<fixed>")]
    | Annotated[str, Tag("<tied>")],
    Discriminator(
        _get_parameter_kind,
        custom_error_type="parameter",
        custom_error_message="expected a number, {min: a, max: b}, {mean: a, std: b} or a name",
    ),
]


LikelihoodSection = Annotated[
    ClustersSection | TwoPointSection | EmulatedSection | ExternalSection, Discriminator("type")
]


class SamplerSection(Section):
    """The options of `inference.sample`."""

    chains: PositiveInt = 4
    warmup: PositiveInt = 500
    draws: int = Field(1000, ge=MIN_DRAWS)
    target_acceptance: float = Field(0.95, gt=0, lt=1)
    seed: NonNegativeInt = 0


class EvidenceSection(Section):
    """The options of `inference.nested_evidence`."""

    live_points: int = Field(1000, gt=0, le=10**6)


def _compute_power_law(powers: dict[str, float], params: Params) -> Scalar:
    require_known(powers, params, "parameter to derive from")
    return math.prod(params[name] ** power for name, power in powers.items())


class AnalysisConfig(Section):
    """Likelihoods, parameters and what to do with them."""

    method: Literal["nuts", "fisher"] = "nuts"
    likelihoods: list[LikelihoodSection] = Field(min_length=1)
    parameters: dict[str, Parameter]
    cosmology: ComponentEntry | None = None
    """A `CosmologyModifier` for every likelihood, as "module:Name"."""
    correlated_priors: list[JointPriorSection] = []
    fiducial: dict[str, float] | None = None
    """Values of the varying parameters, for mock data and as the centre of a Fisher matrix.

    A parameter that is left out takes its model's default."""
    derived: dict[str, dict[str, float]] = {}
    """Further quantities to report, each a product of parameters with these powers."""
    sampler: SamplerSection = SamplerSection()
    best_fit: bool = False
    profiles: dict[str, list[float]] = {}
    """The values of each parameter at which to maximise over the others."""
    evidence: EvidenceSection | None = None
    reweight: bool = False
    """Print how the exact model shifts every mean. An emulated chain is checked in any case."""
    plot: list[str] | None = Field(None, min_length=1)
    """The parameters of the corner plot."""
    emulator: dict[str, Any] = {}
    """For `jaxemu generate`, `train` and `validate`: changes to the emulator's config."""

    @model_validator(mode="after")
    def _check_requests(self) -> Self:
        if self.reweight and self.method != "nuts":
            raise ValueError("reweight: this needs the chains of method nuts.")
        steps = self.sampler.chains * (self.sampler.warmup + self.sampler.draws)
        if steps * max(len(self.priors), 1) > MAX_STORED_NUMBERS:
            raise ValueError(
                f"sampler: the chains would hold more than the limit of {MAX_STORED_NUMBERS}"
                " numbers."
            )
        if self.fiducial is None:
            if self.method == "fisher":
                raise ValueError("fiducial: this key is required for a Fisher matrix.")
            return self
        with add_config_error_context("fiducial"):
            if fixed := [name for name in self.fiducial if name in self.fixed]:
                raise ValueError(f"{fixed[0]} is fixed in `parameters`, so remove it here.")
            correlated = [name for joint in self.correlated_priors for name in joint.mean]
            require_known(self.fiducial, [*self.priors, *correlated], "varying parameter")
        return self

    @property
    def priors(self) -> dict[str, Prior]:
        """The priors of the varying parameters."""
        return {n: p.build() for n, p in self.parameters.items() if isinstance(p, PriorSection)}

    @property
    def fixed(self) -> dict[str, float]:
        """The values of the fixed parameters."""
        return {n: p for n, p in self.parameters.items() if isinstance(p, float)}

    def joint_priors(self, directory: Path) -> list[JointNormal]:
        """The correlated priors."""
        with add_config_error_context("correlated_priors"):
            return [section.build(directory) for section in self.correlated_priors]

    def marginal_priors(self, directory: Path) -> dict[str, Prior]:
        """`priors`, and that of each correlated parameter alone."""
        joints = self.joint_priors(directory)
        return self.priors | {n: p for joint in joints for n, p in joint.marginals.items()}

    def build(self, directory: Path) -> Posterior:
        """The posterior, with every name checked. Paths are relative to `directory`."""
        fixed, joints = self.fixed, self.joint_priors(directory)
        tied = {n: p for n, p in self.parameters.items() if isinstance(p, str)}
        fiducial = None if self.fiducial is None else fixed | self.fiducial
        if fiducial is not None:
            with add_config_error_context("parameters"):
                require_known(tied.values(), fiducial, "fixed or fiducial parameter to tie to")
            fiducial |= {name: fiducial[source] for name, source in tied.items()}
        derive = {
            name: partial(_compute_power_law, powers) for name, powers in self.derived.items()
        }
        likelihoods, modifier = [], None
        if self.cosmology is not None:
            with add_config_error_context("cosmology"):
                modifier = build_component(self.cosmology, directory, CosmologyModifier, {})
                named.check_modifier(modifier)
        for index, section in enumerate(self.likelihoods):
            with add_config_error_context(f"likelihoods[{index}]"):
                likelihoods += section.build(fiducial, directory, modifier)
        with add_config_error_context("parameters"):
            posterior = Posterior(likelihoods, self.priors, fixed, tied, derive, joints)
            known = [*posterior.names, *posterior.derived_names]
        with add_config_error_context("profiles"):
            require_known(self.profiles, posterior.names, "varying parameter")
            bounds = {name: (prior.low, prior.high) for name, prior in posterior.priors.items()}
            enforce(limits_of(bounds, self.profiles, "of its prior."))
        with add_config_error_context("plot"):
            require_known(self.plot or (), known, "parameter")
        return posterior
