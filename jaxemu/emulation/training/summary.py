"""A first pass, over the inputs of a training set: what it holds, and if it suits its design."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from jaxemu._core.ranges import enforce, limits_of
from jaxemu._io.files import PathLike
from jaxemu.emulation.generation.designs import Design
from jaxemu.emulation.generation.training_set import TrainingSet, list_chunk_paths, read_chunk
from jaxemu.emulation.regression.input_scaling import InputScaling

MIN_SAMPLE_COUNT = 10


class TrainingSetSummary(NamedTuple):
    """Of the successful samples."""

    size: int
    example: TrainingSet
    """The first chunk that has any, with the result of one."""
    chunk_paths: list[Path]
    """Later passes read only these, so a concurrent `generate` cannot change the set."""

    @property
    def entries(self) -> int:
        """The number of outputs of a sample."""
        return self.example.outputs[0].size


def summarise_training_set(directory: PathLike, design: Design) -> TrainingSetSummary:
    """Raises unless the samples are alike, lie within the design's box, and span it."""
    size, example, chunk_paths = 0, None, list_chunk_paths(directory)
    lowest, highest = np.full(len(design.ranges), np.inf), np.full(len(design.ranges), -np.inf)
    for chunk in (read_chunk(path, max_outputs=1) for path in chunk_paths):
        if not design.ranges.keys() <= chunk.inputs.keys() <= design.all_ranges.keys():
            raise ValueError(
                f"{directory} has the parameters {', '.join(chunk.inputs)}, but the design has"
                f" {', '.join(design.ranges)}."
            )
        enforce(limits_of(design.all_ranges, chunk.inputs, f"of the design, in {directory}."))
        if not len(chunk.outputs):
            continue
        example = example or chunk
        if _describe_outputs(chunk) != _describe_outputs(example):
            raise ValueError(
                f"{directory} mixes samples of {_describe_outputs(example)} with"
                f" {_describe_outputs(chunk)}."
            )
        inputs = chunk.good_inputs
        points = np.array([inputs[name] for name in design.ranges])
        lowest, highest = np.minimum(lowest, points.min(1)), np.maximum(highest, points.max(1))
        size += points.shape[1]
    if example is None or size < MIN_SAMPLE_COUNT:
        raise ValueError(
            f"{directory} holds {size} successful samples, but training needs"
            f" {MIN_SAMPLE_COUNT}. Generate them first."
        )
    if design.gaussian is None:
        _require_coverage(design, lowest, highest, size)
    return TrainingSetSummary(size, example, chunk_paths)


def _describe_outputs(chunk: TrainingSet) -> str:
    return f"shape {chunk.outputs.shape[1:]}{' and derivatives' * bool(chunk.derivatives)}"


def _require_coverage(design: Design, lowest: np.ndarray, highest: np.ndarray, size: int) -> None:
    scaling = InputScaling.from_ranges(design.ranges, design.logarithmic)
    gaps = np.maximum(1 + scaling(lowest), 1 - scaling(highest)) / 2
    for name, gap, low, high in zip(scaling.names, gaps, lowest, highest, strict=True):
        if gap > 0.05 + 14 / size:  # Random points leave such a gap once in a million sets.
            raise ValueError(
                f"The successful samples cover only {low:g} to {high:g} in {name}, so the emulator"
                " would extrapolate. Narrow its range, or add samples."
            )
