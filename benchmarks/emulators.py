"""The LSST-Y1 emulators against the exact model and the paper's pair of full-size transformers."""

import jax
import jax.numpy as jnp
from lsst import FIDUCIAL, NAMES, of_vector, random_rows
from timing import one_by_one, report, report_fresh_process, seconds, with_gradient

from jaxemu import emulation, load

NETWORK = emulation.Transformer().module(780)
WEIGHTS = [NETWORK.init(jax.random.key(size), jnp.zeros(size)) for size in (13, 18)]  # Untrained.


@jax.jit
def _pair(weights, x):
    return jnp.concatenate(
        [NETWORK.apply(w, x[..., :n]) for w, n in zip(weights, (13, 18), strict=True)], -1
    )


def transformers(x):
    return _pair(WEIGHTS, x)


rows = random_rows(1024)
singles, batch = list(jax.device_put(rows)[:50]), [jax.device_put(rows)]
dicts = [dict(zip(NAMES, row, strict=True)) for row in rows[:50].tolist()]
cases = {"transformers, jit": (transformers, singles), "transformers, batch": (transformers, batch)}
models = {
    "exact": load("lsst_y1_3x2pt").exact,
    "3x2pt": load("lsst_y1_3x2pt"),
    "shear": load("lsst_y1_shear"),
}
for name, model in models.items():
    function = of_vector(model)
    cases |= {
        f"{name}, plain call": (model, dicts),
        f"{name}, jit": (jax.jit(function), singles),
        f"{name}, jit, value and gradient": (jax.jit(with_gradient(function)), singles),
        f"{name}, in a compiled loop": (one_by_one(function), batch),
        f"{name}, batch": (jax.jit(jax.vmap(function)), batch),
    }
times = seconds(cases)
report(
    times,
    {name: len(rows) for name in times if name.endswith(("loop", "batch"))},
    "transformers, jit",
)

build = "import jaxemu; model = jaxemu.load('lsst_y1_3x2pt')"
report_fresh_process(f"{build}; model({FIDUCIAL})")
report_fresh_process(
    f"model({FIDUCIAL} | {{'h': numpy.linspace(0.62, 0.72, 10**6)}})",
    setup=f"import numpy; {build}",
    label="A million vectors, which fill 6240 MB",
)
