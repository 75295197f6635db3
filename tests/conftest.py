import atexit
import gc
import os
import shutil
import tempfile

import jax
import matplotlib
import pytest
from hypothesis import HealthCheck, settings

from tests.references import SHARED

settings.register_profile(
    "quick",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=25,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("quick")
matplotlib.use("agg")
os.environ.setdefault("JAXEMU_DATA", str(SHARED / "data"))  # Tests never download.

# Each pytest run starts with an empty compilation cache, which its workers inherit and share.
if "PYTEST_XDIST_WORKER" not in os.environ:
    os.environ["XDG_CACHE_HOME"] = tempfile.mkdtemp()
    atexit.register(shutil.rmtree, os.environ["XDG_CACHE_HOME"], ignore_errors=True)
if jax.config.jax_compilation_cache_dir is None:
    jax.config.update("jax_compilation_cache_dir", os.environ["XDG_CACHE_HOME"] + "/tests")
    # Even one operation compiles several times slower than it loads.
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)

# XLA's threads spin while they wait, so parallel workers do best with a core each.
if (worker := os.environ.get("PYTEST_XDIST_WORKER")) and hasattr(os, "sched_setaffinity"):
    cores, count = sorted(os.sched_getaffinity(0)), int(os.environ["PYTEST_XDIST_WORKER_COUNT"])
    os.sched_setaffinity(0, cores[int(worker.removeprefix("gw")) % len(cores) :: count])

gc.set_threshold(200_000)  # Tracing makes many objects, and few of them are garbage.


@pytest.fixture
def float64():
    with jax.enable_x64():
        yield


@pytest.fixture(params=[False, True], ids=["float32", "float64"])
def either_precision(request):
    with jax.enable_x64(request.param):
        yield
