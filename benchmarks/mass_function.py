"""dn/dlnM at 100 masses and 10 redshifts, for a new cosmology at each call, against halox."""

import halox
import jax
import jax_cosmo
import numpy as np
from timing import one_by_one, report, report_fresh_process, seconds, with_gradient

from jaxemu import Cosmology, halos

jax.config.update("jax_enable_x64", False)  # Importing halox turns it on.
M, Z = np.geomspace(1e13, 3e15, 100), np.linspace(0, 2, 10)
CENTRE = np.array([0.3166, 0.0493, 0.6732, 0.9649, 3.045])
BATCH = 1024
HMF, SIGMA = halos.mass_function(), halox.emus.SigmaMEmulator()


def ours(x):
    return HMF.dndlnM(Cosmology(*x), M, Z)


def theirs(x):
    c = jax_cosmo.Cosmology(
        Omega_c=x[0] - x[1],
        Omega_b=x[1],
        h=x[2],
        n_s=x[3],
        sigma8=x[4] / 3.75,
        Omega_k=0,
        w0=-1,
        wa=0,
    )
    return jax.vmap(lambda z: halox.hmf.tinker08_mass_function(+M, z, c, emu=SIGMA))(+Z)


def in_float64(function):
    compiled = jax.jit(function)

    def call(x):
        with jax.enable_x64():
            return compiled(x)

    return call


rows = CENTRE * np.random.default_rng(0).uniform(0.998, 1.002, (BATCH, 5))
singles, batch = list(jax.device_put(rows)[:50]), [jax.device_put(rows)]
assert np.isfinite(ours(rows[0])).all()
times = seconds(
    {
        "halox, jit": (in_float64(theirs), rows),
        "halox, vmap": (in_float64(jax.vmap(theirs)), [rows[:64]]),
        "halox, jit, forced to float32": (jax.jit(theirs), singles),
        "plain call": (ours, rows.tolist()),
        "jit": (jax.jit(ours), singles),
        "jit, of a NumPy array": (jax.jit(ours), rows),
        "jit, float64": (in_float64(ours), rows),
        "jit, value and gradient": (jax.jit(with_gradient(ours)), singles),
        "in a compiled loop": (one_by_one(ours), batch),
        "in a compiled loop, value and gradient": (one_by_one(with_gradient(ours)), batch),
        "vmap": (jax.jit(jax.vmap(ours)), batch),
    }
)
counts = {name: BATCH for name in times if name.startswith(("in a", "vmap"))}
report(times, counts | {"halox, vmap": 64}, "halox, jit")
report_fresh_process(
    "import jaxemu; jaxemu.halos.mass_function().dndlnM("
    f"jaxemu.Cosmology(*{CENTRE.tolist()}), {M.tolist()}, {Z.tolist()})",
)
