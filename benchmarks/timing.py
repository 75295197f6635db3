"""Timers that the benchmarks share."""

import re
import subprocess
import sys
import time
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

ROUNDS = 7


def seconds(cases, budget=0.15):
    """Seconds per call of each `name: (function, arguments)`, with new arguments at each call.

    The cases take turns, and each keeps its best round, so a noisy machine treats them alike.
    """
    best = dict.fromkeys(cases, np.inf)
    for function, arguments in cases.values():
        jax.block_until_ready(function(arguments[0]))
    for _ in range(ROUNDS):
        for name, (function, arguments) in cases.items():
            start, calls = time.perf_counter(), 0
            while time.perf_counter() - start < budget:
                calls += 1
                jax.block_until_ready(function(arguments[calls % len(arguments)]))
            best[name] = min(best[name], (time.perf_counter() - start) / calls)
    return best


def one_by_one(function):
    """Compiled calls in sequence, as a sampler makes them: no dispatch, and no batching."""
    return jax.jit(lambda rows: jax.lax.map(function, rows))


def with_gradient(function):
    return jax.value_and_grad(lambda x: jnp.sum(function(x) ** 2))


def peak_memory():
    """Of this process in MB, on Linux. `getrusage` would count its parent's."""
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024e-6


def report_fresh_process(call, setup="pass", label="Import, loading and first call"):
    """Print the time of `call` after `setup` in a new interpreter, and that process's peak."""
    script = (
        f"import time, jax; from timing import peak_memory; {setup}; start = time.perf_counter();"
        f" {call}; print(time.perf_counter() - start, peak_memory())"
    )
    output = subprocess.check_output([sys.executable, "-c", script], cwd=Path(__file__).parent)
    print("{}: {:.2f} s, {:.0f} MB".format(label, *map(float, output.split())))


def report(times, counts, reference):
    """Print the time per result, and how many times faster than `reference` that is."""
    each = {name: value / counts.get(name, 1) for name, value in times.items()}
    for name, value in each.items():
        print(f"{name:42}{1e6 * value:12.1f} us{each[reference] / value:10.1f}x")
    print(f"Peak memory of this run: {peak_memory():.0f} MB")
