"""The `simulator` of an emulator's config."""

import json
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Discriminator

from jaxemu._core.extras import optional_import
from jaxemu._core.ranges import Ranges
from jaxemu._core.schema import Section
from jaxemu.config.importing import import_object
from jaxemu.config.two_point import TheorySection
from jaxemu.emulation.generation.cobaya_simulator import CobayaSimulator
from jaxemu.model import FunctionModel, Model


class FunctionSimulator(Section):
    """A Python function from a dict of parameters to an array, or a `Model`."""

    type: Literal["function"]
    function: str
    """As "module:name". The module is installed, or is a file beside the config."""
    version: str = ""
    """Of the code behind it, for the record."""
    jax: bool = False
    """Whether the function can be vmapped."""

    def build(self, directory: Path, ranges: Ranges) -> Any:
        """The simulator. This runs the module's code."""
        simulator: Any = import_object(self.function, directory, "function")
        return (
            FunctionModel(simulator, ranges)
            if self.jax and not isinstance(simulator, Model)
            else simulator
        )

    @property
    def label(self) -> str:
        """What a training set records of it."""
        return f"{self.function} {self.version}".strip()


class TwoPointSimulator(TheorySection):
    """The exact two-point model. The survey supplies the covariance and the mask."""

    @property
    def label(self) -> str:
        """What a training set records of it."""
        always = {"survey", "probes", "nonlinear", "limber", "convention"}
        included = (always | self.model_dump(exclude_defaults=True).keys()) - {"type", "cuts"}
        return f"jaxemu.lensing.TwoPointModel {json.dumps(self.model_dump(include=included))}"


class CobayaSection(Section):
    """The arguments of `interop.CobayaSimulator`. `config` is relative to this one."""

    type: Literal["cobaya"]
    config: str
    component: str
    method: str = CobayaSimulator.method
    arguments: dict[str, Any] = {}
    key: str | None = None

    def build(self, directory: Path, ranges: Ranges) -> CobayaSimulator:
        """The simulator."""
        optional_import("cobaya", "cobaya")
        if not (path := directory.resolve() / self.config).is_file():
            raise ValueError(f"there is no Cobaya config at {path}")
        return CobayaSimulator(path, **self.model_dump(exclude={"type", "config"}))

    @property
    def label(self) -> str:
        """What a training set records of it."""
        return f"cobaya {json.dumps(self.model_dump(exclude={'type'}))}"


class ArraySimulator(Section):
    """Runs that exist already, each as a .npy file, a text table or "file.h5:dataset"."""

    type: Literal["arrays"]
    inputs: str
    """A column for each of the design's ranges, in their order."""
    outputs: str


SimulatorSection = Annotated[
    FunctionSimulator | TwoPointSimulator | CobayaSection | ArraySimulator, Discriminator("type")
]
