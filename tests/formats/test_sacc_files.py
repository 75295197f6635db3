import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from jaxemu import interop
from jaxemu.config.survey import SurveySection
from jaxemu.formats.angular_bins import find_edges
from jaxemu.formats.measurements import Measurement, assemble_survey
from tests.lensing.small import SURVEY
from tests.numbers import approx

sacc = pytest.importorskip("sacc")

EDGES = np.geomspace(10, 250, 5)
THETA = np.sqrt(EDGES[1:] * EDGES[:-1])
Z = np.linspace(0.2, 0.4, 21)


@pytest.fixture
def write(tmp_path):
    def write_points(points, theta=THETA, window=None):
        file = sacc.Sacc()
        for name, z in {"s": Z + 0.5, "l1": Z, "l2": Z + 0.2037}.items():
            file.add_tracer("NZ", name, z, np.ones(len(z)))
        file.add_tracer("Misc", "cmb", quantity="cmb_convergence")
        for value, (data_type, *tracers) in enumerate(points, start=1):
            for angle in theta:
                tags = {"theta": angle} | ({"window": window} if window else {})
                file.add_data_point(data_type, tracers, float(value), **tags)
        file.save_fits(str(tmp_path / "sacc.fits"), overwrite=True)
        return tmp_path / "sacc.fits"

    return write_points


def test_types_that_state_only_spins_are_read(write, caplog):
    points = [("xi_plus_re", "s", "s"), ("xi_minus_re", "s", "s"), ("xi_0e", "l1", "s")]
    points += [("xi_e0", "s", "l2"), ("xi_00", "l1", "l1"), ("xi_00", "l2", "l2")]
    survey = interop.read_sacc(write([*points, ("xi_00", "cmb", "cmb"), ("xi_0b", "l1", "s")]))
    assert survey.data[::4].tolist() == [1, 2, 3, 4, 5, 6]
    assert "leaving out xi_00, xi_0b" in caplog.text
    # The tracers are top hats on tables of their own, and keep their edges.
    assert survey.lenses.jumps.z == approx([0.2, 0.4, 0.4037, 0.6037], abs=1e-6)


def test_xi_0e_has_the_lens_first(write):
    survey = interop.read_sacc(write([("xi_0e", "l1", "s")]))
    assert [*survey.lenses.mean_z, *survey.sources.mean_z] == approx([0.3, 0.8])


def test_a_tabulated_window_needs_theta_edges(write):
    path = write([("xi_00", "l1", "l1")], window=sacc.Window(THETA, np.ones(4)))
    with pytest.raises(ValueError, match=r"tabulated windows.*pass theta_edges"):
        interop.read_sacc(path)
    assert interop.read_sacc(path, theta_edges=EDGES).theta_edges == approx(EDGES)


@pytest.mark.parametrize(("unit", "arcmin"), [("deg", 60), ("rad", 10800 / np.pi)])
def test_angles_that_look_like_degrees_need_their_unit(write, unit, arcmin):
    path = write([("galaxy_density_xi", "l1", "l1")], THETA / arcmin)
    for options in ({}, {"theta_edges": EDGES}):
        with pytest.raises(ValueError, match="look like degrees"):
            interop.read_sacc(path, **options)
    survey = SurveySection(file=path.name, theta_unit=unit).build(path.parent)
    assert survey.theta_edges == approx(EDGES)


def test_small_angles_in_a_written_file_read_back(tmp_path):
    survey = SURVEY.replace(theta_edges=[1, 2, 5])
    interop.write_sacc(survey.replace(data=np.ones(survey.layout.size)), tmp_path / "small.fits")
    assert interop.read_sacc(tmp_path / "small.fits").theta_edges == approx([1, 2, 5])


@pytest.mark.parametrize("bin_count", [2 * 4, 3 * 4, 7])
def test_each_pairs_edges_are_inferred_if_binning_differs(bin_count):
    all_edges = {1: EDGES, 2: np.geomspace(10, 250, bin_count + 1)}
    points = [
        Measurement("w", number, number, theta, 1.0, 0)
        for number, edges in all_edges.items()
        for theta in compute_angles(edges, "geometric")
    ]
    survey = assemble_survey(points, None, None, SURVEY.lenses, None)
    for observable, edges in zip(survey.observables, all_edges.values(), strict=True):
        assert observable.statistic.theta_limits == approx(np.array([edges[:-1], edges[1:]]))


@pytest.mark.parametrize(
    ("windows", "message"),
    [([(10, 30), (20, 50)], "overlap"), ([(10, 12), (12, 50)], "angle 15 is outside its bin")],
)
def test_inconsistent_windows_are_refused(windows, message):
    points = [Measurement("w", 1, 1, x, 1.0, 0, y) for x, y in zip((15, 40), windows, strict=True)]
    with pytest.raises(ValueError, match=message):
        assemble_survey(points, None, None, SURVEY.lenses, None)


def compute_angles(edges, definition):
    nodes = np.linspace(edges[:-1], edges[1:], 2001)
    area = np.trapezoid(nodes, axis=0)
    return {
        "geometric": np.sqrt(edges[:-1] * edges[1:]),
        "arithmetic": (edges[:-1] + edges[1:]) / 2,
        "mean": np.trapezoid(nodes**2, axis=0) / area,
        "mean_log": np.exp(np.trapezoid(nodes * np.log(nodes), axis=0) / area),
    }[definition]


DEFINITIONS = ["geometric", "arithmetic", "mean", "mean_log"]


@pytest.mark.parametrize("definition", DEFINITIONS)
def test_round_limits_determine_wide_bins(definition):
    edges = np.geomspace(0.5, 300, 10)
    assert find_edges(compute_angles(edges, definition), [None] * 9) == approx(edges)


@given(st.floats(0.5, 5), st.floats(0.08, 0.8), st.sampled_from(DEFINITIONS), st.booleans())
@example(0.537, 0.71, "mean_log", True)
@example(2.537, 0.29, "mean", False)
def test_inferred_edges_are_right_or_refused(low, step, definition, is_measured):
    edges = low * np.exp(step * np.arange(10))
    theta = np.tile(compute_angles(edges, definition), 3)
    is_measured &= definition.startswith("mean")
    theta *= 1 + 3e-4 * is_measured * np.random.default_rng(0).normal(size=len(theta))
    try:
        actual, message = find_edges(theta, [None] * len(theta)), ""
    except ValueError as error:
        actual, message = edges, str(error)
    assert actual == approx(edges, rel=6e-3)
    assert not message or ("Pass theta_edges" in message and step > (0.33 if is_measured else 0.15))
