"""What the recipes that run a simulator share."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import PositiveInt

from jaxemu._core.ranges import Ranges
from jaxemu._core.schema import Section
from jaxemu.cosmology.power.emulated_power import MAX_EARLY_W
from jaxemu.emulation.generation.designs import Columns, Design
from jaxemu.emulation.generation.driver import Simulator, generate
from jaxemu.emulation.generation.training_set import TrainingSet, read_training_set


class BoxRecipe(Section):
    """The sizes of a polynomial, and of two designs that span the whole range."""

    training_size: PositiveInt
    test_size: PositiveInt
    seed: int
    max_degree: PositiveInt
    max_terms: PositiveInt

    def points(
        self, ranges: Ranges, accept: Callable[[Columns], np.ndarray] | None = None
    ) -> dict[str, Columns]:
        """The training points, and then the test points."""
        training = Design(ranges=ranges, size=self.training_size, seed=self.seed, favour_edges=True)
        test = Design(ranges=ranges, size=self.test_size, seed=self.seed + 1, method="uniform")
        return {"training": training.points(accept), "test": test.points(accept)}


def generate_training_sets(
    simulator: Simulator, points: Mapping[str, Columns], work_directory: Path, **options: Any
) -> dict[str, TrainingSet]:
    """Read the samples at each named set of `points`, after generating any that are missing."""
    for name, columns in points.items():
        generate(simulator, columns, work_directory / name, **options)
    return {name: read_training_set(work_directory / name) for name in points}


def concatenate_with_weights(
    samples: Mapping[str, TrainingSet], weights: Mapping[str, float]
) -> tuple[TrainingSet, np.ndarray]:
    """All `samples` as one set, and each row's weight: that of its set, or else 1."""
    by_row = [np.full(len(x.outputs), weights.get(name, 1.0)) for name, x in samples.items()]
    return TrainingSet.concatenate(list(samples.values())), np.concatenate(by_row)


def has_early_matter_domination(points: Columns) -> np.ndarray:
    """Which `points` have an early w within the range of the linear spectrum."""
    return points["w0"] + points["wa"] <= MAX_EARLY_W
