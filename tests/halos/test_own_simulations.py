"""A suite of Poisson draws from Tinker's function, through the command line."""

import shutil

import numpy as np
import pytest

from jaxemu import halos, load
from tests.cli.commands import jaxemu, written
from tests.cosmologies import PLANCK
from tests.numbers import approx

TRUTH = halos.mass_function("tinker08")
SUITE = {
    "cosmologies": "cosmologies.csv",
    "columns": ["Omega_m", "ln10As"],
    "fixed": {"Omega_b": 0.0493, "H0": 67.32, "n_s": 0.9649, "m_nu": 0.06},
    "side": 1000,
    "redshifts": [0.0, 0.5, 1.0],
    "counts": "{box}_{snapshot}.txt",
    "covariance": "{box}_{snapshot}_cov.txt",
}


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    directory, rng = tmp_path_factory.mktemp("suite"), np.random.default_rng(0)
    rows, edges = rng.uniform([0.28, 2.9], [0.34, 3.2], (7, 2)), np.linspace(13, 15.6, 14)
    np.savetxt(directory / "cosmologies.csv", rows[:, ::-1], delimiter=",", header="ln10As,Omega_m")
    for box, (Omega_m, ln10As) in enumerate(rows.tolist()):
        c = PLANCK.replace(Omega_m=Omega_m, ln10As=ln10As)
        density = TRUTH.number_density(c, 10 ** edges[:-1], 10 ** edges[1:], SUITE["redshifts"])
        for snapshot, counts in enumerate(rng.poisson(1e9 * np.asarray(density, float))):
            np.savetxt(directory / f"{box}_{snapshot}.txt", np.c_[edges[:-1], edges[1:], counts])
            np.savetxt(directory / f"{box}_{snapshot}_cov.txt", np.diag(counts))
    return directory


def test_the_fit_finds_the_truth_and_states_its_error(directory):
    training, test = SUITE | {"boxes": list(range(6))}, SUITE | {"boxes": [6]}
    recipe = {
        "model": "mass_function",
        "training": [training],
        "tests": {"own": test},
        "forms": [[2, 1, 2], [3, 2, 2]],
    }
    jaxemu("build", written(recipe, directory / "recipe.yaml"), "--output", directory / "own.h5")
    hmf, M = halos.mass_function(directory / "own.h5"), np.geomspace(2e13, 3e14, 4)
    assert hmf.dndlnM(PLANCK, M, 0.5) == approx(TRUTH.dndlnM(PLANCK, M, 0.5), rel=0.01)
    accuracy = load(directory / "own.h5").accuracy
    assert accuracy["leave_one_out"]["mean_squared_chi"] == approx(1, abs=0.3)
    assert accuracy["own"]["weighted_error"] < 0.006


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("1_2_cov.txt", None, "does not exist"),
        ("0_0_cov.txt", "1 1\n1 1\n", "has shape"),
        ("0_0_cov.txt", ("1 " * 13 + "\n") * 13, "not positive definite"),
        ("0_1.txt", "13 13.2 5\n13.2 13.4\n", "number of columns"),
        ("0_1.txt", "1e13 2e13 5\n", "log10"),
        ("cosmologies.csv", "0.3 3\n0.01 3\n", "box 1: Omega_m"),
    ],
)
def test_a_bad_file_is_named(directory, tmp_path, name, content, message):
    path = shutil.copytree(directory, tmp_path / "copy") / name
    path.unlink() if content is None else path.write_text(content)
    with pytest.raises((ValueError, FileNotFoundError), match=f"{name}.*{message}"):
        halos.Suite(**SUITE).read(path.parent)
