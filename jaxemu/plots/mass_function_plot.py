"""A mass function against simulations: Fig. 3 to 5 and 7 of McClintock et al. (2019)."""

from collections.abc import Mapping
from typing import Literal

from matplotlib import pyplot
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from jaxemu._core.names import require_known
from jaxemu._io.files import PathLike
from jaxemu.halos.calibration.residuals import Residuals
from jaxemu.plots.figures import require_entries, save_figure

_LABELS = {"mass": r"$M_{200m}$ [$M_\odot/h$]", "nu": r"$\nu$"}


def mass_function_residuals(
    results: Mapping[str, Residuals],
    *,
    against: Literal["mass", "nu"] = "mass",
    path: PathLike | None = None,
) -> Figure:
    """Plot measured / predicted - 1, coloured by redshift, with a panel for each result.

    Args:
        results: The results of `halos.compare`, by their labels.
        against: The x axis: "mass" for the mean M200m in Msun/h, or "nu" for the peak height.
        path: A file to save the figure to, in the format of its suffix.

    Returns:
        The Matplotlib figure.

    Raises:
        ValueError: `results` is empty, or `against` is unknown.
    """
    require_entries("results", results)
    require_known([against], _LABELS, "horizontal axis")
    size = (6.5, 0.8 + 1.9 * len(results))
    figure, panels = pyplot.subplots(
        len(results), sharex=True, squeeze=False, figsize=size, layout="constrained"
    )
    max_z = max(result.column("z").max() for result in results.values())
    for axes, (name, result) in zip(panels.flat, results.items(), strict=True):
        x = result.nu if against == "nu" else result.column("mean_mass")
        axes.errorbar(x, result.fractional, result.noise, fmt="none", color="0.85", zorder=0)
        scatter = axes.scatter(x, result.fractional, 5, result.column("z"), vmin=0, vmax=max_z)
        axes.axhline(0, color="black", linewidth=0.6)
        axes.set_title(f"{name}: {result.weighted_error:.2%}", fontsize="medium", parse_math=False)
        axes.set_yscale("symlog", linthresh=0.01, linscale=0.6)
        axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        axes.set_ylim(-1, 1)
    axes.set(xlabel=_LABELS[against], xscale="log" if against == "mass" else "linear")
    figure.supylabel("measured / predicted \N{MINUS SIGN} 1", fontsize="medium")
    figure.colorbar(scatter, ax=panels, label="z")
    return save_figure(figure, path)
