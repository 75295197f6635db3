import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxemu import Cosmology, OutOfRangeError, cosmology
from jaxemu._io.model_file import PRETRAINED_DIRECTORY, read_model
from jaxemu.cosmology.boltzmann import run_class
from jaxemu.pretrained.euclid_boost import package_log_boost, package_wavenumbers
from tests.cosmologies import PLANCK, whole_range_batch
from tests.cosmology import euclid_boost_reference
from tests.references import cocoa


def log_boost(c, k, z, model):
    return np.log(cosmology.nonlinear_power(c, k, z, model=model) / cosmology.linear_power(c, k, z))


@pytest.mark.parametrize(("model", "rms"), [("ee2", 5e-4), ("halofit", 1e-3)])
def test_boost_matches_cocoas_tables(model, rms):
    k, z = 10 ** cocoa("fiducial_inputs/log10k"), cocoa("fiducial_inputs/z")
    expected = cocoa(f"fiducial_inputs/lnP_{model}") - cocoa("fiducial_inputs/lnP_linear")
    inside = (k > 0.009) & (k < 9)  # The range of EuclidEmulator2.
    error = log_boost(PLANCK, k[inside], z, model) - expected[:, inside]
    assert np.sqrt(np.mean(error**2)) < rms


@pytest.mark.parametrize(
    "change", [{"m_nu": 0.4, "w0": -0.8}, {"Omega_m": 0.18, "m_nu": 0.0, "ln10As": 4.0}]
)
def test_halofit_matches_class(change):
    pytest.importorskip("classy")
    c, k, z = PLANCK.replace(**change), np.geomspace(1e-3, 8, 60), np.array([0, 1, 2.5])
    solver = run_class(
        c.as_dict(), output="mPk", non_linear="halofit", z_max_pk=3, **{"P_k_max_h/Mpc": 30}
    )
    spectra = [solver.get_pk_all(k * c.h, z, nonlinear=flag) for flag in (True, False)]
    np.testing.assert_allclose(
        log_boost(c, k, z, "halofit"), np.log(np.divide(*spectra)), atol=5e-3
    )


def test_euclid_boost_matches_the_package():
    pytest.importorskip("euclidemu2")
    c, z = PLANCK.replace(Omega_m=0.26, w0=-1.2, wa=0.3, m_nu=0.12), np.array([0, 0.8, 2.9])
    error = log_boost(c, package_wavenumbers(), z, "ee2") - package_log_boost(c.as_dict(), z)
    assert np.sqrt(np.mean(error**2)) < 5e-4


def test_pretrained_boost_meets_its_target_at_new_random_points():
    k, expected = euclid_boost_reference.read_reference()
    z, points = euclid_boost_reference.Z, euclid_boost_reference.POINTS
    actual = [log_boost(Cosmology(**params), k, z, "ee2") for params in points]
    assert np.sqrt(np.mean((actual - expected) ** 2)) <= 5e-4
    assert read_model(PRETRAINED_DIRECTORY / "euclid_boost.h5").accuracy["rms"] <= 5e-4


@pytest.mark.parametrize("model", ["ee2", "halofit", "linear"])
def test_split(model):
    k, z = np.geomspace(1e-3, 30, 20), np.array([0.0, 1.5])
    equal = PLANCK.replace(Omega_m_growth=PLANCK.Omega_m, w_growth=-1.0)
    np.testing.assert_allclose(
        *(cosmology.nonlinear_power(c, k, z, model=model) for c in (equal, PLANCK)), rtol=1e-5
    )
    split = PLANCK.replace(Omega_m_growth=0.27, w_growth=-0.9)
    unsplit = PLANCK.replace(Omega_m=0.27, w0=-0.9)
    np.testing.assert_allclose(*(log_boost(c, k, z, model) for c in (split, unsplit)), atol=2e-5)


def test_halofit_is_finite_over_the_whole_range(either_precision):
    def summed(c):
        return jnp.log(cosmology.nonlinear_power(c, np.geomspace(1e-6, 1e5, 23), [0, 3, 10])).sum()

    results = jax.jit(jax.vmap(jax.value_and_grad(summed)))(whole_range_batch())
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(results))


def test_the_euclid_range_is_enforced():
    with pytest.raises(OutOfRangeError, match=r"Omega_m = 0.5 .* EuclidEmulator2"):
        cosmology.nonlinear_power(PLANCK.replace(Omega_m=0.5), 1.0, 0.0, model="ee2")
    with pytest.raises(ValueError, match="Did you mean 'halofit'"):
        cosmology.nonlinear_power(PLANCK, 1.0, 0.0, model="Halofit")


@pytest.mark.parametrize(
    ("c", "log10_T_agn"),
    [
        (PLANCK, 7.8),
        (Cosmology(0.17, 0.04, 0.8, 0.9, 4.0), 7.3),
        (Cosmology(0.6, 0.06, 0.6, 1.05, 2.0, m_nu=0.3), 8.2),
    ],
)
def test_hmcode_matches_camb(c, log10_T_agn):
    camb = pytest.importorskip("camb")
    k, z = np.geomspace(1e-3, 20, 200), np.array([0.0, 1.0, 3.0])
    densities = {"ombh2": c.Omega_b * c.h**2, "omch2": c.Omega_cdm * c.h**2, "mnu": c.m_nu}
    primordial = {"As": 1e-10 * np.exp(c.ln10As), "ns": c.n_s}
    reach = {"redshifts": z[::-1], "kmax": 40 * c.h, "WantCls": False, "nonlinear": True}
    params = camb.set_params(H0=100 * c.h, **densities, **primordial, **reach)
    params.NonLinearModel.set_params("mead2020_feedback", HMCode_logT_AGN=log10_T_agn)
    expected = camb.get_results(params).get_matter_power_interpolator().P(z, k)
    found = cosmology.nonlinear_power(c, k, z, log10_T_agn, model="hmcode2020_feedback")
    np.testing.assert_allclose(found, expected, rtol=5e-3)


def test_hmcode_has_the_derivatives_of_its_values_over_the_whole_range():
    def total(c, log10_T_agn):
        power = cosmology.nonlinear_power(
            c, [0.1, 3.0, 50.0], [0.0, 3.0], log10_T_agn, model="hmcode2020_feedback"
        )
        return jax.numpy.log(power).sum()

    batch = jax.tree.map(lambda x: x[::9], whole_range_batch())
    evaluate = jax.jit(
        lambda rows: jax.lax.map(
            lambda c: jax.jvp(lambda x: total(c.replace(ln10As=x), 7.8), (c.ln10As,), (1.0,)), rows
        )
    )
    assert np.isfinite(evaluate(batch)).all()
    values, slopes = evaluate(PLANCK.replace(ln10As=np.linspace(2.7, 3.33, len(batch.h))))
    # The slope has small steps, where a mass node's formation time reaches the present.
    rise = np.trapezoid(slopes, dx=0.01)
    np.testing.assert_allclose(rise, values[-1] - values[0], rtol=5e-4)


def test_casarinis_mapping_gives_the_euclid_boost_of_cpl():
    k, z = np.geomspace(0.01, 5, 40), np.array([0.0, 1.0, 2.0])

    def ratio(c):
        mapped, direct = (
            cosmology.nonlinear_power(c, k, z, model=x) for x in ("ee2_casarini", "ee2")
        )
        return np.abs(mapped / direct - 1).max()

    assert ratio(PLANCK.replace(w0=-0.9)) < 2e-4
    assert ratio(PLANCK.replace(w0=-0.85, wa=-0.6)) < 0.012
    with pytest.raises(OutOfRangeError, match="Casarini"):
        cosmology.nonlinear_power(PLANCK.replace(wa=-2.0), k, z, model="ee2_casarini")
