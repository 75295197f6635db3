"""Running a simulator over a design, resumably."""

import logging
import re
from collections import Counter
from contextlib import closing
from functools import partial

import jax
import numpy as np
from jax import Array
from rich.progress import track

from jaxemu._core.ranges import OutOfRangeError, Ranges, enforce_concrete
from jaxemu._io.files import PathLike
from jaxemu._io.locking import lock_output
from jaxemu.emulation.generation import runners
from jaxemu.emulation.generation.designs import Columns, Design, count_points
from jaxemu.emulation.generation.runners import Outcome, Simulator, describe_failure
from jaxemu.emulation.generation.training_set import TrainingSet, read_chunks, write_chunk
from jaxemu.emulation.generation.verification import verify_samples
from jaxemu.model import Model, Params

_MAX_CONSECUTIVE_FAILURES = 50  # This many failures in a row mean that the simulator is broken.
_RELATIVE_STEP = 0.005  # Of finite differences, as a fraction of each range.
_logger = logging.getLogger(__name__)


def generate(
    simulator: Simulator | Model,
    design: Design | Columns,
    folder: PathLike,
    *,
    derivatives: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
    timeout: float | None = 3600,
    chunk_size: int | None = None,
    label: str | None = None,
    progress: bool = False,
) -> None:
    """Evaluate a simulator at each point of a design that is not stored yet.

    An evaluation that raises, crashes, times out or returns a non-finite number is logged and
    skipped, and the reason is stored. Repeating the call resumes it.

    Args:
        simulator: A `Model`, which is vmapped, or any function from a dict of parameters to an
            array of fixed shape, which runs in other processes.
        design: The points, as a `Design` or as a dict of arrays with shape (points,).
        folder: The output directory, which `train` and `validate` read.
        derivatives: Whether to store derivatives: by autodiff for a `Model`, and else by finite
            differences.
        workers: The number of processes. The default is one for each core.
        scheduler: The address of a Dask scheduler to use instead of local processes.
        timeout: In seconds, for one evaluation. None disables it.
        chunk_size: The number of samples in each file.
        label: Names the simulator and its settings. A directory never mixes two labels.
        progress: Whether to show a progress bar.

    Raises:
        ValueError: `folder` holds samples of another design, `simulator` does not reproduce a few
            stored samples, or 50 consecutive evaluations fail. No sample is deleted.
        BlockingIOError: Another process is writing to `folder`.
    """
    points = design.points() if isinstance(design, Design) else design
    ranges = _get_varying_ranges(design) if derivatives else {}
    named_object = simulator if hasattr(simulator, "__qualname__") else type(simulator)
    label = label or f"{named_object.__module__}:{named_object.__qualname__}"
    with lock_output(folder, "samples"):
        missing = find_missing_rows(points, folder, label)
        example = _read_example_chunk(folder, ranges)
        verify_samples(simulator, folder, workers=workers, scheduler=scheduler, timeout=timeout)
        if not len(missing):
            return
        size = chunk_size or (4096 // (1 + len(ranges)) if isinstance(simulator, Model) else 20)
        row_chunks = np.split(missing, range(size, len(missing), size))
        chunks = [{name: x[rows] for name, x in points.items()} for rows in row_chunks]
        if isinstance(simulator, Model):
            results = runners.run_vmapped(
                partial(_evaluate_with_jacobian, simulator, ranges), chunks
            )
        else:
            function = partial(_evaluate_with_differences, simulator, ranges)
            results = runners.run_simulator(function, chunks, workers, scheduler, timeout)

        shape = None if example is None else (1 + len(ranges), *example.outputs.shape[1:])
        with closing(results):
            bar = track(results, f"Generating {folder}", len(row_chunks), disable=not progress)
            # Chunks with no successful sample are deferred, so a broken simulator stores none.
            pending_chunks: list[TrainingSet] = []
            for outcomes, rows, inputs in zip(bar, row_chunks, chunks, strict=True):
                shapes = Counter(np.shape(x) for x in outcomes if not describe_failure(x, None))
                shape = shape or max(shapes, key=shapes.__getitem__, default=None)
                pending_chunks.append(
                    _create_chunk(label, rows, inputs, outcomes, shape, list(ranges))
                )
                _log_failures(simulator, pending_chunks[-1])
                failure_count = (
                    0
                    if len(pending_chunks[-1].outputs)
                    else sum(len(x.rows) for x in pending_chunks)
                )
                if failure_count >= _MAX_CONSECUTIVE_FAILURES or (
                    shape is None and rows[-1] == missing[-1]
                ):
                    raise ValueError(
                        f"{failure_count} consecutive evaluations have failed. The last:"
                        f" {pending_chunks[-1].errors[-1]}"
                    )
                while pending_chunks and (not failure_count or rows[-1] == missing[-1]):
                    write_chunk(folder, pending_chunks.pop())


def find_missing_rows(design: Design | Columns, directory: PathLike, label: str) -> np.ndarray:
    """The rows of `design` that `directory` lacks. Raises if it holds any other samples."""
    blocks = design.blocks() if isinstance(design, Design) else iter([design])
    is_stored = np.zeros(design.size if isinstance(design, Design) else count_points(design), bool)
    points, start = next(blocks), 0  # From row `start` on. Chunks come in order of their first row.
    for chunk in read_chunks(directory, max_outputs=0):
        if _remove_internal_module(chunk.simulator) != _remove_internal_module(label):
            raise ValueError(
                f"{directory} was generated by {chunk.simulator}, not by {label}. Use a new"
                " directory."
            )
        first, last = chunk.rows.min(), chunk.rows.max()
        while start + count_points(points) <= last < len(is_stored):
            skipped_count, block = min(max(first - start, 0), count_points(points)), next(blocks)
            points = {name: np.append(x[skipped_count:], block[name]) for name, x in points.items()}
            start += skipped_count
        same_design = (
            chunk.inputs.keys() == points.keys()
            and start <= first <= last < len(is_stored)
            and all(
                np.allclose(chunk.inputs[name], column[chunk.rows - start], rtol=1e-12, atol=0)
                for name, column in points.items()
            )
        )
        if not same_design:
            raise ValueError(
                f"{directory} holds another design, or a larger one. Use a new directory, or to"
                " extend a Latin hypercube list its old size in earlier_sizes."
            )
        is_stored[chunk.rows] = True
    return np.flatnonzero(~is_stored)


def _remove_internal_module(label: str) -> str:
    """A jaxemu class is identified by its name, since its module is not part of the API."""
    return re.sub(r"^jaxemu\.[\w.]+:", "jaxemu:", label)


def _get_varying_ranges(design: Design | Columns) -> Ranges:
    if isinstance(design, Design):
        return design.ranges
    return {name: (x.min(), x.max()) for name, x in design.items() if np.ptp(x)}


def _read_example_chunk(directory: PathLike, ranges: Ranges) -> TrainingSet | None:
    """The first chunk in `directory` that has a successful sample."""
    example = next((chunk for chunk in read_chunks(directory) if len(chunk.outputs)), None)
    if example is not None and example.derivatives.keys() != ranges.keys():
        raise ValueError(f"{directory} was generated with{'out' * bool(ranges)} derivatives")
    return example


def _evaluate_with_jacobian(model: Model, ranges: Ranges, point: Params) -> Array:
    """The prediction, followed along a new first axis by its derivatives."""
    derivatives = (
        jax.jacfwd(lambda x: model({**point, **x}))({n: point[n] for n in ranges}) if ranges else {}
    )
    return jax.numpy.stack([model(point), *(derivatives[name] for name in ranges)])


def _evaluate_with_differences(
    simulator: Simulator, ranges: Ranges, point: dict[str, float]
) -> np.ndarray:
    """As `_evaluate_with_jacobian`, with steps that stay within the ranges."""
    stack = [np.asarray(simulator(dict(point)))]
    if stack[0].dtype.kind not in "iuf":
        raise TypeError(f"a simulator must return real numbers, not {stack[0].dtype}")
    for name, (low, high) in ranges.items():
        ends = np.clip(
            point[name] + _RELATIVE_STEP * (high - low) * np.array([-1, 1]), low, high
        ).tolist()
        down, up = (np.asarray(simulator(point | {name: end})) for end in ends)
        stack.append((up - down) / (ends[1] - ends[0]))
    return np.stack(stack)


def _log_failures(simulator: Simulator | Model, chunk: TrainingSet) -> None:
    """One warning per failed row. A `Model` fails in bulk, so it gets one per chunk."""
    failed = np.flatnonzero(chunk.errors != "")
    if not isinstance(simulator, Model):
        for index in failed:
            _logger.warning("Row %d failed: %s", chunk.rows[index], chunk.errors[index])
    elif len(failed):
        first, reason = failed[0], chunk.errors[failed[0]]
        try:
            enforce_concrete(simulator.limits, {n: x[first] for n, x in chunk.inputs.items()})
        except OutOfRangeError as error:
            reason = str(error)
        message = "%d of %d rows failed. Row %d: %s"
        _logger.warning(message, len(failed), len(chunk.rows), chunk.rows[first], reason)


def _create_chunk(
    label: str,
    rows: np.ndarray,
    inputs: Columns,
    outcomes: list[Outcome],
    shape: tuple[int, ...] | None,
    names: list[str],
) -> TrainingSet:
    errors = np.array([describe_failure(outcome, shape, skipped_axes=1) for outcome in outcomes])
    successful = [outcome for outcome, error in zip(outcomes, errors, strict=True) if not error]
    outputs, *derivatives = (
        np.stack(successful, axis=1) if successful else np.empty((1 + len(names), 0))
    )
    return TrainingSet(
        label, rows, inputs, outputs, errors, dict(zip(names, derivatives, strict=True))
    )
