"""Building a mass function from simulations: Aemulus, or a user's own."""

from dataclasses import replace
from pathlib import Path
from typing import Literal

from pydantic import Field

from jaxemu._core.schema import Section
from jaxemu._io import datasets
from jaxemu._io.model_file import ModelFile
from jaxemu.halos.calibration.aemulus_data import aemulus_boxes
from jaxemu.halos.calibration.fitting import FORMS, Degrees, fit_mass_function
from jaxemu.halos.calibration.residuals import compare
from jaxemu.halos.calibration.simulations import Box
from jaxemu.halos.calibration.suite_files import Suite

_SCORED_Z = 3.01  # The high-resolution boxes are scored as far as the others reach.


class _Recipe(Section):
    forms: list[Degrees] = Field(list(FORMS), min_length=1)
    """Candidate degrees in sigma, Omega_m(z) and mass. Leaving one box out picks among them."""

    def fit(
        self, boxes: list[Box], extra: list[Box], tests: dict[str, list[Box]], simulator: str
    ) -> ModelFile:
        """Choose the form and fit, and only then score the `tests`."""
        hmf = fit_mass_function(boxes, extra, forms=self.forms, simulator=simulator)[0]
        scores = {name: compare(hmf, suite).summary() for name, suite in tests.items()}
        return replace(hmf.file, accuracy={**hmf.accuracy, **scores})


class AemulusRecipe(_Recipe):
    """The 40 training boxes, and high-resolution box 11 at the masses below their reach."""

    model: Literal["aemulus"]

    def build(self, work: Path, progress: bool = False) -> ModelFile:
        """Fit, and score the other boxes."""
        training, high_resolution = aemulus_boxes("training"), aemulus_boxes("highres")
        low_mass_box = high_resolution[0].select(
            high_resolution[0].M_low < min(box.M_low.min() for box in training)
        )
        high_resolution = [box.select(box.z < _SCORED_Z) for box in high_resolution]
        tests = {name: aemulus_boxes(name) for name in ("test", "large")}
        tests |= {"highres": high_resolution, "highres_box_14": high_resolution[1:]}
        return self.fit(training, [low_mass_box], tests, datasets.SOURCES["aemulus"])


class SuiteRecipe(_Recipe):
    """A user's simulations."""

    model: Literal["mass_function"]
    training: list[Suite] = Field(min_length=1)
    extra: list[Suite] = []
    """Always fitted and never left out, such as a finer box for lower masses."""
    tests: dict[str, Suite] = {}
    simulator: str = ""
    """What ran the simulations, for the record."""

    def build_from(self, directory: Path) -> ModelFile:
        """Read the files, whose names are relative to `directory`, fit, and score the tests."""
        boxes, extra = (
            [b for s in x for b in s.read(directory)] for x in (self.training, self.extra)
        )
        tests = {name: suite.read(directory) for name, suite in self.tests.items()}
        return self.fit(boxes, extra, tests, self.simulator)
