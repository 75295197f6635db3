"""An emulator's errors: Fig. 2 to 4 of Zhong et al. (2024), and learning curves."""

from collections.abc import Mapping

import numpy as np
from matplotlib import pyplot
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from jaxemu._core.labels import latex_label
from jaxemu._core.names import require_known
from jaxemu._io.files import PathLike
from jaxemu.emulation.emulator import Emulator
from jaxemu.emulation.validation import Validation
from jaxemu.plots.figures import add_plain_legend, require_entries, save_figure

_CHI2 = r"$\Delta\chi^2$"
_FLOOR = 1e-12


def error_map(
    results: Mapping[str, Validation],
    plane: tuple[str, str] | None = None,
    *,
    path: PathLike | None = None,
) -> Figure:
    """Plot Delta chi^2 over a plane of two parameters, with a panel for each result.

    Args:
        results: The results of `validate`, by their labels.
        plane: The parameters on the x and y axes. The default is the first two that vary.
        path: A file to save the figure to, in the format of its suffix.

    Returns:
        The Matplotlib figure.

    Raises:
        ValueError: `results` is empty, or a name in `plane` is unknown.
    """
    require_entries("results", results)
    first = next(iter(results.values()))
    x, y = plane or (2 * first.emulator.scaling.names)[:2]
    require_known([x, y], first.points, "parameter to plot")
    figure, panels = pyplot.subplots(
        len(results),
        sharex=True,
        squeeze=False,
        figsize=(6, 1 + 2.6 * len(results)),
        layout="constrained",
    )
    norm = LogNorm(*_get_chi2_range(results))
    for axes, (name, result) in zip(panels.flat, results.items(), strict=True):
        scatter = axes.scatter(
            result.points[x], result.points[y], 6, result.chi2 + _FLOOR, norm=norm
        )
        axes.set_title(name, fontsize="medium", parse_math=False)
        axes.set_ylabel(f"${latex_label(y)}$")
    axes.set_xlabel(f"${latex_label(x)}$")
    figure.colorbar(scatter, ax=panels, label=_CHI2)
    return save_figure(figure, path)


def error_histogram(results: Mapping[str, Validation], *, path: PathLike | None = None) -> Figure:
    """Plot the distribution of Delta chi^2 for each result, with lines at 0.2 and 1.

    Args:
        results: The results of `validate`, by their labels.
        path: A file to save the figure to, in the format of its suffix.

    Returns:
        The Matplotlib figure.

    Raises:
        ValueError: `results` is empty.
    """
    require_entries("results", results)
    figure, axes = pyplot.subplots(figsize=(6, 3.8), layout="constrained")
    bins = np.geomspace(*_get_chi2_range(results), 50)
    steps = [axes.stairs(*np.histogram(result.chi2 + _FLOOR, bins)) for result in results.values()]
    for threshold in (0.2, 1):
        axes.axvline(threshold, color="0.5", linestyle=":")
        axes.text(
            threshold, 1.01, f"{threshold}", ha="center", transform=axes.get_xaxis_transform()
        )
    axes.locator_params(axis="y", integer=True)
    axes.set(xscale="log", xlabel=_CHI2, ylabel="validation points")
    add_plain_legend(figure, steps, results)
    return save_figure(figure, path)


def learning_curves(emulators: Mapping[str, Emulator], *, path: PathLike | None = None) -> Figure:
    """Plot the median Delta chi^2 of the held-out samples against the training time in seconds.

    It excludes the dropped principal components, so validation can find a larger error.

    Args:
        emulators: The results of `train`, by their labels.
        path: A file to save the figure to, in the format of its suffix.

    Returns:
        The Matplotlib figure.

    Raises:
        ValueError: `emulators` is empty.
    """
    require_entries("emulators", emulators)
    figure, axes = pyplot.subplots(figsize=(6, 3.8), layout="constrained")
    lines = []
    for index, emulator in enumerate(emulators.values()):
        for curve in emulator.learning_curves:
            (line,) = axes.loglog(*curve[:, 1:3].T, ".-", color=f"C{index}", markersize=3)
        lines.append(line)
    axes.set(xlabel="seconds", ylabel=f"held-out median {_CHI2} of the kept components")
    add_plain_legend(figure, lines, emulators)
    return save_figure(figure, path)


def _get_chi2_range(results: Mapping[str, Validation]) -> tuple[float, float]:
    chi2 = np.concatenate([result.chi2 for result in results.values()]) + _FLOOR
    return 0.99 * chi2.min(), 1.01 * chi2.max()
