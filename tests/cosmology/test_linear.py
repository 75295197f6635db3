import jax
import jax.numpy as jnp
import numpy as np
import pytest
import yaml
from scipy.integrate import simpson

from jaxemu import OutOfRangeError, cosmology
from jaxemu._io.model_file import PRETRAINED_DIRECTORY, read_model
from jaxemu.cosmology import boltzmann
from jaxemu.emulation import Design
from jaxemu.pretrained.recipes import has_early_matter_domination
from tests.cosmologies import PLANCK, whole_range_batch
from tests.cosmology.reference_spectra import MODEL_CONFIGS, compute_error_against_class
from tests.numbers import approx
from tests.references import cocoa

K, Z = np.geomspace(1e-4, 8, 400), np.array([0, 0.7, 3, 10])


@pytest.mark.parametrize(
    ("change", "rms", "worst"),
    [
        ({"Omega_m": 0.27, "h": 0.71, "w0": -1.2}, 3e-4, 1.5e-3),
        ({"Omega_m": 0.35, "h": 0.63, "w0": -0.7, "m_nu": 0.0, "N_eff": 3.9}, 3e-4, 1.5e-3),
        (
            {"Omega_m": 0.7, "Omega_b": 0.068, "h": 0.88, "wa": -1.5, "m_nu": 0.5, "n_s": 1.1},
            2e-3,
            1e-2,
        ),
    ],
    ids=["zhong", "aemulus", "past the helium table"],
)
def test_spectra_and_variances_match_class(change, rms, worst):
    pytest.importorskip("classy")
    c = PLANCK.replace(**change)
    solver = boltzmann.run_class(c.as_dict(), output="mPk", z_max_pk=10, **{"P_k_max_h/Mpc": 12})
    for field, cold in (("total", False), ("cb", c.m_nu > 0)):
        expected = solver.get_pk_all(
            K * c.h, Z, nonlinear=False, cdmbar=cold, interpolation_kind="cubic"
        )
        error = cosmology.linear_power(c, K, Z, field=field) / (expected * c.h**3) - 1
        assert np.sqrt(np.mean(error**2)) < rms
        assert np.abs(error).max() < worst
        sigma = solver.sigma_cb if cold else solver.sigma
        assert cosmology.sigma8(c, field=field) == approx(sigma(8 / c.h, 0), rel=rms)
        assert cosmology.sigma_R(c, 3, 3, field=field) == approx(sigma(3 / c.h, 3), rel=rms)


def test_spectrum_matches_camb():
    k, z = 10 ** cocoa("fiducial_inputs/log10k"), cocoa("fiducial_inputs/z")
    inside = (k > 1e-3) & (k < 30)
    actual = np.log(cosmology.linear_power(PLANCK.replace(N_eff=3.046), k[inside], z))
    assert np.sqrt(np.mean((actual - cocoa("fiducial_inputs/lnP_linear")[:, inside]) ** 2)) < 6e-4


@pytest.mark.parametrize(
    ("name", "seed", "rms", "worst"),
    [
        ("aemulus", 101, 3e-4, 1.5e-3),
        ("zhong", 102, 3e-4, 1.5e-3),
        ("whole_range", 103, 2e-3, 1e-2),
    ],
)
def test_pretrained_emulator_meets_its_targets_at_a_new_random_point(name, seed, rms, worst):
    pytest.importorskip("classy")
    recipe = yaml.safe_load((MODEL_CONFIGS / "linear_power.yaml").read_text())
    design = Design(**recipe["test"][name] | {"size": 1, "seed": seed})
    params = {key: float(x[0]) for key, x in design.points(has_early_matter_domination).items()}
    error = compute_error_against_class(PLANCK.replace(**params))
    assert np.sqrt(np.mean(error**2)) <= rms
    assert np.abs(error).max() <= worst
    recorded = read_model(PRETRAINED_DIRECTORY / "linear_power.h5").accuracy[name]
    assert recorded["rms"] <= rms
    assert name == "whole_range" or recorded["worst"] <= worst


def test_helium_continues_smoothly_past_the_table():
    pytest.importorskip("classy")
    helium = [boltzmann.helium_fraction(x, 3.044) for x in np.geomspace(0.025, 0.058, 12)]
    np.testing.assert_allclose(np.diff(helium), np.diff(helium).mean(), rtol=0.12)


def test_shapes_follow_the_arguments():
    assert cosmology.linear_power(PLANCK, np.ones((2, 3)), [0, 1, 2, 3]).shape == (4, 2, 3)
    assert cosmology.linear_power(PLANCK, 0.1, 0).shape == ()


@pytest.mark.parametrize("join", [1e-4, 100.0])
def test_power_laws_continue_value_and_slope(join, float64):
    log_k = np.log(join) + np.array([-2, -0.02, 0, 0.02, 2])
    slopes = np.diff(np.log(cosmology.linear_power(PLANCK, np.exp(log_k), 1.0))) / np.diff(log_k)
    outer = slopes[:3] if join < 1 else slopes[1:]
    np.testing.assert_allclose(outer, outer[0], atol=1e-6)


@pytest.mark.parametrize(("k", "z", "message"), [(0.1, 10.5, "z = 10.5"), (-1.0, 0.0, "k = -1")])
def test_coordinates_out_of_range_are_refused(k, z, message):
    with pytest.raises(OutOfRangeError, match=message):
        cosmology.linear_power(PLANCK, k, z)


def test_values_and_gradients_are_finite_over_the_whole_range(either_precision):
    def summed(c):
        return jnp.log(cosmology.linear_power(c, np.geomspace(1e-6, 1e4, 40), Z)).sum()

    results = jax.jit(jax.vmap(jax.value_and_grad(summed)))(whole_range_batch())
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(results))


def test_second_derivatives_in_both_modes(float64):
    x, (u, v) = np.array([0.3, 0.1, -0.9]), np.random.default_rng(0).normal(size=(2, 3))

    def sigma8(x):
        return cosmology.sigma8(PLANCK.replace(Omega_m=x[0], m_nu=x[1], w_growth=x[2]))

    def differentiate(function, direction):
        """The value and the directional derivative, in forward and in reverse mode."""

        def in_reverse_mode(x):
            value, gradient = jax.value_and_grad(function)(x)
            return value, gradient @ direction

        return [lambda x: jax.jvp(function, (x,), (direction,)), in_reverse_mode]

    @jax.jit  # In one program, the four combinations of modes share their common terms.
    def compute_derivatives(x, u, v):
        inner = [lambda x, f=f: f(x)[1] for f in differentiate(sigma8, u)]
        return sigma8(x), jnp.array([g(x) for f in inner for g in differentiate(f, v)])

    def compute_differences(direction):
        up, down = (compute_derivatives(x + step * direction, u, v) for step in (1e-5, -1e-5))
        return (up[0] - down[0]) / 2e-5, (up[1][:, 0] - down[1][:, 0]) / 2e-5

    first, second = compute_derivatives(x, u, v)[1].T
    np.testing.assert_allclose(first, compute_differences(u)[0], rtol=1e-4)
    np.testing.assert_allclose(second, compute_differences(v)[1], rtol=1e-4)


def test_no_tracer_leaks_from_a_scan():
    def step(total, Omega_m):
        return total + cosmology.sigma8(PLANCK.replace(Omega_m=Omega_m, w_growth=-1.0)), None

    with jax.checking_leaks():
        total = jax.lax.scan(step, 0.0, jnp.full(2, PLANCK.Omega_m))[0]
    assert total == approx(2 * cosmology.sigma8(PLANCK), rel=1e-5)


@pytest.mark.parametrize("radius", [0.02, 1.0, 8.0, 100.0])
def test_variance_matches_direct_integration(radius, float64):
    k = np.geomspace(1e-5, 300 / radius, 20001)
    x = k * radius
    window = np.where(x < 0.01, 1, 3 * (np.sin(x) - x * np.cos(x)) / x**3)
    variance = simpson(k**3 * cosmology.linear_power(PLANCK, k, 1.0) * window**2, x=np.log(k))
    expected = np.sqrt(variance / (2 * np.pi**2))
    assert cosmology.sigma_R(PLANCK, radius, 1.0) == approx(expected, rel=1e-4)


def test_a_table_in_any_order_replaces_the_emulator():
    k, z = np.geomspace(50, 1e-3, 600), np.linspace(3, 0, 20)
    table = cosmology.TabulatedPower.from_arrays(k, z, 4 * cosmology.linear_power(PLANCK, k, z))
    c = PLANCK.replace(power=table)
    assert cosmology.sigma8(c) == approx(2 * cosmology.sigma8(PLANCK), rel=1e-4)
    with pytest.raises(OutOfRangeError, match=r"z = 4 .* tabulated"):
        cosmology.linear_power(c, 0.1, 4.0)


@pytest.mark.parametrize(
    ("k_max", "power", "message"),
    [
        (50, np.ones((9, 5)), r"\(z, k\) is \(5, 9\)"),
        (50, -np.ones((5, 9)), "positive"),
        (0.5, np.ones((5, 9)), "must span"),
    ],
)
def test_bad_tables_are_refused(k_max, power, message):
    with pytest.raises(ValueError, match=message):
        cosmology.TabulatedPower.from_arrays(np.geomspace(1e-3, k_max, 9), np.arange(5), power)
