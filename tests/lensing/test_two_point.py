from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.interpolate import CubicSpline
from scipy.special import jv, spherical_jn

from jaxemu import OutOfRangeError, cosmology, lensing
from tests.cosmologies import FIDUCIAL, PLANCK, TABLE_1, ccl_twin, corners_and_sobol
from tests.lensing.small import MODEL, SURVEY, Z

LSST = lensing.TwoPointModel(lensing.Survey.lsst_y1(), limber=True)


def ccl_tracers(twin, rsd=False):
    import pyccl as ccl

    sources = [
        ccl.WeakLensingTracer(twin, dndz=(Z, n), ia_bias=(Z, 1 + 0 * Z)) for n in SURVEY.sources.n
    ]
    lenses = [
        ccl.NumberCountsTracer(twin, has_rsd=rsd, dndz=(Z, n), bias=(Z, b + 0 * Z))
        for n, b in zip(SURVEY.lenses.n, (1.4, 1.8), strict=True)
    ]
    return sources, lenses


def test_another_survey_matches_ccl():
    c = PLANCK.replace(m_nu=0.0, w0=-0.9)
    twin = ccl_twin(c, nonlinear_model="halofit")
    sources, lenses = ccl_tracers(twin)
    vector = replace(MODEL, limber=True)(c.as_dict())
    ell = np.unique(np.geomspace(1, 1e5, 600).round())
    nodes, weights = np.polynomial.legendre.leggauss(8)
    edges = np.array(SURVEY.theta_edges)[:4] / 60  # Small enough for the flat sky.
    theta = edges[:-1, None] + np.diff(edges)[:, None] * (nodes + 1) / 2
    for probe, order, first, second in [
        ("xi_plus", 0, sources[0], sources[2]),
        ("xi_minus", 4, sources[0], sources[2]),
        ("gamma_t", 2, lenses[0], sources[2]),
        ("w", 0, lenses[0], lenses[0]),
    ]:
        # A direct sum over CCL's spectra, since its FFTLog is only good to about 0.5% for xi_minus.
        every = np.arange(2, 60_000) + 0.5
        spectrum = CubicSpline(ell + 0.5, twin.angular_cl(first, second, ell))(every)
        terms = spectrum * every / (2 * np.pi) * np.exp(-((every / 4e4) ** 8))
        values = jv(order, np.radians(theta).reshape(-1, 1) * every) @ terms
        expected = np.average(values.reshape(theta.shape), axis=1, weights=theta * weights)
        ours = SURVEY.select(vector, probe, 1, 1 if probe == "w" else 3)[:3]
        np.testing.assert_allclose(ours, expected, rtol=5e-3, err_msg=probe)


def test_spectra_beyond_limber_match_ccl():
    c, ell = PLANCK.replace(m_nu=0.0), np.array([2, 5, 15, 40, 100])
    twin = ccl_twin(c, nonlinear_model="halofit")
    lenses = ccl_tracers(twin, rsd=True)[1]
    ours = MODEL.spectra(c.as_dict(), ell)["galaxy"]
    for i, lens in enumerate(lenses):
        expected = twin.angular_cl(lens, lens, ell, l_limber=1000, fkem_Nchi=2000, fkem_chi_min=1.0)
        np.testing.assert_allclose(ours[i, i], expected, rtol=0.01)


def test_spectra_beyond_limber_match_a_direct_integral_with_split_dark_energy():
    c, ell = PLANCK.replace(w0=-0.7, w_growth=-1.2, Omega_m_growth=0.27), np.array([2, 5, 15, 40])
    z, k = np.linspace(0.1, 0.8, 141), np.geomspace(1e-4, 0.3, 800)
    x = np.asarray(cosmology.comoving_distance(c, z), float)[:, None] * k
    # Every wavenumber has its own growth, and its own rate from the continuity equation.
    power = cosmology.linear_power(c, k, (1 + z) * np.exp([[0], [-0.02], [0.02]]) - 1)
    delta, later, earlier = np.sqrt(np.asarray(power, float))
    n, bias = SURVEY.lenses(z), np.array([[1.4], [1.8]])
    n /= n.sum(axis=1, keepdims=True)
    ours = replace(MODEL, nonlinear="linear").spectra(c.as_dict(), ell)["galaxy"]
    for order, spectra in zip(ell, np.moveaxis(ours, -1, 0), strict=True):
        j = spherical_jn(order, x)
        curvature = (order * (order + 1) / x**2 - 1) * j - 2 / x * spherical_jn(order, x, True)
        transfer = bias * (n @ (delta * j)) - n @ ((later - earlier) / 0.04 * curvature)
        expected = 2 / np.pi * np.trapezoid(transfer[:, None] * transfer * k**3, np.log(k))
        scale = np.sqrt(np.outer(expected.diagonal(), expected.diagonal()))
        np.testing.assert_allclose(spectra / scale, expected / scale, atol=2e-3)


@pytest.mark.parametrize("model", [LSST, MODEL], ids=["lsst", "small"])
def test_every_derivative_is_nonzero_and_matches_differences(model):
    params = PLANCK.as_dict() | {"Omega_m_growth": 0.3, "w_growth": -0.95} | model.defaults
    jacobian = jax.jit(jax.jacfwd(model))(params)
    with jax.enable_x64():
        scale = (
            np.abs(np.asarray(model(params)))
            .reshape(model.survey.layout.shape)
            .max(axis=1, keepdims=True)
        )
        for name, value in params.items():
            up, down = (np.asarray(model(params | {name: value + d})) for d in (1e-5, -1e-5))
            expected, ours = (
                np.reshape(x, (len(scale), -1)) / scale
                for x in ((up - down) / 2e-5, jacobian[name])
            )
            assert np.abs(expected).max() > 1e-3, name
            assert np.abs(ours - expected).max() < 2e-3 * np.abs(expected).max(), name


def test_a_call_leaves_nothing_behind_for_the_next():
    first, other, again = (MODEL(PLANCK.as_dict() | {"h": h}) for h in (0.65, 0.72, 0.65))
    np.testing.assert_array_equal(first, again)
    assert not np.allclose(first, other, rtol=1e-3, atol=0)


def test_gradients_are_finite_at_the_corners_of_the_prior():
    summed = jax.value_and_grad(lambda p: jnp.sum(LSST(p) ** 2))
    results = jax.jit(lambda batch: jax.lax.map(summed, batch))(corners_and_sobol(TABLE_1))
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(results))


def test_equal_growth_parameters_give_the_unsplit_vector():
    split = LSST(FIDUCIAL | {"Omega_m_growth": FIDUCIAL["Omega_m"], "w_growth": -1.0})
    assert LSST.survey.chi2(split - LSST(FIDUCIAL)) < 1e-5


def test_calibration_and_bias_scale_their_own_blocks():
    model = replace(MODEL, limber=True)
    ratio = model(FIDUCIAL | {"m_2": 0.1, "b_1": 2.8}) / model(FIDUCIAL)
    expected = {
        ("xi_plus", 2, 2): 1.21,
        ("xi_minus", 3, 2): 1.1,
        ("xi_plus", 1, 3): 1,
        ("gamma_t", 1, 2): 2.2,
        ("w", 1): 4,
        ("w", 2): 1,
    }
    for block, factor in expected.items():
        np.testing.assert_allclose(SURVEY.select(ratio, *block), factor, rtol=1e-4)


def test_a_positive_shift_moves_galaxies_away():
    moved = SURVEY.replace(
        sources=lensing.RedshiftBins(Z + 0.03, SURVEY.sources.n), probes=["xi_plus"]
    )
    shifts = dict.fromkeys(SURVEY.names("dz_source"), 0.03)
    expected = replace(MODEL, survey=moved)(FIDUCIAL)
    np.testing.assert_allclose(MODEL(FIDUCIAL | shifts)[: len(expected)], expected, rtol=3e-4)


@pytest.mark.parametrize(
    ("survey", "probes"),
    [
        (SURVEY.replace(probes=["w", "xi_minus"]), ["xi_minus", "w"]),
        (
            lensing.Survey(
                lenses=SURVEY.lenses,
                theta_edges=SURVEY.theta_edges,
                fiducial={"b_1": 1.4, "b_2": 1.8},
            ),
            ["w"],
        ),
        (
            lensing.Survey(
                sources=SURVEY.sources, theta_edges=SURVEY.theta_edges, fiducial={"A_IA": 1}
            ),
            ["xi_plus", "xi_minus"],
        ),
    ],
)
def test_any_subset_of_probes(survey, probes):
    expected = np.concatenate([SURVEY.select(MODEL(FIDUCIAL), probe).ravel() for probe in probes])
    np.testing.assert_allclose(replace(MODEL, survey=survey)(FIDUCIAL), expected, rtol=5e-4)


def test_a_cosmology_object_may_carry_its_own_dark_energy():
    plugged = MODEL.from_cosmology(PLANCK.replace(dark_energy=cosmology.CPL(-0.9, 0.2)))
    np.testing.assert_allclose(plugged, MODEL(FIDUCIAL | {"w0": -0.9, "wa": 0.2}), rtol=2e-4)


def test_bad_parameters_are_refused():
    with pytest.raises(ValueError, match="Did you mean 'dz_source_1'"):
        LSST(FIDUCIAL | {"dz_source1": 0.0})
    with pytest.raises(OutOfRangeError, match=r"h = 0.8 is outside the range \[0.61, 0.73\]"):
        LSST(FIDUCIAL | {"h": 0.8})
    with pytest.raises(OutOfRangeError, match="ell = 1e"):
        MODEL.spectra(FIDUCIAL, [1e8])
