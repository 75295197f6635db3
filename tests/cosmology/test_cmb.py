import jax
import numpy as np
import pytest

from jaxemu import OutOfRangeError, cosmology, likelihoods
from jaxemu._io.model_file import PRETRAINED_DIRECTORY, read_model
from jaxemu.cosmology import recombination
from jaxemu.cosmology.boltzmann import lensed_spectra, run_class
from jaxemu.emulation import Design
from jaxemu.pretrained.recipes import has_early_matter_domination
from tests.cosmologies import PLANCK, TABLE_1, corners_and_sobol
from tests.numbers import approx
from tests.references import data

ELL = np.arange(2, 2509)


def compute_spectra(c):
    spectra = cosmology.cmb_spectra(c, 0.06, ELL)
    return np.array([spectra[name] for name in ("TT", "TE", "EE")], float)


def planck_chi2(difference, **options):
    data("planck_plik_lite")
    likelihood = likelihoods.plik_lite(**options)
    bands = likelihood.model.binned(difference[:, likelihood.model.ell.astype(int) - 2])
    return np.sum((likelihood.whitening @ np.asarray(bands)) ** 2)


def test_spectra_match_class():
    pytest.importorskip("classy")
    c = PLANCK.replace(w0=-0.93, wa=-0.3)
    error = compute_spectra(c) - lensed_spectra(c.as_dict() | {"tau": 0.06}, 2900)[:, ELL]
    assert planck_chi2(error, ell_min=35, ell_max=396) < 0.05
    assert planck_chi2(error) < 0.5


def test_first_peak_meets_its_target_far_from_planck():
    pytest.importorskip("classy")
    c = cosmology.Cosmology.from_physical(
        omega_b=0.0262, omega_cdm=0.104, h=0.8, n_s=1.03, ln10As=2.9, w0=-1.1, m_nu=0.0, N_eff=2.8
    )
    error = compute_spectra(c) - lensed_spectra(c.as_dict() | {"tau": 0.06}, ELL[-1])[:, ELL]
    assert planck_chi2(error, ell_min=35, ell_max=396) < 0.05
    recorded = read_model(PRETRAINED_DIRECTORY / "cmb.h5").accuracy
    assert recorded["first_peak"]["35_to_396"]["worst"] < 0.05
    assert recorded["planck"]["all_613_bins"]["worst"] < 0.5


def test_sound_horizons_meet_their_target_at_new_random_points(float64):
    pytest.importorskip("classy")
    design = Design(ranges=recombination.RANGES, size=6, method="uniform", seed=101)
    points = design.points(has_early_matter_domination)
    for row in zip(*points.values(), strict=True):
        c = PLANCK.replace(**dict(zip(points, map(float, row), strict=True)))
        expected = run_class(c.as_dict()).get_current_derived_parameters(["rs_d", "100*theta_s"])
        assert cosmology.sound_horizon(c) / c.h == approx(expected["rs_d"], rel=1e-4)
        assert 100 * cosmology.acoustic_angle(c) == approx(expected["100*theta_s"], rel=1e-4)
    assert read_model(PRETRAINED_DIRECTORY / "recombination.h5").accuracy["worst"] < 1e-4


def test_two_bins_of_dark_energy_change_the_spectra_as_in_camb():
    camb = pytest.importorskip("camb")
    energy, a = cosmology.TwoBins(-1.05, -1.8), np.geomspace(1e-4, 1, 4000)

    def compute_camb_spectra(w):
        densities = {"ombh2": PLANCK.Omega_b * PLANCK.h**2, "omch2": PLANCK.Omega_cdm * PLANCK.h**2}
        primordial = {"As": 1e-10 * np.exp(PLANCK.ln10As), "ns": PLANCK.n_s}
        options = {
            "tau": 0.06,
            "lmax": 2600,
            "lens_potential_accuracy": 1,
            "dark_energy_model": "ppf",
        }
        params = camb.set_params(H0=100 * PLANCK.h, **densities, **primordial, **options)
        params.DarkEnergy.set_w_a_table(a, w)
        return camb.get_results(params).get_lensed_scalar_cls(CMB_unit="muK")[ELL][:, [0, 3, 1]].T

    expected = compute_camb_spectra(np.asarray(energy.w(a), float)) - compute_camb_spectra(
        0 * a - 1
    )
    assert planck_chi2(expected) > 100
    assert (
        planck_chi2(
            compute_spectra(PLANCK.replace(dark_energy=energy)) - compute_spectra(PLANCK) - expected
        )
        < 0.5
    )


def test_gradients_are_finite_over_table_1_and_its_limits_are_named():
    ranges = {name: TABLE_1[name] for name in ("Omega_m", "Omega_b", "h", "n_s", "ln10As")}

    def total(c):
        return sum(x.sum() for x in cosmology.cmb_spectra(c, 0.2, ELL[::100]).values())

    results = jax.jit(jax.vmap(jax.value_and_grad(total)))(
        PLANCK.replace(**corners_and_sobol(ranges))
    )
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(results))
    with pytest.raises(OutOfRangeError, match="ell = 2509"):
        cosmology.cmb_spectra(PLANCK, 0.06, ELL + 1)


def test_the_sound_horizon_is_plancks():
    c = cosmology.Cosmology.from_physical(
        omega_b=0.02237, omega_cdm=0.12, h=0.6736, n_s=1, ln10As=3
    )
    assert cosmology.sound_horizon(c) / c.h == approx(147.09, abs=0.03)


def test_a_plugged_in_spectrum_is_refused():
    k, z = np.geomspace(1e-4, 10, 20), np.linspace(0, 3, 5)
    table = cosmology.TabulatedPower.from_arrays(k, z, np.outer((1 + z) ** -2, k / (1 + k**3)))
    with pytest.raises(ValueError, match="CMB emulator"):
        cosmology.cmb_spectra(PLANCK.replace(power=table), 0.06, 220)
