"""Building the emulator of CLASS's recombination redshifts from its recipe."""

from importlib.metadata import version
from pathlib import Path
from typing import Literal

import jax
import numpy as np

from jaxemu._io.model_file import ModelFile, to_array_group
from jaxemu.cosmology import boltzmann, recombination
from jaxemu.cosmology.named import from_params
from jaxemu.emulation.metric import summarise_errors
from jaxemu.emulation.regression.polynomial import Polynomial
from jaxemu.pretrained.recipes import BoxRecipe, generate_training_sets, has_early_matter_domination


class RecombinationRecipe(BoxRecipe):
    """A polynomial for both redshifts."""

    model: Literal["recombination"]

    def build(self, work: Path, progress: bool = False) -> ModelFile:
        """Run CLASS wherever `work` has no result yet, fit, and measure the accuracy."""
        points = self.points(recombination.RANGES, has_early_matter_domination)
        samples = generate_training_sets(boltzmann.recombination, points, work, progress=progress)
        training, test = samples["training"], samples["test"]
        with jax.enable_x64():
            c = from_params(boltzmann.DEFAULTS | training.good_inputs)
            regression = Polynomial.fit(
                np.asarray(jax.vmap(recombination.regression_inputs)(c)),
                np.log(training.outputs[:, :2] / recombination.PIVOT_Z),
                max_degree=self.max_degree,
                max_terms=self.max_terms,
            )
        c = from_params(boltzmann.DEFAULTS | test.good_inputs)
        predicted = jax.vmap(lambda c: recombination.compute_sound_horizons(c, regression) / c.h)(c)
        error = np.asarray(predicted) / test.outputs[:, 2:] - 1
        return ModelFile(
            architecture="polynomial",
            transform=recombination.TRANSFORM,
            ranges=recombination.RANGES,
            simulator=f"classy {version('classy')}",
            seed=self.seed,
            accuracy=summarise_errors(error),
            arrays=to_array_group("polynomial", regression),
        )
