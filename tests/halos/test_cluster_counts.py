from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats
from scipy.integrate import simpson

from jaxemu import OutOfRangeError, cosmology, halos
from jaxemu.halos.clusters.sample_variance import ShellWindows
from jaxemu.parameters import Parameter
from tests.cosmologies import PLANCK
from tests.halos.clusters import MODEL, PARAMS, SURVEY
from tests.numbers import approx


def brute_force(z_range, observable_range, selection, z_slope):
    z, M = np.linspace(*z_range, 21), np.geomspace(1e12, 2e16, 401)
    observable = np.geomspace(*observable_range, 101)
    mean = np.exp(3.6) * (M / 3e14) ** 0.75 * (1 + z[:, None]) ** z_slope
    density = stats.lognorm.pdf(observable, 0.3, scale=mean[..., None] * np.exp(-(0.3**2) / 2))
    fraction = simpson(density * selection(observable, z[:, None, None]), x=observable)
    volume = SURVEY.solid_angle * np.asarray(cosmology.comoving_volume_element(PLANCK, z), float)
    clusters = (
        volume[:, None] * np.asarray(MODEL.mass_function.dndlnM(PLANCK, M, z), float) * fraction
    )
    counts, masses = (simpson(simpson(clusters * w, x=np.log(M)), x=z) for w in (1, M))
    return counts, masses / counts


@pytest.mark.parametrize("selection", [None, lambda x, z: 1 / (1 + (30 * (1 + z) / x) ** 4)])
def test_counts_and_masses_match_direct_integration(selection):
    model = replace(MODEL, survey=replace(SURVEY, selection=selection))
    params = PARAMS | {"mor_z_slope": -0.5}
    for i, j in ((0, 0), (1, 2)):
        edges = SURVEY.z_edges[i : i + 2], SURVEY.observable_edges[j : j + 2]
        counts, mass = brute_force(*edges, selection or (lambda x, z: 1), -0.5)
        assert model.counts(params)[i, j] == approx(counts, rel=5e-4)
        assert model.mean_masses(params)[i, j] == approx(mass, rel=5e-4)


def test_a_full_sky_ball_has_the_variance_of_a_top_hat():
    variance = ShellWindows.build(np.array([0.0, 200.0]), 4 * np.pi).covariance(PLANCK, 200.0)
    expected = cosmology.sigma_R(PLANCK, 200.0, field="cb") ** 2
    assert variance[0, 0] == approx(expected, rel=0.02)


def test_errors_match_those_published_for_sdss():
    survey = halos.ClusterSurvey(10263.04, [0.1, 0.3], [20, 27.9, 37.6, 50.3, 69.3, 140])
    model = halos.ClusterCounts(survey, halos.mass_function("tinker08"))
    params = PARAMS | {
        "Omega_m": 0.22,
        "ln10As": 3.8,
        "h": 0.7,
        "Omega_b": 0.045,
        "mor_ln_amplitude": 3.55,
    }
    counts = np.asarray(model.counts(params)).ravel()
    relative = (np.diag(model.count_covariance(params)) - counts) / counts**2
    measured = np.array([3711, 1788, 978, 476, 223])
    np.testing.assert_allclose(
        np.sqrt(measured + relative * measured**2), [100, 61, 41, 27, 18], rtol=0.15
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [({"mor_scatter": 0.01}, "Raise n_masses"), ({"mor_slope": 0.1}, "Lower mass_range")],
)
def test_a_relation_that_the_grid_cannot_integrate_is_refused(change, message):
    with pytest.raises(OutOfRangeError, match=message):
        MODEL(PARAMS | change)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"area_deg2": 5e4}, "41253"),
        ({"z_edges": [0.5, 0.2]}, "must increase"),
        ({"observable_edges": [0, 1]}, "positive"),
    ],
)
def test_bad_surveys_are_refused(change, message):
    with pytest.raises(ValueError, match=message):
        replace(SURVEY, **change)


def test_counts_follow_a_modifier_and_are_differentiable_by_a_selection():
    class Amplitude(cosmology.CosmologyModifier):
        def get_parameters(self):
            return (Parameter("shift", (0.0, 1.0)),)

        def apply(self, c, params):
            return c.replace(ln10As=c.ln10As + params["shift"])

    def build_survey(completeness):
        return replace(SURVEY, selection=lambda x, z: completeness * jnp.ones_like(z))

    def compute_total(completeness):
        model = replace(MODEL, survey=build_survey(completeness), cosmology=Amplitude())
        return model.counts(PARAMS | {"shift": 0.1}).sum()

    expected = MODEL.counts(PARAMS | {"ln10As": PARAMS["ln10As"] + 0.1}).sum()
    assert jax.jit(jax.grad(compute_total))(0.5) == approx(expected, rel=1e-3)
    fractions = jax.vmap(lambda x: build_survey(x).slices()[1].mean())(np.array([0.5, 1.5]))
    assert fractions == approx([0.5, np.nan], nan_ok=True)
