"""A survey that shares nothing with LSST-Y1."""

import numpy as np

from jaxemu import lensing

Z = np.linspace(0.0, 2.0, 201)


def gaussian_bins(means, width):
    return lensing.RedshiftBins(Z, Z * np.exp(-(((Z - np.array(means)[:, None]) / width) ** 2) / 2))


SURVEY = lensing.Survey(
    sources=gaussian_bins([0.5, 0.8, 1.1], 0.15),
    lenses=gaussian_bins([0.3, 0.55], 0.04),
    theta_edges=[4, 6, 15, 30, 80, 200],
    fiducial={"A_IA": 1.0, "b_1": 1.4, "b_2": 1.8},
    area_deg2=4000,
    source_density=[2.0, 1.5, 1.0],
    lens_density=0.1,
    shape_noise=0.27,
)
MODEL = lensing.TwoPointModel(SURVEY, nonlinear="halofit")
