"""The recipes of the pretrained models, in miniature."""

import numpy as np

from jaxemu.halos import Residuals, aemulus_boxes, compare, mass_function
from jaxemu.pretrained.aemulus_box_fit import BoxTables, sample_box
from tests.references import data


def test_a_box_fit_describes_its_counts_and_so_does_the_pretrained_emulator(float64):
    data("aemulus")
    box, hmf = aemulus_boxes("training")[7], mass_function("aemulus-2019")
    tables = BoxTables.from_box(box)
    draws = sample_box(tables, warmup=200, draws=300, seed=0).positions.reshape(-1, 6)
    fitted = np.asarray(tables.predicted_counts(draws.mean(axis=0)))[: len(box.counts)]
    assert Residuals([box.well_filled()], [fitted[box.counts > 20]], []).weighted_error < 0.006
    assert compare(hmf, [box]).weighted_error < 0.008
