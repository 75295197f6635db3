import csv
from functools import cache

import jax
import numpy as np
import pytest
import tinygp

from jaxemu import Cosmology, OutOfRangeError, cosmology, halos
from tests.cosmologies import PLANCK
from tests.halos.suites import boxes
from tests.numbers import approx
from tests.references import reference

HMF = halos.mass_function()
M, Z = np.geomspace(1e13, 1e15, 5), np.array([0.0, 1.0])


@cache
def residuals(suite):
    return halos.compare(HMF, boxes(suite))


@pytest.mark.parametrize(
    ("suite", "target"), [("test", 0.003), ("large", 0.01), ("highres", 0.011)]
)
def test_accuracy_on_the_reference_bins(suite, target):
    with reference("hmf_emulator_counts.csv").open() as file:
        counts = [float(row["N_measured"]) for row in csv.DictReader(file) if row["suite"] == suite]
    assert residuals(suite).column("counts") == approx(counts, rel=1e-6)
    assert residuals(suite).weighted_error <= target


def test_held_out_residuals_have_unit_variance():
    box_14 = residuals("highres").chi[-len(residuals("highres").predictions[1]) :]
    chi = np.concatenate([residuals("test").chi, residuals("large").chi, box_14])
    assert np.mean(chi**2) == approx(1, abs=0.15)


def test_the_error_grows_away_from_the_simulations():
    def errors(c=PLANCK, M=1e13, z=0.5):
        return np.asarray(HMF.fractional_error(c, M, z))

    along_cosmology = [errors(PLANCK.replace(Omega_m=x)) for x in (0.3166, 0.38, 0.5, 0.9)]
    for sequence in (
        along_cosmology,
        errors(M=[1e13, 1e11, 1e10, 1e8]),
        errors(M=1e11, z=[1, 4, 5, 8]),
    ):
        assert (np.diff(sequence) > 0).all()
        assert sequence[-1] > 0.02
    assert errors() < 0.003


def test_far_away_it_is_near_universal_and_smooth():
    far = PLANCK.replace(Omega_m=0.6, ln10As=1.8, n_s=1.1)
    ratio = HMF.dndlnM(far, M[:3], 0.0) / halos.mass_function("tinker08").dndlnM(far, M[:3], 0.0)
    assert ratio == approx(np.ones(3), abs=0.12)
    path = PLANCK.replace(Omega_m=np.linspace(0.15, 0.6, 400))
    log_f = np.log(jax.vmap(lambda c: HMF.multiplicity(c, 2.0, 0.5))(path))
    assert np.abs(np.diff(log_f, 3)).max() < 1e-4  # A step or a kink would stand out here.


def test_its_modes_rebuild_a_tinygp_field():
    modes = np.asarray(HMF.error_modes(PLANCK, M, Z)).reshape(10, -1)
    rms = np.ravel(HMF.fractional_error(PLANCK, M, Z))
    points = np.c_[np.ravel(halos.peak_height(PLANCK, M, Z)), np.repeat(Z, 5)]
    expected = tinygp.kernels.ExpSquared(np.sqrt(0.5))(points, points)
    np.testing.assert_allclose(modes @ modes.T / np.outer(rms, rms), expected, atol=5e-3)


@pytest.mark.parametrize("definition", ["200c", "500c"])
def test_converted_masses_match_colossus(definition):
    from colossus.cosmology import cosmology as colossus
    from colossus.halo.mass_defs import changeMassDefinition

    c = PLANCK.replace(m_nu=0.0)
    own = {"H0": 100 * c.h, "Om0": c.Omega_m, "Ob0": c.Omega_b, "ns": c.n_s, "sigma8": 0.8}
    colossus.setCosmology("own", {"flat": True, **own}, persistence="")
    for z in Z:
        masses = np.asarray(halos.convert_mass(c, M, z, given="200m", wanted=definition))
        concentration = np.asarray(halos.concentration(c, M, z), float)
        assert masses == approx(
            changeMassDefinition(M, concentration, z, "200m", definition)[0], rel=1e-3
        )
    with pytest.raises(OutOfRangeError, match="conversion"):
        halos.convert_mass(c, M, 4.0, given="200m", wanted=definition)


def test_the_requirement_follows_from_the_noise_of_the_masses():
    c = Cosmology(0.3, 0.048, 0.68, 0.96, 3.05)
    noiseless = halos.LensingDepth(41253, 1e9, 10)
    clusters = np.diff(cosmology.comoving_volume(c, [0.225, 0.375])) * HMF.number_density(
        c, 10**13.9, 10**14.1, 0.3
    )
    slope = jax.grad(lambda x: HMF.log_dndlnM(c, 1e14 * jax.numpy.exp(x), 0.3))(0.0)
    expected = -0.458 * slope * 0.4 / np.sqrt(clusters[0])
    assert halos.required_accuracy(HMF, c, 1e14, 0.3, noiseless) == approx(expected, rel=0.01)
    needs = [halos.required_accuracy(HMF, c, 1e14, 0.3, x) for x in halos.LENSING_DEPTHS.values()]
    assert needs[0] > needs[1] > needs[2] > expected
    from_integers = halos.required_accuracy(HMF, c, np.full(200, 10**14), 0.3, noiseless)
    assert from_integers == approx(np.full(200, expected), rel=0.01)
