"""The time of every feature over that of another checkout: `python regression.py CHECKOUT [NAME]`.

Each case runs in a fresh process of each checkout. Both share one core, so that a busy host
slows them alike. They compile together and take turns to be timed, in CPU seconds.
"""

import multiprocessing
import os
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import numpy as np

ROUND_COUNT, ROUND_SECONDS = 15, 0.02

_CALLS = {}


def compile_case(checkout, name, is_large):
    """Return the seconds to import, load and make a first call, and to compile the gradient."""
    sys.path.insert(0, checkout)
    import jax
    from timing import with_gradient

    jax.config.update("jax_enable_compilation_cache", False)  # A cache hit skips the compilation.
    start = time.process_time()
    from features import FEATURES, ROWS

    import jaxemu

    assert Path(jaxemu.__file__).is_relative_to(checkout)
    function = FEATURES[name](is_large)
    assert np.isfinite(function(ROWS[0].tolist())).all()
    first_call_end, rows = time.process_time(), list(jax.device_put(ROWS[:64]))
    gradient = jax.jit(with_gradient(function))
    jax.block_until_ready(gradient(rows[0]))
    gradient_end = time.process_time()
    _CALLS.update(
        plain=(function, ROWS[:64].tolist()), jit=(jax.jit(function), rows), grad=(gradient, rows)
    )
    time_calls()
    return [first_call_end - start, gradient_end - first_call_end]


def time_calls():
    import jax

    seconds = []
    for function, arguments in _CALLS.values():
        start, call_count = time.process_time(), 0
        while time.process_time() - start < ROUND_SECONDS:
            call_count += 1
            jax.block_until_ready(function(arguments[call_count % len(arguments)]))
        seconds.append((time.process_time() - start) / call_count)
    return seconds


def compare_case(checkouts, name, is_large):
    context = multiprocessing.get_context("spawn")
    with ExitStack() as stack:
        workers = [stack.enter_context(ProcessPoolExecutor(1, context)) for _ in checkouts]
        jobs = [
            worker.submit(compile_case, checkout, name, is_large)
            for worker, checkout in zip(workers, checkouts, strict=True)
        ]
        compilation = [job.result() for job in jobs]
        rounds = [[x.submit(time_calls).result() for x in workers] for _ in range(ROUND_COUNT)]
    current, baseline = np.hstack([np.min(rounds, axis=0), compilation])
    return current / baseline


if __name__ == "__main__":
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    from features import FEATURES

    checkouts = [str(Path(__file__).resolve().parents[1]), str(Path(sys.argv[1]).resolve())]
    print("| | size | plain | jit | gradient | first call | compiling the gradient |")
    for name in sys.argv[2:] or FEATURES:
        for size in ("small", "large"):
            cells = [f"{ratio:.2f}" for ratio in compare_case(checkouts, name, size == "large")]
            print(f"| {name} | {size} | {' | '.join(cells)} |", flush=True)
