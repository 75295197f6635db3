import jax
import numpy as np
import pytest
import scipy
from hypothesis import given, settings
from hypothesis import strategies as st

from jaxemu import Cosmology, cosmology, lensing
from jaxemu.lensing.tracers.alignments import ALIGNMENT_NORM
from tests.numbers import approx

ccl = pytest.importorskip("pyccl")

PARAMS = {"Omega_m": 0.3, "Omega_b": 0.05, "h": 0.7, "n_s": 0.96, "ln10As": 3.0, "m_nu": 0.0}
NUISANCE = {"A_IA": 3.0, "b_1": 1.5, "b_2": 1.5}
SHIFT_NAMES = ["dz_source_1", "dz_source_2", "dz_lens_1", "dz_lens_2"]
RANGES = np.array([(0.2, 0.4), (0.9, 1.6), (0.2, 0.4), (0.4, 0.6)])
ELL = np.array([30.0, 100.0, 1000.0])


def create_top_hats(ranges):
    bins = [lensing.RedshiftBins(np.linspace(*ends, 50), np.ones(50)) for ends in ranges]
    return lensing.RedshiftBins.concatenate(bins)


SURVEY = lensing.Survey(
    sources=create_top_hats(RANGES[:2]), lenses=create_top_hats(RANGES[2:]), theta_edges=[20, 200]
)
LIMBER = lensing.TwoPointModel(SURVEY, nonlinear="linear", limber=True)
EXACT = lensing.TwoPointModel(SURVEY, nonlinear="linear")


def build_params(shifts):
    return PARAMS | NUISANCE | dict(zip(SHIFT_NAMES, shifts, strict=True))


def create_ccl_cosmology():
    k, z = np.geomspace(1e-4, 100, 600), np.linspace(3, 0, 40)
    power = np.array(cosmology.linear_power(Cosmology(**PARAMS), k, z), float) / 0.7**3
    table = {"a": 1 / (1 + z), "k": 0.7 * k, "delta_matter:delta_matter": power}
    return ccl.CosmologyCalculator(
        Omega_c=0.25, Omega_b=0.05, h=0.7, n_s=0.96, A_s=2e-9, pk_linear=table, pk_nonlin=table
    )


def compute_ccl_spectra(shifts):
    c, ones = create_ccl_cosmology(), np.ones(400)
    grids = [np.linspace(*ends, 400) for ends in RANGES + np.array(shifts)[:, None]]
    amplitude = 3 * ALIGNMENT_NORM / (5e-14 * ccl.physical_constants.RHO_CRITICAL)
    tracers = [
        ccl.WeakLensingTracer(c, dndz=(z, ones), ia_bias=(z, amplitude * ones)) for z in grids[:2]
    ]
    tracers += [
        ccl.NumberCountsTracer(c, has_rsd=False, dndz=(z, ones), bias=(z, 1.5 * ones))
        for z in grids[2:]
    ]
    return np.array([[c.angular_cl(a, b, ELL) for b in tracers] for a in tracers])


@pytest.mark.parametrize(
    "shifts", [(0.0, 0.0, 0.0, 0.0), (0.007, 0.02, 0.0031, -0.001), (-0.05, 0.15, -0.08, 0.15)]
)
def test_limber_spectra_of_top_hats_match_ccl(shifts):
    expected, actual = compute_ccl_spectra(shifts), LIMBER.spectra(build_params(shifts), ELL)
    assert actual["shear"][[0, 1], [0, 1]] == approx(expected[[0, 1], [0, 1]], rel=1e-3)
    assert actual["galaxy_shear"][0] == approx(expected[2, :2], rel=1e-3)
    assert actual["galaxy"] / expected[2, 2] == approx(expected[2:, 2:] / expected[2, 2], abs=1e-3)


def test_shift_derivatives_of_top_hats_match_ccl():
    def compute_spectra(shift):
        spectra = LIMBER.spectra(build_params([0.03, 0.0, shift, -0.02]), ELL)
        return jax.numpy.stack([spectra["galaxy_shear"][0, 0], *spectra["galaxy"][0]])

    above, below = (compute_ccl_spectra([0.03, 0, x, -0.02])[2, [0, 2, 3]] for x in (7e-3, -3e-3))
    # The three shifts sample the phases of the edges within a cell of the grid.
    actual = jax.jit(jax.vmap(jax.jacfwd(compute_spectra)))(np.array([0.001, 0.002, 0.003]))
    assert actual == approx(np.broadcast_to((above - below) / 0.01, actual.shape), rel=0.02)


def integrate_bessel_transform(c, ends, ell, k):
    z = np.linspace(*ends, 600)
    a = 1 / (1 + z)
    arguments = k[:, None] * c.comoving_radial_distance(a)
    x = np.arange(0.01, arguments.max() + 1, 0.05)
    value, slope = (scipy.special.spherical_jn(ell, x, derivative) for derivative in (False, True))
    curvature = -2 / x * slope - (1 - ell * (ell + 1) / x**2) * value
    density, velocity = (np.interp(arguments, x, table) for table in (value, curvature))
    integrand = c.growth_factor(a) * (1.5 * density - c.growth_rate(a) * velocity)
    return np.trapezoid(integrand, z) / np.ptp(z)


def test_clustering_of_top_hats_matches_the_direct_bessel_integral():
    shifts, multipoles = np.array([0, 0, 0.013, 0.011]), [2, 10, 30, 100]
    actual = EXACT.spectra(build_params(shifts), multipoles)["galaxy"]
    k = 6e-4 * np.arange(1, 1500)  # In 1/Mpc. Even spacing averages the oscillations exactly.
    c, shifted_ranges = create_ccl_cosmology(), (RANGES + shifts[:, None])[2:]
    weights = 2 / np.pi * k**2 * c.linear_matter_power(k, 1.0)
    for index, ell in enumerate(multipoles):
        legs = np.array([integrate_bessel_transform(c, ends, ell, k) for ends in shifted_ranges])
        expected = np.trapezoid(weights * legs * legs[:, None], k)
        scale = expected[1, 1]
        assert actual[..., index] / scale == approx(expected / scale, abs=1e-3, rel=1e-3)


def test_tatt_spectrum_of_a_top_hat_is_independent_of_the_smoothing():
    survey = lensing.Survey(sources=create_top_hats([(0.3, 0.4)]), theta_edges=[20, 200])
    coarse, fine = (
        lensing.TwoPointModel(survey, nonlinear="linear", alignments="tatt", accuracy=x).spectra(
            PARAMS | {"A_IA": 1.0, "A2_IA": 3.0, "b_TA": 2.0}, 500.0
        )["shear"]
        for x in (1, 2)
    )
    assert coarse == approx(fine, rel=2e-3)


@settings(max_examples=10)
@given(st.floats(0.15, 1.5), st.floats(0.1, 1), st.sampled_from([0.01, 0.002, 0.0005]))
def test_a_tabulated_top_hat_has_steps_and_no_ringing(low, width, cell):
    z = np.arange(0, 3, cell)
    # The fraction of each cell inside the bin, as in a histogram.
    n = np.clip(np.minimum(z - low, low + width - z) / cell + 0.5, 0, 1)
    bins = lensing.RedshiftBins(z, n)
    values = bins(np.linspace(0, 3, 20001))[0] * width
    assert values.min() > -0.03
    assert values.max() < 1.03
    assert bins(z)[0] == approx(n / width, abs=1e-6)
    assert np.abs(bins.jumps.height).sum() * width == approx(2, rel=0.01)
    grids = lensing.TwoPointModel(lensing.Survey(lenses=bins, theta_edges=[20, 200])).grids
    assert grids.kernel_redshifts.size < 1100
    assert bins.mean_z == approx([low + width / 2], abs=1e-3)


def test_a_tabulated_top_hat_matches_the_direct_limber_integral():
    z = np.arange(0, 1, 0.01)
    lenses = lensing.RedshiftBins(z, [(z > 0.205) & (z < 0.405), z**2 * ((z > 0.405) & (z < 0.6))])
    survey = lensing.Survey(lenses=lenses, theta_edges=[20, 200])
    actual = lensing.TwoPointModel(survey, nonlinear="linear", limber=True).spectra(PARAMS, 100.0)
    c, z = create_ccl_cosmology(), np.linspace(0.15, 0.65, 2001)
    a, n = 1 / (1 + z), lenses(z)
    chi = c.comoving_radial_distance(a)
    power = np.array([c.linear_matter_power(100.5 / x, y) for x, y in zip(chi, a, strict=True)])
    expected = np.trapezoid(n * n[:, None] * power / chi**2 / np.gradient(chi, z), z)
    assert actual["galaxy"] / expected[0, 0] == approx(expected / expected[0, 0], abs=1e-3)


def test_redshift_bins_do_not_alias_their_input():
    z, n = np.linspace(0.2, 0.4, 5), np.ones((1, 5))
    bins = lensing.RedshiftBins(z, n)
    z += 1
    n[0, 0] = 9
    assert bins.mean_z == approx([0.3])


@pytest.mark.parametrize("scatter", [0, 0.002])
def test_smail_bins_with_little_or_no_scatter_follow_the_distribution(scatter):
    z, edges = np.linspace(0, 3, 1501), [0.203, 0.4, 2.5]
    bins = lensing.RedshiftBins.from_smail(z0=0.5, alpha=1.0, edges=edges, scatter=scatter, z=z)
    inside = np.linspace(0.45, 2.4, 500)
    area = np.diff(scipy.special.gammainc(3, np.array(edges[1:]) / 0.5)) * 2 * 0.5**3
    np.testing.assert_allclose(bins(inside)[1], inside**2 * np.exp(-2 * inside) / area, rtol=3e-3)
    assert np.abs(bins(np.array([0.18, 0.42]))[0]).max() < 1e-3
