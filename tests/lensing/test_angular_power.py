"""`angular_power` of built-in tracers and of a user's, against CCL."""

import jax
import numpy as np
import pytest

from jaxemu import OutOfRangeError, Parameter, lensing
from tests.cosmologies import PLANCK, ccl_twin
from tests.lensing.small import SURVEY, Z

C = PLANCK.replace(m_nu=0.0)
ELL = np.array([20, 100, 300, 1000, 2000])
BIASES, SLOPES = {"b_1": 1.4, "b_2": 1.8}, np.array([0.1, 0.9])
CMB = lensing.CMBLensing()
SHEAR = lensing.WeakLensing(SURVEY.sources, alignments="per_bin")
COUNTS = lensing.NumberCounts(SURVEY.lenses, rsd=True, magnification=5 * SLOPES - 2)


@pytest.fixture(scope="module")
def twin():
    return ccl_twin(C, nonlinear_model="halofit")


def create_ccl_counts(twin, has_rsd=True):
    import pyccl as ccl

    return [
        ccl.NumberCountsTracer(
            twin, has_rsd=has_rsd, dndz=(Z, n), bias=(Z, b + 0 * Z), mag_bias=(Z, s + 0 * Z)
        )
        for n, b, s in zip(SURVEY.lenses.n, BIASES.values(), SLOPES, strict=True)
    ]


def compute_ccl_spectra(twin, first, second, ell=ELL, **options):
    return np.array([[twin.angular_cl(x, y, ell, **options) for y in second] for x in first])


def test_shear_with_an_amplitude_in_each_bin_and_cmb_lensing_match_ccl(twin):
    import pyccl as ccl

    amplitudes = {"A_IA_1": 2.0, "A_IA_2": -1.0, "A_IA_3": 0.5}
    sources = [
        ccl.WeakLensingTracer(twin, dndz=(Z, n), ia_bias=(Z, amplitude + 0 * Z))
        for n, amplitude in zip(SURVEY.sources.n, amplitudes.values(), strict=True)
    ]
    cmb = ccl.CMBLensingTracer(twin, z_source=1090, n_samples=1000)
    actual = lensing.angular_power(C, SHEAR, CMB, ELL, amplitudes)
    np.testing.assert_allclose(actual, compute_ccl_spectra(twin, sources, [cmb]), rtol=3e-3)


def test_counts_with_limber_distortions_and_magnification_match_ccl(twin):
    ell, counts = np.array([5, *ELL]), create_ccl_counts(twin)
    actual = lensing.angular_power(C, COUNTS, COUNTS, ell, BIASES)
    expected = compute_ccl_spectra(twin, counts, counts, ell)
    scale = np.sqrt(np.einsum("iil,jjl->ijl", expected, expected))
    np.testing.assert_allclose(actual / scale, expected / scale, atol=3e-3)
    real_space = create_ccl_counts(twin, has_rsd=False)
    without_distortions = compute_ccl_spectra(twin, real_space, real_space, 5)
    assert abs(without_distortions[1, 1] / actual[1, 1, 0] - 1) > 0.02


def test_cross_spectrum_of_lens_bins_beyond_limber_matches_ccl(twin):
    import pyccl as ccl

    ell, tracer = np.array([2, 5, 15, 40]), lensing.NumberCounts(SURVEY.lenses, rsd=True)
    counts = [
        ccl.NumberCountsTracer(twin, has_rsd=True, dndz=(Z, n), bias=(Z, b + 0 * Z))
        for n, b in zip(SURVEY.lenses.n, BIASES.values(), strict=True)
    ]
    options = {"l_limber": 1000, "fkem_Nchi": 2000, "fkem_chi_min": 1.0}
    expected = compute_ccl_spectra(twin, counts, counts, ell, **options)
    actual = lensing.angular_power(C, tracer, tracer, ell, BIASES, limber=False)
    scale = np.sqrt(expected[0, 0] * expected[1, 1])
    assert expected[0, 1, 0] / scale[0] < -0.05  # Limber's approximation gives about 0.
    np.testing.assert_allclose(actual[0, 1] / scale, expected[0, 1] / scale, atol=3e-3)
    np.testing.assert_allclose(actual[1, 0], actual[0, 1], rtol=1e-4)


def test_cmb_lensing_matches_camb_back_to_last_scattering():
    camb = pytest.importorskip("camb")
    params = camb.set_params(
        H0=100 * C.h,
        ombh2=C.Omega_b * C.h**2,
        omch2=C.Omega_cdm * C.h**2,
        ns=C.n_s,
        As=1e-10 * np.exp(C.ln10As),
        mnu=0,
        lmax=1500,
        lens_potential_accuracy=4,
    )
    params.NonLinear = camb.model.NonLinear_none
    ell = np.array([40, 100, 300, 1000])
    expected = camb.get_results(params).get_lens_potential_cls(1500)[ell, 0] * np.pi / 2
    actual = lensing.angular_power(C, CMB, CMB, ell, nonlinear="linear")[0, 0]
    np.testing.assert_allclose(actual, expected, rtol=5e-3)


class Shell(lensing.Tracer):
    max_redshift: float = 2.0

    def get_parameters(self):
        return (Parameter("shell_z", (0.5, 1.0), 0.7),)

    def compute_kernel_terms(self, tables, params):
        weight = jax.scipy.stats.norm.pdf(tables.z, params["shell_z"], 0.1)
        return (lensing.KernelTerm(weight / tables.growth),)


def test_a_users_tracer_matches_ccl_and_is_differentiable(twin):
    import pyccl as ccl

    def compute_expected(mean_z):
        bias = 1 / twin.growth_factor(1 / (1 + Z))
        n = np.exp(-(((Z - mean_z) / 0.1) ** 2) / 2)
        tracer = ccl.NumberCountsTracer(twin, has_rsd=False, dndz=(Z, n), bias=(Z, bias))
        return twin.angular_cl(tracer, tracer, ELL)

    shell = Shell()
    value, slope = jax.jvp(
        lambda x: lensing.angular_power(C, shell, shell, ELL, {"shell_z": x})[0, 0], (0.8,), (1.0,)
    )
    np.testing.assert_allclose(value, compute_expected(0.8), rtol=3e-3)
    expected = (compute_expected(0.82) - compute_expected(0.78)) / 0.04
    np.testing.assert_allclose(slope / value, expected / value, atol=0.01)


def test_linear_alignments_have_no_b_modes():
    assert not lensing.angular_power(C, SHEAR, SHEAR, ELL, mode="B", nonlinear="linear").any()
    with pytest.raises(ValueError, match="two tracers of spin 2"):
        lensing.angular_power(C, SHEAR, CMB, ELL, mode="B")


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ((SHEAR, CMB, [1, 10]), OutOfRangeError, "ell = 1"),
        ((SHEAR, CMB, ELL, {"m_1": 2.0}), OutOfRangeError, "m_1 = 2"),
        ((SHEAR, CMB, ELL, {"A_IA": 1.0}), ValueError, "A_IA_1"),
        ((SHEAR, SURVEY.lenses, ELL), TypeError, "subclass of Tracer"),
        ((SHEAR, lensing.WeakLensing(SURVEY.lenses), ELL), ValueError, "another `name`"),
    ],
)
def test_bad_input_is_refused(arguments, error, message):
    with pytest.raises(error, match=message):
        lensing.angular_power(C, *arguments)
