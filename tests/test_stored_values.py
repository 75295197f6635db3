"""The pretrained models over their ranges, against the values that this release gave.

A change that is meant to move them stores new ones with `python -m tests.test_stored_values`.
"""

import json
from pathlib import Path

import jax
import numpy as np
import pytest

from jaxemu import Cosmology, cosmology, halos, load
from tests.cosmologies import PLANCK, TABLE_1, corners_and_sobol, whole_range_batch

PATH = Path(__file__).with_name("stored_values.json")
POINTS = {name: column[-8:] for name, column in corners_and_sobol(TABLE_1).items()}
NARROW = Cosmology(**{name: x for name, x in POINTS.items() if name in PLANCK.as_dict()})
WIDE = jax.tree.map(lambda column: column[-8:], whole_range_batch())


def over(batch, function, *arguments, **options):
    return lambda: jax.vmap(lambda c: function(c, *arguments, **options))(batch)


CASES = {
    "linear_power": over(WIDE, cosmology.linear_power, [0.01, 5.0], 1.0),
    "euclid_boost": over(NARROW, cosmology.nonlinear_power, [0.3, 5.0], 1.0, model="ee2"),
    "recombination": over(WIDE, cosmology.sound_horizon),
    "cmb": over(NARROW, lambda c: cosmology.cmb_spectra(c, 0.07, [5, 1500])["EE"]),
    "aemulus": over(WIDE, halos.mass_function().log_dndlnM, [1e10, 1e14], 0.5),
    "aemulus-2019": over(
        NARROW, halos.mass_function("aemulus-2019", extrapolate=True).dndlnM, 1e14, 0.5
    ),
    "lsst_y1_shear": lambda: load("lsst_y1_shear")(POINTS)[:, [365, 760]],
    "lsst_y1_3x2pt": lambda: load("lsst_y1_3x2pt")(POINTS)[:, [365, 890, 1540]],
}


@pytest.mark.parametrize("name", CASES)
def test_a_pretrained_model_gives_its_stored_values(name):
    stored = json.loads(PATH.read_text())[name]
    np.testing.assert_allclose(np.ravel(CASES[name]()), stored, rtol=2e-4, equal_nan=False)


if __name__ == "__main__":
    rows = [
        f'"{name}": [{", ".join(f"{x:.6g}" for x in np.ravel(case()))}]'
        for name, case in CASES.items()
    ]
    PATH.write_text("{\n" + ",\n".join(rows) + "\n}\n")
