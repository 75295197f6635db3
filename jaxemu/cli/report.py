"""What `jaxemu run` prints of a summary."""

from typing import Any

from rich.console import Console
from rich.table import Table

from jaxemu.inference.emulator_check import MAX_ERROR_CHANGE

_COLUMN_FORMATS = {"mean": ".5g", "std": ".3g", "rhat": ".3f", "ess": ".0f", "ess_tail": ".0f"}


def print_report(summary: dict[str, Any], console: Console) -> None:
    """Print the parameters, the modes, the checks, and for chains whether they converged."""
    _print_parameters(summary["parameters"], console)
    if fraction := summary["prior_mass_out_of_range"]:
        console.print(f"The models' ranges remove {100 * fraction:.2g}% of the prior.")
    for name, fraction in summary.get("share_outside_simulations", {}).items():
        console.print(
            f"{fraction:.0%} of the posterior lies outside the simulations behind {name}."
        )
    for name, outside in summary.get("centre_outside_simulations", {}).items():
        console.print(
            f"The fiducial is {'outside' if outside else 'inside'} the simulations behind {name}."
        )
    if ratios := summary.get("exact_error_ratios"):
        name = max(ratios, key=lambda name: abs(ratios[name] - 1))
        is_accurate = abs(ratios[name] - 1) <= MAX_ERROR_CHANGE
        console.print(
            f"{'' if is_accurate else 'INACCURATE EMULATOR: '}The exact model changes the errors by"
            f" up to {ratios[name] - 1:+.1%}, that of {name}.",
            style=None if is_accurate else "bold red",
        )
    if summary["method"] == "nuts":
        _print_modes(summary, console)
        _print_convergence(summary, console)


def _print_parameters(parameters: dict[str, Any], console: Console) -> None:
    columns = [key for key in _COLUMN_FORMATS if key in next(iter(parameters.values()))]
    table = Table("parameter", *columns)
    for name, row in parameters.items():
        cells = ["-" if row[k] is None else format(row[k], _COLUMN_FORMATS[k]) for k in columns]
        table.add_row(name, *cells)
    console.print(table)


def _print_modes(summary: dict[str, Any], console: Console) -> None:
    modes = summary["modes"]
    console.print(f"chi2_min: {summary['chi2_min']:.2f}, modes: {len(modes)}")
    if len(modes) == 1:
        return

    def compute_separation(name: str) -> float:
        values = [mode["best_fit"][name] for mode in modes]
        return (max(values) - min(values)) / (summary["parameters"][name]["std"] or 1)

    names = sorted(modes[0]["best_fit"], key=compute_separation, reverse=True)[:4]
    table = Table("mode", "weight", "chi2", *names)
    for number, mode in enumerate(modes, start=1):
        values = [f"{mode['best_fit'][name]:.4g}" for name in names]
        table.add_row(str(number), f"{mode['weight']:.3f}", f"{mode['chi2']:.2f}", *values)
    console.print(table)


def _print_convergence(summary: dict[str, Any], console: Console) -> None:
    if "reweighting" in summary:
        shift = max(map(abs, summary["reweighting"]["shifts"].values()), default=0)
        console.print(f"The exact model moves the means by up to {shift:.3f} sigma.")
    rhat = "undefined" if summary["rhat_max"] is None else f"{summary['rhat_max']:.3f}"
    figures = (
        f"R-hat {rhat}, ESS {summary['ess_min']:.0f}, tail ESS {summary['ess_tail_min']:.0f},"
        f" {summary['divergences']} divergences"
    )
    if summary["converged"]:
        console.print(f"Converged: {figures}.")
    else:
        lines = [f"NOT CONVERGED: {figures}.", *summary["convergence_failures"]]
        console.print("\n".join(lines), style="bold red")
