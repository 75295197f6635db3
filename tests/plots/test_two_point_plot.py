import numpy as np

from jaxemu import lensing, plots
from tests.lensing.mixed import MIXED_SURVEY


def test_a_pair_is_drawn_with_its_errors_and_its_cut_points_apart(tmp_path):
    survey, vector = lensing.Survey.lsst_y1(), np.linspace(1e-6, 2e-6, 1560)
    (axes,) = plots.two_point(survey, vector, "gamma_t", pair=(2, 4), path=tmp_path / "a.png").axes
    index = survey.layout.indices("gamma_t", 2, 4)[14:]
    points, _, (bars,) = axes.containers[0]
    np.testing.assert_allclose(points.get_ydata().astype(float), survey.theta[14:] * vector[index])
    lengths = np.ptp(np.array(bars.get_segments())[..., 1], axis=1)
    np.testing.assert_allclose(
        lengths, 2 * survey.theta[14:] * np.sqrt(survey.covariance[index, index])
    )


def test_a_probe_gets_a_panel_for_each_pair():
    survey, vector = lensing.Survey.lsst_y1(), np.ones(1560)
    assert len(plots.two_point(survey, vector, "xi_plus", curves={"twice": 2 * vector}).axes) == 15


def test_each_panel_has_the_binning_of_its_pair():
    vector = np.arange(1.0, MIXED_SURVEY.layout.size + 1)
    figure = plots.two_point(MIXED_SURVEY, vector, "w")
    assert [len(axes.containers[0][0].get_xdata()) for axes in figure.axes] == [3, 2]
    figure = plots.two_point(MIXED_SURVEY, vector, "galaxy_cl", pair=(1, 1))
    points, ell = figure.axes[0].containers[0][0], np.array([149.5, 299.5, 699.5])
    np.testing.assert_allclose(points.get_xdata().astype(float), ell)
    np.testing.assert_allclose(
        points.get_ydata().astype(float), ell * MIXED_SURVEY.select(vector, "galaxy_cl", 1, 1)
    )
    assert figure.get_supxlabel() == r"$\ell$"
