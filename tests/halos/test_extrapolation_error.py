"""The stated error of "aemulus-2019" beyond its simulations."""

from dataclasses import replace

import jax
import numpy as np
import pytest

from jaxemu import Cosmology, halos
from tests.cosmologies import PLANCK
from tests.halos.clusters import MODEL, PARAMS
from tests.halos.suites import boxes
from tests.numbers import approx
from tests.references import data

HMF = halos.mass_function("aemulus-2019", extrapolate=True)
M, Z = np.array([1e9, 1e11, 1e13, 1e14]), np.array([0.0, 1.0, 3.0, 6.0])


def test_error_among_the_simulations_is_the_residual_model():
    for box in boxes("training"):
        nu = halos.peak_height(box.cosmology, M, Z)
        expected = HMF.error_field.rms(nu, Z[:, None])[:3, 2:]
        assert HMF.fractional_error(box.cosmology, M, Z)[:3, 2:] == approx(expected, rel=1e-3)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("Omega_m", [0.3166, 0.4, 0.5, 0.9]),
        ("h", [0.6732, 0.78, 0.9]),
        ("wa", [0.0, -0.3, -1.0]),
        ("m_nu", [0.06, 0.3, 0.6]),
        ("Omega_m_growth", [0.3166, 0.3, 0.25]),
        ("w_growth", [-1.0, -0.9, -0.7]),
    ],
)
def test_error_grows_with_distance_in_cosmology(name, values):
    split = PLANCK.replace(Omega_m_growth=PLANCK.Omega_m, w_growth=-1.0)
    start = split if name.endswith("growth") else PLANCK
    errors = [HMF.fractional_error(start.replace(**{name: x}), M, Z)[0, 3] for x in values]
    assert errors[0] < 0.002
    assert (np.diff(errors) > 0).all()
    assert errors[-1] > 0.03


def test_error_covers_the_difference_from_aemulus_in_mass_and_redshift():
    difference = HMF.log_dndlnM(PLANCK, M, Z) - halos.mass_function().log_dndlnM(PLANCK, M, Z)
    chi = (difference / HMF.fractional_error(PLANCK, M, Z))[:, :2]
    assert 0.4 < np.sqrt(np.mean(chi**2)) < 1.3


def test_error_matches_the_residuals_of_aemulus_nu():
    directory = data("aemulus_nu_counts")
    table = np.genfromtxt(directory / "cosmologies.csv", delimiter=",", names=True)
    counts = np.loadtxt(directory / "counts.csv", delimiter=",", skiprows=1)
    # Neutrinos this light change sigma8 by under 0.3% between one and three species.
    is_light = (table["m_nu"] < 0.08) & (table["H0"] > 59) & (table["omega_b"] < 0.024)
    low_edges, chi = np.array([13.3, 13.6, 13.9, 14.2]), []
    for row in table[is_light & (table["tier"] == 1)]:
        c = Cosmology.from_physical(
            **{name: row[name] for name in ("omega_b", "omega_cdm", "w0", "n_s", "m_nu")},
            h=row["H0"] / 100,
            ln10As=np.log(10 * row["A_s_1e9"]),
        )
        snapshot = counts[(counts[:, 0] == row["box"]) & (counts[:, 1] == 1)]
        measured = np.interp(low_edges, snapshot[:, 2], snapshot[:, 4])
        predicted = 1050**3 * HMF.number_density(c, 10**low_edges, 10 ** (low_edges + 0.1), 0.0)
        error = HMF.fractional_error(c, 10 ** (low_edges + 0.05), 0.0)
        # The two suites differ by 1.5% where their cosmologies overlap.
        chi.append((measured / predicted - 1) / np.sqrt(error**2 + 1 / predicted + 0.015**2))
    assert len(chi) >= 8
    assert 0.5 < np.sqrt(np.mean(np.square(chi))) < 1.3


def test_cluster_counts_inherit_the_extrapolation_error():
    model = replace(MODEL, mass_function=HMF)
    compute_response = jax.jit(lambda params: model.error_response(model.complete(params)))
    near, far = (np.linalg.norm(compute_response(PARAMS | {"h": h})[0]) for h in (0.6732, 0.9))
    assert near < 0.005
    assert 0.03 < far < 0.1


def test_integer_masses_in_a_box_do_not_overflow():
    box = boxes("test")[0]
    integers = replace(box, M_low=box.M_low.astype(np.int64), M_high=box.M_high.astype(np.int64))
    assert integers.M_low * integers.M_high == approx(box.M_low * box.M_high, rel=1e-9)
