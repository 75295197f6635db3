import numpy as np

from jaxemu import inference, plots


def test_a_long_legend_covers_no_panel_and_no_result_hides_another():
    results = [inference.Fisher(("a", "b"), np.zeros(2), x * np.eye(2), {}, {}) for x in (2, 1)]
    figure = plots.corner(*results, labels=["a label that is much wider than one panel", "b"])
    figure.draw_without_rendering()
    (legend,) = figure.legends
    assert not legend.get_window_extent().count_overlaps([axes.bbox for axes in figure.axes])
    contours = [x for axes in figure.axes for x in axes.collections]
    assert sum(x.filled for x in contours) == 1
