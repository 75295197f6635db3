"""The few samples of a training set that are kept in memory."""

import hashlib
from typing import NamedTuple

import numpy as np

from jaxemu.emulation.generation.training_set import read_chunk
from jaxemu.emulation.training.summary import MIN_SAMPLE_COUNT, TrainingSetSummary

_MAX_PCA_ELEMENTS, _MAX_PCA_SAMPLES = 2 * 10**7, 8000
_HELD_OUT_FRACTION, _MAX_HELD_OUT = 0.1, 2000


class TrainValidationSplit(NamedTuple):
    """Flat outputs of some successful samples, and what only a pass over all of them can tell."""

    pca_outputs: np.ndarray
    """The outputs that set the principal components."""
    held_out_outputs: np.ndarray
    held_out_indices: np.ndarray
    """Of the held-out samples among the successful ones, in increasing order."""
    min_output: float
    digest: str


def split_training_set(summary: TrainingSetSummary, seed: int) -> TrainValidationSplit:
    """Draw the held-out samples and the PCA's subset of the others, and read both in one pass."""
    held_out_indices, pca_indices = _draw_indices(summary, seed)
    held_out_outputs, pca_outputs = (
        np.empty((len(x), summary.entries)) for x in (held_out_indices, pca_indices)
    )
    start, min_output, digest = 0, np.inf, hashlib.sha256()
    for chunk in map(read_chunk, summary.chunk_paths):
        for array in (chunk.outputs, *chunk.inputs.values(), *chunk.derivatives.values()):
            digest.update(array.tobytes())
        outputs = chunk.outputs.reshape(-1, summary.entries)
        for indices, destination in (
            (held_out_indices, held_out_outputs),
            (pca_indices, pca_outputs),
        ):
            span = slice(*np.searchsorted(indices, [start, start + len(outputs)]))
            destination[span] = outputs[indices[span] - start]
        start += len(outputs)
        min_output = min(min_output, outputs.min()) if len(outputs) else min_output
    return TrainValidationSplit(
        pca_outputs, held_out_outputs, held_out_indices, min_output, digest.hexdigest()
    )


def _draw_indices(summary: TrainingSetSummary, seed: int) -> tuple[np.ndarray, np.ndarray]:
    rng, size = np.random.default_rng(seed), summary.size
    held_out_count = min(int(_HELD_OUT_FRACTION * size), _MAX_HELD_OUT)
    held_out_indices = np.flatnonzero(rng.permutation(size) < held_out_count)
    pca_sample_count = max(
        min(_MAX_PCA_SAMPLES, _MAX_PCA_ELEMENTS // summary.entries), MIN_SAMPLE_COUNT
    )
    ranks = np.sort(
        rng.permutation(size - held_out_count)[:pca_sample_count]
    )  # Among the training samples.
    return held_out_indices, ranks + np.searchsorted(
        held_out_indices - np.arange(held_out_count), ranks, side="right"
    )
