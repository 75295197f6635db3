"""The LSST-Y1 3x2pt likelihood: its cost, and NUTS against Cobaya's MCMC on it."""

import time

import cobaya
import jax
import jax.numpy as jnp
import numpy as np
from lsst import of_vector, random_rows
from timing import one_by_one, seconds

from jaxemu import inference, lensing, likelihoods, load
from jaxemu.inference.diagnostics import compute_bulk_ess
from jaxemu.interop.cobaya import Likelihood
from jaxemu.priors import Uniform

MCMC_SECONDS = 60


def least_ess(columns):
    """Of the parameters, and of their distances from the median, which NUTS mixes less well."""
    return np.min(
        [[compute_bulk_ess(x), compute_bulk_ess(abs(x - np.median(x)))] for x in columns], axis=0
    )


model = load("lsst_y1_3x2pt")
likelihood = likelihoods.TwoPointLikelihood(model, model.exact(lensing.LSST_Y1_COSMOLOGY))
rows, step = jax.device_put(random_rows(256)), jax.value_and_grad(of_vector(likelihood))
square = jnp.ones((1024, 1024))
times = seconds(
    {
        "emulator": (jax.jit(of_vector(model)), list(rows)),
        "likelihood": (jax.jit(step), list(rows)),
        "emulator in a loop": (one_by_one(of_vector(model)), [rows]),
        "likelihood in a loop": (one_by_one(step), [rows]),
        "likelihood in a batch": (jax.jit(jax.vmap(step)), [rows]),
        "product": (jax.jit(lambda x: x @ x), [square]),
    }
)
for kind in ("", " in a loop"):
    ratio = times[f"likelihood{kind}"] / times[f"emulator{kind}"]
    print(f"ln L with its gradient over one emulator call{kind}: {ratio:.2f}")
limit, flops = 2 * 1024**3 / times["product"], jax.jit(step).lower(rows[0]).cost_analysis()["flops"]
for kind in ("loop", "batch"):
    each = times[f"likelihood in a {kind}"] / len(rows)
    print(
        f"In a {kind}: {1e6 * each:.1f} us, {flops / each / limit:.1%} of {limit / 1e9:.0f} GFLOP/s"
    )

priors = lensing.lsst_y1_priors(["lenses", "baryons"])
posterior, rates = inference.Posterior([likelihood], priors), {}
runs = {"NUTS": {"warmup": 300}}
if jax.default_backend() != "cpu":
    runs["NUTS, 128 chains"] = {"warmup": 100, "draws": 200, "chains": 128}
for name, options in runs.items():
    for label in (f"{name}, with compilation", name):
        start = time.perf_counter()
        chains = inference.sample(posterior, **options)
        elapsed = time.perf_counter() - start
        rates[label] = least_ess(chains.sampled.values()) / elapsed
        print(f"{label}: {elapsed:.1f} s, converged: {chains.summary()['converged']}", flush=True)

# Cobaya gets the posterior's own covariance, starts within it, and spends nothing on learning.
draws = np.array([x.ravel() for x in chains.sampled.values()])
params = {
    name: {
        "prior": {"min": p.low, "max": p.high}
        if isinstance(p, Uniform)
        else {"dist": "norm", "loc": p.mean, "scale": p.std},
        "ref": float(column[-1]),
    }
    for (name, p), column in zip(priors.items(), draws, strict=True)
}
started = []


def stop_in_time(sampler):
    started.append(time.perf_counter())
    if started[-1] - started[0] > MCMC_SECONDS:
        sampler.max_samples = 0


mcmc = {
    "covmat": np.cov(draws),
    "covmat_params": list(priors),
    "learn_proposal": False,
    "Rminus1_stop": 0,
}
mcmc |= {
    "callback_function": stop_in_time,
    "callback_every": 20,
    "measure_speeds": False,
    "seed": 0,
}
info = {"likelihood": {"lsst": {"class": Likelihood, "likelihood": likelihood}}, "params": params}
table = cobaya.run(info | {"sampler": {"mcmc": mcmc}, "debug": 40})[1].products()["sample"]
steps = [np.repeat(table[name].to_numpy(), table["weight"].to_numpy(int))[None] for name in priors]
# It runs one chain on one core, so its rate is doubled to compare with NUTS on two.
peer = 2 * least_ess(steps) / (started[-1] - started[0])
print(f"Least ESS per second, of means and of widths. Cobaya took {steps[0].size} steps.")
for label, rate in {"Cobaya": peer, **rates}.items():
    print(f"{label}: {rate.round(1)}, {(rate / peer).round(1)} times Cobaya")
