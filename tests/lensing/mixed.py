"""A survey whose blocks differ in their statistic and their binning."""

import numpy as np

from jaxemu.lensing import Bandpowers, CorrelationFunction, LinearStatistic, Observable
from tests.lensing.small import SURVEY

EDGES, ELL_EDGES = [20, 30, 60, 120], [100, 200, 400, 1000]
ELL = np.arange(2, 1000)
SHEAR, LENSES = ("source", "source"), ("lens", "lens")

REAL_SPACE = [
    Observable("xi_plus", CorrelationFunction(EDGES, "xi_plus"), SHEAR, [(1, 1), (2, 3)]),
    Observable("xi_plus", CorrelationFunction([20, 60], "xi_plus"), SHEAR, [(3, 3)]),
    Observable("xi_minus", CorrelationFunction(EDGES, "xi_minus", [0, 2]), SHEAR, [(1, 1)]),
    Observable("gamma_t", CorrelationFunction(EDGES, "gamma_t"), ("source", "lens"), [(3, 1)]),
    Observable("w", CorrelationFunction(EDGES, "w"), LENSES, [(1, 1)]),
    Observable("w", CorrelationFunction([25, 50, 100], "w"), LENSES, [(1, 2)]),
]
HARMONIC_SPACE = [
    Observable("EE", Bandpowers(ELL_EDGES), SHEAR, [(1, 1), (1, 2)]),
    Observable("BB", Bandpowers(ELL_EDGES, "B"), SHEAR, [(1, 1)]),
    Observable("galaxy_cl", Bandpowers(ELL_EDGES), LENSES),
    Observable(
        "windowed", LinearStatistic(ELL, [np.exp(-ELL / 100)]), ("lens", "source"), [(1, 3)]
    ),
]
MIXED_SURVEY = SURVEY.replace(observables=REAL_SPACE + HARMONIC_SPACE)
