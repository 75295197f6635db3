import csv

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.integrate import simpson

from jaxemu import OutOfRangeError, halos
from tests.cosmologies import PLANCK, ccl_twin, whole_range_batch
from tests.halos.suites import boxes
from tests.numbers import approx
from tests.references import reference

M, Z = np.geomspace(1e11, 2e15, 12), np.array([0.0, 0.5, 2.0])
AEMULUS = halos.mass_function("aemulus-2019")


@pytest.mark.parametrize("h", [0.6, 0.8])
@pytest.mark.parametrize("name", ["tinker08", "tinker10"])
def test_tinker_matches_ccl_step_by_step(name, h):
    c = PLANCK.replace(h=h, m_nu=0.0)
    twin = ccl_twin(c)
    import pyccl as ccl

    ccl_mass_function = ccl.halos.MassFunc.from_name(name.capitalize())(mass_def="200m")
    for z in Z:
        a, masses = 1 / (1 + z), M[:-2]
        np.testing.assert_allclose(
            halos.sigma_M(c, masses, z), twin.sigmaM(masses / h, a), rtol=2e-4
        )
        expected = ccl_mass_function(twin, masses / h, a) / np.log(10) / h**3
        np.testing.assert_allclose(
            halos.mass_function(name).dndlnM(c, masses, z), expected, rtol=6e-3
        )
        bias = ccl.halos.HaloBiasTinker10(mass_def="200m")(twin, masses / h, a)
        np.testing.assert_allclose(halos.halo_bias(c, masses, z), bias, rtol=1e-3)


def test_aemulus_beats_the_paper_on_the_test_suite():
    assert halos.compare(AEMULUS, boxes("test")).weighted_error <= 0.0047


def test_the_metric_gives_the_published_emulator_its_known_score():
    with reference("hmf_emulator_counts.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["suite"] == "test"]
    filled = [box.well_filled() for box in boxes("test")]
    published = np.array([float(row["N_hmf_emulator"]) for row in rows])
    assert halos.Residuals(filled, [published], []).weighted_error == approx(0.0040, abs=5e-5)


def test_gradients_and_hessians_are_finite_at_every_training_point():
    batch = jax.tree.map(lambda *x: np.array(x), *(box.cosmology for box in boxes("training")))
    hessians = jax.jit(jax.vmap(jax.hessian(lambda c: AEMULUS.log_dndlnM(c, 1e14, 0.5))))(batch)
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(hessians))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"Omega_m": 0.25}, "Mahalanobis"),
        ({"wa": 0.01}, "wa = 0.01"),
        ({"m_nu": 0.2}, "m_nu = 0.2"),
    ],
)
def test_aemulus_extrapolates_only_when_asked(change, message):
    c = PLANCK.replace(**change)
    with pytest.raises(OutOfRangeError, match=f"{message}.*extrapolate=True"):
        AEMULUS.dndlnM(c, M, Z)
    assert np.isnan(jax.jit(AEMULUS.dndlnM)(c, M, Z)).all()
    beyond = halos.mass_function("aemulus-2019", extrapolate=True)
    tinker = halos.mass_function("tinker08")
    assert beyond.dndlnM(c, 1e14, 0.0) == approx(tinker.dndlnM(c, 1e14, 0.0), rel=0.06)
    np.testing.assert_allclose(beyond.dndlnM(PLANCK, M, Z), AEMULUS.dndlnM(PLANCK, M, Z), rtol=1e-4)


@pytest.mark.parametrize("name", ["aemulus", "aemulus-2019", "tinker08", "tinker10"])
def test_logs_and_gradients_are_finite_over_the_whole_range(name):
    hmf = halos.mass_function(name, extrapolate=True)

    def summed(c):
        return hmf.log_dndlnM(c, np.geomspace(1e7, 1e17, 11), np.array([0, 3, 10])).sum()

    results = jax.jit(jax.vmap(jax.value_and_grad(summed)))(whole_range_batch())
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(results))


def test_log_stays_finite_where_the_abundance_underflows():
    assert AEMULUS.dndlnM(PLANCK, 1e16, 5.0) == 0
    assert -1e4 < AEMULUS.log_dndlnM(PLANCK, 1e16, 5.0) < -100


def test_number_density_integrates_dndlnM():
    masses = np.geomspace(1e13, 1e16, 401)
    expected = simpson(AEMULUS.dndlnM(PLANCK, masses, Z), x=np.log(masses))
    np.testing.assert_allclose(
        AEMULUS.number_density(PLANCK, [1e13], [1e16], Z)[:, 0], expected, rtol=1e-4
    )
    with pytest.raises(OutOfRangeError, match="M_high - M_low"):
        AEMULUS.number_density(PLANCK, 1e15, 1e14, 0.0)


def test_float32_agrees_with_float64_and_derivatives_with_differences():
    c = PLANCK.replace(Omega_m_growth=0.315, w_growth=-1.0)
    single = jax.jacfwd(AEMULUS.log_dndlnM)(c, M, 0.5)
    value = AEMULUS.log_dndlnM(c, M, 0.5)
    with jax.enable_x64():
        np.testing.assert_allclose(value, AEMULUS.log_dndlnM(c, M, 0.5), rtol=2e-5)
        for name in c.as_dict().keys() - {"wa"}:
            up, down = (
                AEMULUS.log_dndlnM(c.replace(**{name: getattr(c, name) + d}), M, 0.5)
                for d in (1e-5, -1e-5)
            )
            expected = np.asarray(up - down) / 2e-5
            assert np.abs(expected).max() > 1e-3
            np.testing.assert_allclose(
                getattr(single, name), expected, atol=3e-3 * np.abs(expected).max()
            )


def test_error_modes_rebuild_the_papers_covariance():
    z = np.array([0.0, 0.4, 1.5])
    modes = np.asarray(AEMULUS.error_modes(PLANCK, M, z)).reshape(len(z) * len(M), -1)
    rms = np.asarray(AEMULUS.fractional_error(PLANCK, M, z)).ravel()
    nu = np.minimum(np.asarray(halos.peak_height(PLANCK, M, z)).ravel(), 7)
    z = np.repeat(z, len(M))
    expected = np.exp(-((nu - nu[:, None]) ** 2) - (z - z[:, None]) ** 2)
    np.testing.assert_allclose(modes @ modes.T / np.outer(rms, rms), expected, atol=5e-3)


def test_draws_scatter_by_the_stated_error():
    keys = jax.random.split(jax.random.key(0), 2000)
    draws = jax.vmap(lambda key: AEMULUS.draw_dndlnM(key, PLANCK, 1e15, 0.3))(keys)
    assert jnp.std(draws / draws.mean()) == approx(
        AEMULUS.fractional_error(PLANCK, 1e15, 0.3), rel=0.06
    )


def test_draws_of_the_rarest_halos_are_not_negative():
    keys = jax.random.split(jax.random.key(0), 20)
    assert jax.vmap(lambda key: AEMULUS.draw_dndlnM(key, PLANCK, 1e16, 0.0))(keys).min() == 0


def test_unknown_name_is_refused():
    with pytest.raises(ValueError, match="Did you mean 'tinker08'"):
        halos.mass_function("Tinker8")


def test_a_subclass_cannot_define_a_method_that_is_never_called():
    with pytest.raises(TypeError, match="Name it _compute_error_scale"):
        type("Custom", (halos.MassFunction,), {"error_scale": None})
