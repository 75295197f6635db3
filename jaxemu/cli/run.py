"""`jaxemu run`: from a config to a summary, chains and a corner plot."""

import time
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import matplotlib
from rich.console import Console

from jaxemu.cli.report import print_report
from jaxemu.cli.requests import list_requests
from jaxemu.cli.result_directory import ResultDirectory
from jaxemu.config.analysis import AnalysisConfig
from jaxemu.config.reading import (
    add_config_error_context,
    as_yaml,
    locate_config,
    read_yaml,
    validated,
    with_changes,
)
from jaxemu.inference.chains import Chains
from jaxemu.inference.fisher_matrix import Fisher
from jaxemu.inference.forecasts import fisher
from jaxemu.inference.posterior import Posterior
from jaxemu.inference.prior_coverage import compute_prior_mass_out_of_range
from jaxemu.inference.reweighting import create_exact_posterior
from jaxemu.inference.sampling import sample
from jaxemu.plots.corner_plot import corner


def run_analysis(config_path: Path, output: Path, overwrite: bool, changes: Sequence[str]) -> None:
    """Run the analysis and write its results into the directory `output`."""
    started, console = time.perf_counter(), Console(markup=False, highlight=False)
    config_path = locate_config(config_path)
    console.print(f"Reading {config_path}", soft_wrap=True)
    content = with_changes(read_yaml(config_path), changes)
    config: AnalysisConfig = validated(content, AnalysisConfig, str(config_path))
    directory = ResultDirectory(output, as_yaml(content) if changes else config_path.read_bytes())
    if not overwrite:
        directory.refuse_to_replace()  # At once, and again under the lock.
    posterior = config.build(config_path.parent)
    with directory.claim(overwrite):
        summary = {"method": config.method, "jaxemu_version": version("jaxemu")}
        result: Chains | Fisher
        if config.method == "fisher":
            with add_config_error_context("fiducial"):
                result = fisher(posterior, config.fiducial or {})
                summary |= result.summary() | _check_forecast(posterior, result)
        else:
            console.print("Compiling and searching for the modes ...")
            options = config.sampler.model_dump()
            with add_config_error_context("parameters"):
                result = sample(
                    posterior, progress=True, checkpoint=directory.checkpoint, **options
                )
            summary |= result.summary()
        directory.replace(result if isinstance(result, Chains) else None)

        # The summary is written after every step, so an interruption loses nothing finished.
        requests = list_requests(config, posterior, result)
        directory.write_summary(summary, pending=["corner_plot", *requests])
        print_report(summary, console)
        matplotlib.use("agg")
        corner(result, parameters=config.plot, path=output / "corner.png")
        for key in list(requests):
            directory.write_summary(summary, pending=list(requests))
            with add_config_error_context(key):
                summary[key] = requests.pop(key)()
            console.print_json(data={key: summary[key]})
        directory.write_summary(summary)
    console.print(f"Wrote {output} in {time.perf_counter() - started:.0f} s.")


def _check_forecast(posterior: Posterior, forecast: Fisher) -> dict[str, Any]:
    """The prior mass out of range and, for an emulator, the exact model's errors over its own."""
    checks: dict[str, Any] = {"prior_mass_out_of_range": compute_prior_mass_out_of_range(posterior)}
    if (exact := create_exact_posterior(posterior)) is not None:
        errors = fisher(exact, dict(zip(forecast.names, forecast.centre, strict=True))).errors
        checks["exact_error_ratios"] = {n: errors[n] / x for n, x in forecast.errors.items() if x}
    return checks
