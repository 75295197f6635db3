import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.interpolate import RegularGridInterpolator

from jaxemu import OutOfRangeError, cosmology, lensing
from jaxemu._core.ranges import enforce
from jaxemu._core.splines import SplineGrid
from jaxemu.model import FunctionModel
from jaxemu.parameters import Parameter
from tests.cosmologies import PLANCK
from tests.numbers import approx

K, Z = np.array([0.03, 0.2, 1.0]), np.array([0.0, 0.4, 1.1])
TABLE_K, TABLE_Z = np.geomspace(2e-3, 10, 80), np.linspace(0, 2, 7)
GRID = SplineGrid(-5.0, 2.0, 30)


def compute_toy_boost(Omega_m, amplitude, k, z):
    return 1 + amplitude * Omega_m * k**2 / (1 + z[..., None])


class ToyBoost(cosmology.NonlinearPower):
    scale: float = 1.0

    def get_parameters(self):
        return (Parameter("amplitude", (0.0, 10.0), 2.0),)

    def get_cosmology_ranges(self):
        return {"Omega_m": (0.2, 0.4)}

    def compute_boost(self, c, k, z, params):
        return compute_toy_boost(c.Omega_m, self.scale * params["amplitude"], k, z)


class ToyPower(cosmology.NonlinearPower):
    def compute_power(self, c, k, z, params):
        return cosmology.linear_power(c, k, z) * compute_toy_boost(c.Omega_m, 2.0, k, z)


def build_emulated(quantity="boost", z=TABLE_Z, **options):
    def predict(p):
        redshifts = p.get("z", TABLE_Z)
        Omega_m = (p["omega_cdm"] + (PLANCK.Omega_m - PLANCK.Omega_cdm) * PLANCK.h**2) / PLANCK.h**2
        boost = compute_toy_boost(Omega_m, p["amplitude"], TABLE_K, redshifts)
        if quantity == "boost":
            return boost
        return boost * cosmology.linear_power(PLANCK.replace(Omega_m=Omega_m), TABLE_K, redshifts)

    ranges = {"omega_cdm": (0.1, 0.15), "amplitude": (0, 5)} | ({"z": (0, 2)} if z is None else {})
    options = {"ignored_names": ["Omega_b", "h", "n_s", "ln10As"]} | options
    emulator = FunctionModel(predict, ranges)
    return cosmology.EmulatedNonlinearPower(emulator, TABLE_K, z, quantity=quantity, **options)


@pytest.mark.parametrize(
    "build",
    [ToyPower, lambda: build_emulated("power"), lambda: build_emulated(z=None)],
    ids=["power", "emulated_power", "emulated_boost"],
)
def test_each_form_of_nonlinear_model_gives_the_boost(build):
    model = build()
    actual = jax.jit(lambda c: model.compute_log_boost(c, np.log(K), Z, {"amplitude": 2.0}))(PLANCK)
    assert np.exp(actual) == approx(compute_toy_boost(PLANCK.Omega_m, 2.0, K, Z), rel=2e-4)


def test_the_boost_is_taken_at_the_growth_parameters():
    c = PLANCK.replace(Omega_m_growth=0.28)
    actual = cosmology.nonlinear_power(c, K, Z, model=ToyBoost())
    expected = cosmology.linear_power(c, K, Z) * compute_toy_boost(0.28, 2.0, K, Z)
    assert actual == approx(expected, rel=1e-5)


def test_parameters_and_fields_of_a_nonlinear_model_are_differentiable():
    def compute_power(scale, amplitude):
        params = {"amplitude": amplitude}
        return cosmology.nonlinear_power(PLANCK, 1.0, 0.0, model=ToyBoost(scale), params=params)

    gradient = jax.jit(jax.grad(compute_power, (0, 1)))
    unit = cosmology.linear_power(PLANCK, 1.0, 0.0) * PLANCK.Omega_m
    assert np.array(gradient(2.0, 3.0)) == approx([3 * unit, 2 * unit], rel=1e-4)
    assert np.isnan(gradient(2.0, 11.0)).all()


def test_invalid_nonlinear_models_and_inputs_name_the_cause():
    class Flat(cosmology.NonlinearPower):
        def compute_boost(self, c, k, z, params):
            return 1 + k * z

    for model, params, message in [
        (Flat(), {}, r"Flat.compute_boost returned shape \(3,\)"),
        (ToyBoost(), {"amplitud": 1.0}, "Did you mean 'amplitude'"),
        ("halofit", {"amplitude": 1.0}, "has no parameters"),
        (build_emulated(), {}, "amplitude is missing"),
    ]:
        with pytest.raises(ValueError, match=message):
            cosmology.nonlinear_power(PLANCK, K, Z, model=model, params=params)
    with pytest.raises(OutOfRangeError, match=r"Omega_m_growth = 0\.5 .* of ToyBoost"):
        cosmology.nonlinear_power(PLANCK.replace(Omega_m_growth=0.5), K, Z, model=ToyBoost())
    with pytest.raises(TypeError, match="must implement one of"):
        cosmology.NonlinearPower()


def test_an_emulated_boost_refuses_what_it_cannot_follow():
    model, params = build_emulated(), {"amplitude": 1.0}
    for c, z, message in [
        (PLANCK.replace(w0=-0.9), Z, "w0 = -0.9 .* lacks that parameter"),
        (PLANCK.replace(Omega_m=0.5), Z, "omega_cdm"),
        (PLANCK, Z + 1, "z = 2.1"),
        (PLANCK.replace(growth=cosmology.DarkEnergyMu(0.1)), Z, "cannot follow .* `growth`"),
    ]:
        with pytest.raises(ValueError, match=message):
            enforce(model.get_limits(c, z, params))
    with pytest.raises(ValueError, match=r"lacks \['ln10As'\]"):
        build_emulated(ignored_names=["Omega_b", "h", "n_s"])
    with pytest.raises(ValueError, match=r"predicts shape \(7, 80\), but z and k give \(6, 80\)"):
        build_emulated(z=TABLE_Z[1:])


def test_an_emulated_boost_is_continued_beyond_its_table():
    k, z = np.array([2e-4, 10.0, 100.0]), np.zeros(1)
    model = build_emulated()
    actual = jax.jit(lambda c: model.compute_log_boost(c, np.log(k), z, {"amplitude": 2.0}))(
        PLANCK
    )[0]
    first, last = np.log(compute_toy_boost(PLANCK.Omega_m, 2.0, TABLE_K[[0, -1]], z)[0])
    slope = 2 * (1 - np.exp(-last))
    assert actual[1:] == approx([last, last + slope * np.log(10)], rel=1e-3)
    assert actual[0] == approx(first / 100, rel=0.1)


def test_baryons_broadcast_a_ratio_without_evolution():
    class Suppression(cosmology.Baryons):
        def compute_ratio(self, c, k, z, params):
            return jnp.exp(-params["A"] * k)[None, :]

    actual = Suppression().compute_log_ratio(PLANCK, GRID, Z, {"A": 0.1})
    assert actual == approx(np.tile(-0.1 * np.exp(GRID.nodes), (3, 1)), abs=1e-6)


def test_a_tabulated_spectrum_is_differentiable_by_its_values():
    power = np.asarray(cosmology.linear_power(PLANCK, TABLE_K, TABLE_Z), float)

    def compute_sigma8(amplitude, k=TABLE_K):
        table = cosmology.TabulatedPower.from_arrays(k[::-1], TABLE_Z, amplitude * power[:, ::-1])
        return cosmology.sigma8(PLANCK.replace(power=table))

    values, slopes = jax.jit(jax.vmap(jax.value_and_grad(compute_sigma8)))(np.array([1.0, 0.0]))
    assert values[0] == approx(compute_sigma8(1.0), rel=1e-5)
    assert slopes[0] == approx(values[0] / 2, rel=1e-4)
    assert np.isnan(values[1])
    with pytest.raises(ValueError, match="k is traced"):
        jax.jit(compute_sigma8)(1.0, TABLE_K)


@given(st.integers(0, 2**32 - 1))
def test_a_power_ratio_is_bilinear_in_any_order_and_constant_beyond_its_table(seed):
    rng = np.random.default_rng(seed)
    log_k, z, log_ratio = (
        np.sort(rng.normal(size=6)),
        np.sort(rng.random(4)),
        rng.normal(size=(4, 6)),
    )
    rows, columns = rng.permutation(4), rng.permutation(6)
    table = lensing.PowerRatio(np.exp(log_k[columns]), z[rows], np.exp(log_ratio[rows][:, columns]))
    points = np.clip(Z, z[0], z[-1])[:, None], np.clip(GRID.nodes, log_k[0], log_k[-1])
    expected = RegularGridInterpolator((z, log_k), log_ratio)(points)
    assert table.log_ratio(GRID.nodes, Z) == approx(expected, abs=1e-8)


def test_a_traced_power_ratio_equals_the_concrete_one_or_is_nan():
    ratio = compute_toy_boost(0.3, 1.0, TABLE_K, TABLE_Z)
    table = lensing.PowerRatio(TABLE_K, TABLE_Z, ratio)
    expected = table.compute_log_ratio(PLANCK, GRID, Z, {})

    def compute_log_ratio(exponent, factor):
        traced = lensing.PowerRatio(TABLE_K, TABLE_Z, factor * ratio**exponent)
        return traced.compute_log_ratio(PLANCK, GRID, Z, {})

    slopes = jax.jit(jax.vmap(jax.jacfwd(compute_log_ratio)))(np.ones(2), np.array([1.0, -1.0]))
    assert slopes[0] == approx(expected, abs=1e-5)
    assert np.isnan(slopes[1]).all()
    as_argument = jax.jit(lambda table: table.compute_log_ratio(PLANCK, GRID, Z, {}))
    assert as_argument(table) == approx(expected, abs=1e-5)
