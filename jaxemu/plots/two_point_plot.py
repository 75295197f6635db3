"""One panel for each bin pair of a two-point probe."""

from collections.abc import Mapping

import numpy as np
from matplotlib import pyplot
from matplotlib.figure import Figure

from jaxemu._core.names import require_known
from jaxemu._core.numerics import Values
from jaxemu._io.files import PathLike
from jaxemu.lensing.statistics.correlation_function import CorrelationFunction
from jaxemu.lensing.survey import UNMEASURED, Survey
from jaxemu.plots.figures import add_plain_legend, save_figure

_SYMBOLS = {"xi_plus": r"\xi_+", "xi_minus": r"\xi_-", "gamma_t": r"\gamma_t", "w": "w"}


def two_point(
    survey: Survey,
    vector: Values,
    probe: str,
    *,
    pair: tuple[int, int] | None = None,
    curves: Mapping[str, Values] | None = None,
    path: PathLike | None = None,
) -> Figure:
    """Plot a probe times its angle or multipole, with the survey's error bars.

    Args:
        survey: Points that its mask cuts are grey.
        vector: The whole data vector, with shape (entry,).
        probe: One of `survey.probes`.
        pair: The bins of a single panel, counted from 1. The default is all of the probe's pairs.
        curves: Further vectors, drawn as lines and labelled with their keys.
        path: A file in which to save the figure.

    Returns:
        The figure.

    Raises:
        ValueError: The survey lacks the probe or the pair, or a vector has the wrong length.
    """
    layout = survey.layout
    require_known([probe], layout.probes, "probe")
    observable = next(x for x in layout.observables if x.probe == probe)
    pairs = [pair] if pair is not None else layout.pairs(probe)
    is_one_row = len(pairs) == 1 or all(a == b for a, b in pairs)
    cells = [(0, i) if is_one_row else (b - 1, a - 1) for i, (a, b) in enumerate(pairs)]
    row_count, column_count = np.max(cells, axis=0) + 1
    size = 1.8 + 2.4 * column_count, 1.4 + 1.7 * row_count
    figure = pyplot.figure(figsize=size, layout="constrained")
    grid, (first, second) = figure.add_gridspec(row_count, column_count), observable.tracers
    for (a, b), cell in zip(pairs, cells, strict=True):
        axes, index = figure.add_subplot(grid[cell], xscale="log"), layout.indices(probe, a, b)
        x = layout.coordinates[index]
        y = x * np.asarray(survey.select(np.asarray(vector), probe, a, b))
        variances = 0 * x if survey.covariance is None else survey.covariance[index, index]
        for is_shown, colour in (
            (survey.kept[index], "black"),
            (~survey.kept[index] & (variances < UNMEASURED), "0.75"),
        ):
            errors = (x * np.sqrt(variances))[is_shown]
            axes.errorbar(x[is_shown], y[is_shown], errors, fmt=".", color=colour, linewidth=0.8)
        lines = [
            axes.plot(x, x * survey.select(np.asarray(curve), probe, a, b))[0]
            for curve in (curves or {}).values()
        ]
        title = f"bins {a}, {b}" if first == second else f"{first} {a}, {second} {b}"
        axes.set_title(title, fontsize="small", loc="right")
        axes.ticklabel_format(axis="y", scilimits=(-2, 3))
    if curves:
        add_plain_legend(figure, lines, curves)
    if isinstance(observable.statistic, CorrelationFunction):
        figure.supxlabel(r"$\theta$ [arcmin]")
        figure.supylabel(rf"$\theta\,{_SYMBOLS[observable.statistic.kind]}$ [arcmin]")
    else:
        figure.supxlabel(r"$\ell$")
        figure.supylabel(r"$\ell\,C_\ell$")
    return save_figure(figure, path)
