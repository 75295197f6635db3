import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxemu import halos
from jaxemu.halos.halo_model import HaloModel, HaloPopulation
from jaxemu.halos.perturbations import LOG_K_GRID, LogPowerSpline, compute_angle_averages
from tests.cosmologies import PLANCK, ccl_twin

C, K, Z = PLANCK.replace(m_nu=0.0), 0.01 * 4.0 ** np.arange(5), 0.5
A = 1 / (1 + Z)

ccl = pytest.importorskip("pyccl")
pytestmark = pytest.mark.usefixtures("float64")
CONCENTRATION = ccl.halos.ConcentrationBhattacharya13(mass_def="200m")
PROFILE = ccl.halos.HaloProfileNFW(mass_def="200m", concentration=CONCENTRATION)


def test_profile_matches_ccl():
    M, twin = np.array([1e12, 1e14, 1e15]), ccl_twin(C)
    np.testing.assert_allclose(
        halos.concentration(C, M, Z), CONCENTRATION(twin, M / C.h, A), rtol=3e-3
    )
    expected = PROFILE.fourier(twin, K * C.h, M / C.h, A) / (M[:, None] / C.h)
    np.testing.assert_allclose(halos.nfw_transform(C, K, M, Z), expected, atol=1e-3)


def test_power_and_trispectrum_match_ccl():
    @jax.jit
    def compute_spectra(c):
        population = jax.tree.map(lambda x: x[0], HaloPopulation.from_cosmology(c, jnp.array([Z])))
        model = HaloModel.from_population(population, jnp.log(K))
        return model.compute_power(), model.compute_trispectrum(np.log(4))

    twin, (power, terms) = ccl_twin(C), compute_spectra(C)
    calculator = ccl.halos.HMCalculator(
        mass_function="Tinker10", halo_bias="Tinker10", mass_def="200m"
    )
    arguments = (twin, calculator, K * C.h, A, PROFILE)
    np.testing.assert_allclose(
        power, ccl.halos.halomod_power_spectrum(*arguments) * C.h**3, rtol=0.01
    )
    off_diagonal = ~np.eye(len(K), dtype=bool)
    for term, name in zip(terms, ("1h", "2h_22", "2h_13", "3h", "4h"), strict=True):
        expected = getattr(ccl.halos, f"halomod_trispectrum_{name}")(*arguments) * C.h**9
        np.testing.assert_allclose(
            term[off_diagonal], expected[off_diagonal], rtol=0.05, err_msg=name
        )


def test_squeezed_trispectrum_is_accurate_in_float32():
    log_k, nodes = np.log(1e-3) + 0.25 * np.arange(50), LOG_K_GRID.nodes
    log_power = np.log(4e6) + nodes - 1.85 * np.log1p((np.exp(nodes) / 0.03) ** 2)

    @jax.jit
    def compute_averages(log_power, log_k):
        return compute_angle_averages(LogPowerSpline.from_values(log_power), log_k, 0.25)

    expected = np.asarray(compute_averages(log_power.copy(), log_k.copy()).trispectrum)
    with jax.enable_x64(False):
        actual = np.asarray(compute_averages(log_power, log_k).trispectrum)
    assert actual.dtype == np.float32
    # Terms of 4e10 times this scale cancel.
    power = np.exp(np.interp(log_k, nodes, log_power))
    scale = np.outer(power, power) * np.add.outer(power, power)
    np.testing.assert_allclose(actual / scale, expected / scale, rtol=1e-3, atol=5e-3)
