"""Corner plots, drawn by GetDist."""

from collections.abc import Mapping, Sequence
from itertools import cycle, islice
from typing import Any

from jaxemu._core.names import require_known
from jaxemu._io.files import PathLike
from jaxemu.inference.chains import Chains
from jaxemu.inference.fisher_matrix import Fisher
from jaxemu.inference.getdist_files import create_getdist_names
from jaxemu.plots.figures import save_figure

MAX_DEFAULT_PANELS = 10
# The palette of Okabe and Ito, which colour-blind readers can tell apart.
_COLOURS = ("#0072B2", "#D55E00", "#000000", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")


def corner(
    *results: Chains | Fisher,
    parameters: Sequence[str] | None = None,
    labels: Sequence[str] | None = None,
    markers: Mapping[str, float] | None = None,
    path: PathLike | None = None,
) -> Any:
    """Plot the 68% and 95% contours of chains and forecasts.

    Args:
        *results: The first is filled, and the others are lines, so that none hides another.
        parameters: By default the derived parameters, and as many of the others as make ten.
        labels: The legend's name for each result.
        markers: True values by parameter name.
        path: Where to save the figure.

    Returns:
        The Matplotlib figure.

    Raises:
        ValueError: The first result lacks one of `parameters`.
    """
    from getdist import chains, plots

    chains.print_load_details = False  # ty: ignore[invalid-assignment]
    known = results[0].summary()["parameters"]
    if parameters is None:
        varying = [n for n, p in known.items() if p["std"] > 0]
        derived = [name for name in varying if name in results[0].derived]
        others = [name for name in varying if name not in derived]
        parameters = others[: MAX_DEFAULT_PANELS - len(derived)] + derived
    require_known(parameters, known, "parameter to plot")
    names = create_getdist_names(known)
    plotter = plots.get_subplot_plotter(subplot_size=max(1.5, 5 / len(parameters)))
    plotter.settings.linewidth = plotter.settings.linewidth_contour = 1.3
    colours = list(islice(cycle(_COLOURS), len(results)))
    plotter.triangle_plot(
        [result.to_getdist() for result in results],
        [names[name] for name in parameters],
        filled=[index == 0 for index in range(len(results))],
        contour_colors=colours,
        contour_args=[{"alpha": 0.6}, *({} for _ in results[1:])],
        legend_labels=labels and [label.replace("$", r"\$") for label in labels],
        markers={names.get(name, name): value for name, value in (markers or {}).items()},
    )
    assert plotter.fig is not None
    _move_legend_off_panels(plotter.fig)
    return save_figure(plotter.fig, path)


def _move_legend_off_panels(figure: Any) -> None:
    """Beside the top panel, if it is too large for the empty corner."""
    figure.draw_without_rendering()
    for legend in figure.legends:
        if legend.get_window_extent().count_overlaps([axes.bbox for axes in figure.axes]):
            top = max(figure.axes, key=lambda axes: axes.bbox.y1)
            legend.set_loc("lower left")
            legend.set_bbox_to_anchor((1, 0), top.transAxes)
