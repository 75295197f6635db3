"""Detecting stored samples that the current simulator no longer reproduces.

Neither a name nor a hash of source code covers the libraries and data files behind a simulator, so
the check evaluates it again.
"""

from collections.abc import Sequence

import numpy as np

from jaxemu._io.files import PathLike
from jaxemu.emulation.generation import runners
from jaxemu.emulation.generation.runners import Outcome, Simulator
from jaxemu.emulation.generation.training_set import TrainingSet, read_chunks
from jaxemu.model import Model

_FIRST_SAMPLE_COUNT = 4
_NORM_TOLERANCE = 1e-4  # Of a whole output vector.
_SPREAD_TOLERANCE = 1e-3  # Of each output's range over the verified samples.
_MIN_RELATIVE_NOISE = 1e-5


def verify_samples(
    simulator: Simulator | Model,
    directory: PathLike,
    *,
    workers: int | None = None,
    scheduler: str | None = None,
    timeout: float | None = 3600,
) -> None:
    """Evaluate `simulator` at the first stored samples, and at the extremes of each parameter.

    Args:
        simulator: As for `generate`, like `workers`, `scheduler` and `timeout` in seconds.
        directory: A training set. Nothing in it is changed.

    Raises:
        ValueError: An evaluation fails, or differs from the stored output by more than rounding.
    """
    stored = _select_samples(directory)
    if stored is None:
        return
    outcomes: Sequence[Outcome]
    if isinstance(simulator, Model):
        # One batch size, so that every training set of a model shares the compiled code.
        size = _FIRST_SAMPLE_COUNT + 2 * len(stored.inputs)
        batch = {name: np.resize(column, size) for name, column in stored.inputs.items()}
        outcomes = list(np.asarray(simulator(batch))[: len(stored.rows)])
    else:
        (outcomes,) = runners.run_simulator(simulator, [stored.inputs], workers, scheduler, timeout)
    for row, outcome, expected in zip(stored.rows, outcomes, stored.outputs, strict=True):
        if failure := runners.describe_failure(outcome, expected.shape):
            raise ValueError(
                f"Row {row} is stored in {directory}, but the simulator now fails there: {failure}."
                " Use a new output directory for a changed simulator."
            )
    _require_equal_outputs(np.array(outcomes), stored, directory)


def _select_samples(directory: PathLike) -> TrainingSet | None:
    """The first successful samples, and those with the least and greatest of each parameter."""
    selected = None
    for chunk in read_chunks(directory):
        if not len(chunk.outputs):
            continue
        joined = chunk if selected is None else TrainingSet.concatenate([selected, chunk])
        inputs = joined.good_inputs
        extremes = [(column.argmin(), column.argmax()) for column in inputs.values()]
        index = np.union1d(range(min(_FIRST_SAMPLE_COUNT, len(joined.outputs))), extremes)
        selected = TrainingSet(
            joined.simulator,
            joined.rows[joined.errors == ""][index],
            {name: column[index] for name, column in inputs.items()},
            joined.outputs[index],
            np.full(len(index), ""),
            {},
        )
    return selected


def _require_equal_outputs(outputs: np.ndarray, stored: TrainingSet, directory: PathLike) -> None:
    """Compare whole vectors, and each entry too, since a small one does not move the norm."""
    dtypes = [x.dtype if x.dtype.kind == "f" else float for x in (outputs, stored.outputs)]
    epsilon = max(float(np.finfo(dtype).eps) for dtype in dtypes)
    actual, expected = (x.reshape(len(x), -1).astype(float) for x in (outputs, stored.outputs))
    differences, magnitudes = np.abs(actual - expected), np.abs(expected).max(axis=0)
    tolerances = (
        _SPREAD_TOLERANCE * np.ptp(expected, axis=0)
        + max(np.sqrt(epsilon), _MIN_RELATIVE_NOISE) * magnitudes
        + 10 * epsilon * magnitudes.max(initial=1e-200)
    )
    norms = np.linalg.norm([differences, expected], axis=-1)
    if (differences > tolerances).any() or (norms[0] > _NORM_TOLERANCE * norms[1]).any():
        sample, entry = np.unravel_index(np.argmax(differences / tolerances), actual.shape)
        raise ValueError(
            f"The simulator no longer gives a result that is stored in {directory}: output {entry}"
            f" of row {stored.rows[sample]} was {expected[sample, entry]:.7g} and is now"
            f" {actual[sample, entry]:.7g}. Its code, its input files or a library has changed."
            " Use a new output directory for a changed simulator, and fix the seed of a random one."
        )
