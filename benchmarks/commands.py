"""The command line, from start to exit, without and then with cached compiled code."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

CONFIGS = Path(__file__).parents[1] / "configs"


def report(label, *arguments):
    start = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, "-m", "jaxemu", *arguments], stdout=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    print(
        f"{label}: {time.perf_counter() - start:.2f} s, {usage.ru_maxrss / 1000:.0f} MB", flush=True
    )


with tempfile.TemporaryDirectory() as folder:
    os.environ["JAX_COMPILATION_CACHE_DIR"] = f"{folder}/compiled"
    os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0.1"
    report("--help", "--help")
    report("info", "info", "lsst_y1_3x2pt")
    for name in ("lsst_y1_fisher", "sdss_clusters", "lsst_y1_3x2pt"):
        for turn in ("first", "second"):
            report(
                f"{name}, {turn} run",
                "run",
                CONFIGS / f"{name}.yaml",
                "--output",
                f"{folder}/{turn}/{name}",
            )
