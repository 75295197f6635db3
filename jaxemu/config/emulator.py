"""The one config of `jaxemu generate`, `train`, `validate` and `info`."""

from typing import Any, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from jaxemu._core.names import require_known
from jaxemu._core.schema import Section
from jaxemu.config.simulator import SimulatorSection
from jaxemu.emulation.generation.designs import MAX_POINTS, Design
from jaxemu.emulation.regression.architectures import Architecture, SeparablePolynomial


class ExecutionSection(Section):
    """The options of `emulation.generate`."""

    workers: PositiveInt | None = None
    scheduler: str | None = None
    timeout: PositiveFloat = 3600
    chunk_size: PositiveInt | None = None


class ValidationSection(Section):
    """Validation points, drawn at random from the design's box or Gaussian."""

    size: int = Field(200, gt=1, le=MAX_POINTS)
    derivative_points: int = Field(5, ge=0, le=MAX_POINTS)
    plot: tuple[str, str] | None = None
    """The plane on which the errors are mapped; the first two parameters unless given."""


class FitSection(Section):
    """The options of `emulation.train`."""

    cut_weight: float = Field(0.1, gt=0, le=1)
    lost_chi2: NonNegativeFloat = 1e-4
    log_outputs: bool | None = None
    split_at: list[PositiveInt] = []
    seed: NonNegativeInt = 0


class EmulatorConfig(Section):
    """A simulator, where to run it, and how to fit it."""

    simulator: SimulatorSection
    design: Design
    derivatives: bool = False
    """Store derivatives with the training runs."""
    verify_samples: bool = True
    """Whether `train` and `validate` evaluate the simulator to detect stale samples."""
    execution: ExecutionSection = ExecutionSection()
    covariance: str | None = None
    """A .npy file, a text table or "file.h5:dataset"."""
    fiducial: dict[str, float] | None = None
    """Where to compute the covariance of a survey that has none."""
    fit: FitSection = FitSection()
    architecture: Architecture = SeparablePolynomial()
    validation: ValidationSection = ValidationSection()

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        require_known(
            self.validation.plot or (), self.design.ranges, "parameter in validation.plot"
        )
        return self

    def create_validation_design(self, size: int, stream: int) -> Design:
        """Uniform random points that share none with the training design."""
        plain: dict[str, Any] = {"method": "uniform", "favour_edges": False, "earlier_sizes": ()}
        return self.design.model_copy(
            update=plain | {"size": size, "seed": self.design.seed + stream * 2**32}
        )
