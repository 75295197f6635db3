"""Three ways to run a simulator over chunks of points: vmapped, in processes, or on Dask.

Each yields, for every chunk, a list with one array for each point, or the reason why it failed.
"""

import multiprocessing
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future
from concurrent.futures import TimeoutError as RunTimeoutError
from functools import cache, partial
from itertools import islice

import cloudpickle
import numpy as np
from numpy.typing import ArrayLike

from jaxemu._core.extras import optional_import
from jaxemu.emulation.generation.designs import Columns, count_points
from jaxemu.model import Params

Simulator = Callable[[dict[str, float]], ArrayLike]
Outcome = np.ndarray | str

_MAX_TASKS_PER_WORKER = 100  # Workers are replaced, because simulators in C tend to leak.
_MAX_PENDING_CHUNKS = 2000


def run_vmapped(
    function: Callable[[Params], ArrayLike], chunks: list[Columns]
) -> Generator[list[Outcome]]:
    """For a JAX function."""
    import jax

    mapped, size = jax.jit(jax.vmap(function)), max(map(count_points, chunks))
    for chunk in chunks:  # Padding the last chunk saves a compilation.
        results = mapped({name: np.resize(column, size) for name, column in chunk.items()})
        yield list(np.asarray(results)[: count_points(chunk)])


def run_simulator(
    simulator: Simulator,
    chunks: list[Columns],
    workers: int | None,
    scheduler: str | None,
    timeout: float | None,
) -> Generator[list[Outcome]]:
    """On the Dask `scheduler` if there is one, and else in `workers` processes or one per core."""
    if scheduler is not None:
        return run_on_dask(simulator, chunks, scheduler, timeout)
    from loky import cpu_count  # It respects affinity and container limits, as on a shared node.

    worker_count = min(workers or cpu_count(), sum(map(count_points, chunks)))
    return run_in_processes(simulator, chunks, worker_count, timeout)


def describe_failure(outcome: Outcome, shape: tuple[int, ...] | None, skipped_axes: int = 0) -> str:
    """Why `outcome` is not a finite array of `shape`, or "". The text omits `skipped_axes`."""
    if isinstance(outcome, str):
        return outcome
    if outcome.dtype.kind not in "biuf":
        return f"returned {outcome.dtype} and not real numbers"
    if not outcome.size:
        return "returned nothing"
    if shape is not None and outcome.shape != shape:
        return f"returned shape {outcome.shape[skipped_axes:]} and not {shape[skipped_axes:]}"
    return "" if np.isfinite(outcome).all() else "returned a non-finite number"


def run_in_processes(
    simulator: Simulator, chunks: list[Columns], workers: int, timeout: float | None
) -> Generator[list[Outcome]]:
    """An evaluation that raises, crashes or hangs does not affect the others."""
    from loky.backend import get_context
    from pebble import ProcessPool

    # Forking would deadlock JAX's threads, and plain spawning would rerun the caller's script.
    task = partial(_call_pickled, cloudpickle.dumps(simulator))
    pool = ProcessPool(workers, _MAX_TASKS_PER_WORKER, context=get_context("loky"))
    try:
        tasks = (
            pool.schedule(task, [point], timeout=timeout)
            for c in chunks
            for point in _list_points(c)
        )
        futures = _prefetch(tasks, 64 * workers)
        for chunk in chunks:
            yield [_get_outcome(future) for future in islice(futures, count_points(chunk))]
    finally:
        pool.stop()
        pool.join()


def run_on_dask(
    simulator: Simulator, chunks: list[Columns], scheduler: str, timeout: float | None
) -> Generator[list[Outcome]]:
    """Each chunk is a task, which shields its Dask worker by simulating in a child process."""
    with optional_import("distributed", "dask").Client(scheduler, set_as_default=False) as client:
        task = partial(_run_chunk, cloudpickle.dumps(simulator), timeout)
        futures = (client.submit(task, chunk, pure=False) for chunk in chunks)
        for future in _prefetch(futures, _MAX_PENDING_CHUNKS):
            yield future.result()


def _run_chunk(pickled: bytes, timeout: float | None, chunk: Columns) -> list[Outcome]:
    multiprocessing.current_process().daemon = False  # Or a Dask worker may have no children.
    (outcomes,) = run_in_processes(partial(_call_pickled, pickled), [chunk], 1, timeout)
    return outcomes


def _call_pickled(pickled: bytes, point: dict[str, float]) -> np.ndarray:
    return np.asarray(_unpickle_once(pickled)(point))


def _get_outcome(future: Future[np.ndarray]) -> Outcome:
    try:
        return future.result()
    except RunTimeoutError:
        return "timed out"
    except (Exception, SystemExit) as error:
        return f"{type(error).__name__}: {error}"


def _prefetch[T](items: Iterable[T], count: int) -> Iterator[T]:
    """`items`, always drawn `count` ahead of the reader."""
    queue: deque[T] = deque()
    for item in items:
        queue.append(item)
        if len(queue) > count:
            yield queue.popleft()
    while queue:
        yield queue.popleft()


def _list_points(chunk: Columns) -> list[dict[str, float]]:
    rows = zip(*(column.tolist() for column in chunk.values()), strict=True)
    return [dict(zip(chunk, row, strict=True)) for row in rows]


_unpickle_once = cache(cloudpickle.loads)  # A simulator keeps its state between evaluations.
