import pickle

import numpy as np
import pytest

from jaxemu import OutOfRangeError, cosmology, halos, interop
from jaxemu.interop.ccl import cosmology_from_ccl
from tests.cosmologies import PLANCK, ccl_twin
from tests.numbers import approx

ccl = pytest.importorskip("pyccl")

PARAMS = {"Omega_c": 0.25, "Omega_b": 0.05, "h": 0.7, "n_s": 0.96}
ANALYTIC = PARAMS | {"sigma8": 0.8, "transfer_function": "eisenstein_hu"}
M = np.geomspace(1e8, 1e15, 128)
TINKER = interop.ccl_mass_function(halos.mass_function("tinker08"))


def create_calculator(growth_index=1.0, **options):
    k, a = np.geomspace(1e-4, 100, 400), np.linspace(0.2, 1, 20)
    power = ccl.Cosmology(**ANALYTIC).linear_matter_power(k, 1.0) * (1 + 0.3 * np.tanh(k))
    table = {"a": a, "k": k, "delta_matter:delta_matter": np.outer(a ** (2 * growth_index), power)}
    return ccl.CosmologyCalculator(**PARAMS, sigma8=0.8, pk_linear=table, **options)


def compute_halo_model_power(mass_function, mass_definition):
    calculator = ccl.halos.HMCalculator(
        mass_function=mass_function, halo_bias="Tinker10", mass_def=mass_definition
    )
    profile = ccl.halos.HaloProfileNFW(mass_def=mass_definition, concentration="Duffy08")
    k = np.geomspace(0.01, 10, 8)
    power = ccl.halos.halomod_Pk2D(ccl.Cosmology(**ANALYTIC), calculator, profile, lk_arr=np.log(k))
    return power.get_spline_arrays()[2]


@pytest.mark.parametrize(
    "change",
    [
        {},
        {"T_CMB": 2.5},
        {"Omega_g": 1e-4},
        {"transfer_function": "bbks"},
        {"sigma8": 0.7, "w0": -0.8, "wa": 0.2, "h": 0.5},
        {"baryonic_effects": ccl.BaryonsSchneider15()},
    ],
    ids=lambda change: "-".join(change),
)
def test_adapter_follows_ccl_settings(change):
    cosmo = ccl.Cosmology(**ANALYTIC | change)
    assert TINKER(cosmo, M, 0.6) == approx(ccl.halos.MassFuncTinker08()(cosmo, M, 0.6), rel=2e-3)


def test_adapter_follows_a_supplied_spectrum():
    for cosmo in (create_calculator(0.7), create_calculator(1.0)):
        expected = ccl.halos.MassFuncTinker08()(cosmo, M, 0.6)
        assert TINKER(cosmo, M, 0.6) == approx(expected, rel=2e-3)


def test_default_adapter_matches_the_native_mass_function():
    c = PLANCK.replace(m_nu=0.0)
    expected = np.log(10) * c.h**3 * halos.mass_function().dndlnM(c, c.h * M, 0.25)
    assert interop.ccl_mass_function()(ccl_twin(c), M, 0.8) == approx(expected, rel=2e-3)


@pytest.mark.parametrize(("species_count", "T_ncdm"), [(3, 0.71611), (1, 0.65)])
def test_cdm_baryon_variance_matches_class(species_count, T_ncdm):
    solver = pytest.importorskip("classy").Class()
    neutrinos = {"N_ncdm": 1, "deg_ncdm": species_count, "m_ncdm": 0.3 / species_count}
    solver.set(
        {"Omega_cdm": 0.25, "Omega_b": 0.05, "h": 0.7, "output": "mPk", "P_k_max_h/Mpc": 1}
        | neutrinos
        | {"T_ncdm": T_ncdm, "N_ur": 3.044 - species_count}
        | {"ncdm_fluid_approximation": 3}  # The fluid approximation halves delta_nu at high k.
    )
    solver.compute()
    expected = solver.sigma8_cb() / solver.sigma8()
    split = "equal" if species_count == 3 else "single"
    cosmo = ccl.Cosmology(**ANALYTIC, m_nu=0.3, mass_split=split, T_ncdm=T_ncdm)
    c = cosmology_from_ccl(cosmo)
    assert expected > 1.008
    assert cosmology.sigma8(c, field="cb") / cosmology.sigma8(c) == approx(expected, rel=7e-4)
    assert c.Omega_m == approx(cosmo["Omega_m"], rel=1e-5)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"Omega_k": 0.1}, "Omega_k = 0.1.*flat"),
        ({"mg_parametrization": ccl.modified_gravity.MuSigmaMG(mu_0=0.2)}, "mu_0 = 0.2"),
        ({"Omega_g": 0.01}, r"H\(z\) differs"),
    ],
)
def test_unsupported_cosmology_is_refused(change, message):
    with pytest.raises(ValueError, match=message):
        TINKER(ccl.Cosmology(**ANALYTIC | change), M, 1.0)


def test_supplied_background_must_match_the_parameters():
    def create_with_background(w0):
        source, a = ccl.Cosmology(**ANALYTIC, w0=w0), np.linspace(0.2, 1, 100)
        chi, E = source.comoving_radial_distance(a), source.h_over_h0(a)
        return create_calculator(background={"a": a, "chi": chi, "h_over_h0": E})

    assert TINKER(create_with_background(-1.0), M, 1.0) == approx(
        TINKER(create_calculator(), M, 1.0), rel=1e-5
    )
    with pytest.raises(ValueError, match=r"H\(z\) differs.*background"):
        TINKER(create_with_background(-0.9), M, 1.0)


@pytest.mark.parametrize(
    ("name", "definition", "tolerance"), [("tinker08", "200m", 2e-3), ("aemulus", "200c", 0.1)]
)
def test_halo_model_on_the_default_grids(name, definition, tolerance, request):
    # CCL's own spline of sigma(M, a) has too few nodes in a to be a reference above z = 5.
    request.addfinalizer(ccl.spline_params.reload)
    ccl.spline_params.A_SPLINE_NA_SM = ccl.spline_params.A_SPLINE_NLOG_SM = 50
    adapter = interop.ccl_mass_function(halos.mass_function(name, mass_definition=definition))
    actual, expected = (compute_halo_model_power(x, definition) for x in (adapter, "Tinker08"))
    assert np.isfinite(actual).all()
    compared = slice(None) if name == "tinker08" else slice(-20, None)  # The fits agree at low z.
    np.testing.assert_allclose(actual[compared], expected[compared], rtol=tolerance)


def test_adapter_keeps_the_range_of_its_mass_function():
    adapter = interop.ccl_mass_function(halos.mass_function("tinker08", mass_definition="2500c"))
    assert adapter.mass_def == ccl.halos.MassDef(2500, "critical")
    with pytest.raises(OutOfRangeError, match="'2500c'"):
        adapter(ccl.Cosmology(**ANALYTIC), M, 1.0)


def test_evaluated_adapter_can_be_pickled():
    adapter, cosmo = interop.ccl_mass_function(), create_calculator()
    expected = adapter(cosmo, M, 1.0)
    restored = pickle.loads(pickle.dumps(adapter))
    assert isinstance(restored, ccl.halos.MassFunc)
    np.testing.assert_array_equal(restored(cosmo, M, 1.0), expected)
