"""Peak memory of `jaxemu train` against the size of its training set. Arguments set the sizes."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SIZES = [int(size) for size in sys.argv[1:]] or [250_000, 2_000_000]
ARCHITECTURES = [
    {"type": "mlp", "width": 32, "depth": 2, "training": {"epochs": 1}},
    {"type": "polynomial", "max_terms": 30},
]
SIMULATOR = """
import jax.numpy as jnp

def waves(params):
    x = jnp.linspace(0, 1, 200)
    return sum(jnp.sin((40 * i + 20 * params[name]) * x) for i, name in enumerate("abcdef"))
"""


def measure(command, folder, size, *options, **settings):
    """Seconds, and peak resident memory in MB, which counts the pages of mapped files."""
    config = {
        "simulator": {"type": "function", "function": "waves:waves", "jax": True},
        "design": {"ranges": dict.fromkeys("abcdef", (0, 1)), "size": size},
        "validation": {"size": 2, "derivative_points": 0},
    }
    (path := folder / "waves.yaml").write_text(json.dumps(config | settings))
    start = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, "-m", "jaxemu", command, path, "--output", folder, *options],
        stdout=subprocess.DEVNULL,
    )
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e6


with tempfile.TemporaryDirectory() as name:
    folder = Path(name)
    (folder / "waves.py").write_text(SIMULATOR)
    for size in SIZES:
        measure("generate", folder, size)
        stored = sum(path.stat().st_size for path in folder.glob("training/*")) / 1e6
        for architecture in ARCHITECTURES:
            seconds, peak = measure("train", folder, size, "--overwrite", architecture=architecture)
            print(
                f"{architecture['type']}, {size:,} runs in {stored:.0f} MB:"
                f" {seconds:.0f} s, {peak:.0f} MB at the peak",
                flush=True,
            )
