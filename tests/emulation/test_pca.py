"""The regression that the pretrained spectra are fitted with."""

import numpy as np
import pytest

from jaxemu.emulation import ModelFile
from jaxemu.emulation.regression.pca import PCARegression


@pytest.mark.parametrize("seed", range(3))
def test_a_quadratic_is_fitted_exactly_and_survives_its_file(seed):
    rng = np.random.default_rng(seed)
    inputs, mixing = rng.random((41, 2)), rng.normal(size=(3, 7))
    outputs = 5 + np.c_[inputs, inputs.prod(axis=1)] @ mixing
    regression = PCARegression.fit_polynomial(
        inputs[1:],
        outputs[1:],
        component_count=3,
        max_degree=2,
        max_terms=6,
        errors=rng.uniform(0.1, 1, 7),
        weights=rng.uniform(0.5, 1, 40),
    )
    header = {"architecture": "", "transform": "", "simulator": "", "seed": 0}
    file = ModelFile(**header, ranges={}, accuracy={}, arrays=regression.to_arrays("0/"))
    loaded = PCARegression.from_polynomial_file(file, "0/")
    np.testing.assert_allclose(loaded(inputs[0], slice(2, None)), outputs[0, 2:], atol=1e-5)
