"""Reusing compiled code from one command to the next."""

from collections.abc import Generator
from contextlib import contextmanager

import jax
import pooch

_MAX_BYTES = 2**30


@contextmanager
def keep_compiled_code() -> Generator[None]:
    """In the user's cache directory, unless JAX_COMPILATION_CACHE_DIR names another."""
    settings = {
        "jax_compilation_cache_dir": str(pooch.os_cache("jaxemu") / "compiled"),
        "jax_compilation_cache_max_size": _MAX_BYTES,
        "jax_persistent_cache_min_compile_time_secs": 0.1,
    }
    before = {name: jax.config.values[name] for name in settings}
    for name, value in settings.items() if before["jax_compilation_cache_dir"] is None else ():
        jax.config.update(name, value)
    try:
        yield
    finally:
        for name, value in before.items():
            jax.config.update(name, value)
