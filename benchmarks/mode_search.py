"""The best fit of a config from twelve seeds: `python benchmarks/mode_search.py CONFIG`."""

import sys
import time

import jaxemu
from jaxemu.inference.maxima import maximise_posterior
from jaxemu.inference.modes import find_modes

posterior = jaxemu.load_analysis(sys.argv[1]).posterior
for seed in range(12):
    start = time.perf_counter()
    search = find_modes(posterior, seed)
    centre, axes = search.modes[0].frame
    params = maximise_posterior(posterior, centre[None], axes @ axes.T).params
    print(
        f"Seed {seed}: chi2 = {posterior.compute_chi2(params):.3f} in the main mode, found by"
        f" {search.modes[0].start_count} starts; {len(search.modes)} modes;"
        f" complete: {search.is_complete}; {time.perf_counter() - start:.0f} s",
        flush=True,
    )
