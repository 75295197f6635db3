"""Run every benchmark, each in a process of its own, on JAX's default device."""

import subprocess
import sys
from pathlib import Path

for name in (
    "features",
    "spectra",
    "mass_function",
    "two_point",
    "emulators",
    "sampling",
    "commands",
    "large_training",
    "devices",
):
    print(f"\n# {name}", flush=True)
    subprocess.run([sys.executable, f"{name}.py"], cwd=Path(__file__).parent, check=True)
