"""Computing the mask, the covariance and the baryon effects of `Survey.lsst_y1()`."""

from pathlib import Path
from typing import Literal

import numpy as np

from jaxemu._core.schema import Section
from jaxemu._core.whitening import Whitening
from jaxemu._io import datasets
from jaxemu._io.model_file import ModelFile
from jaxemu.cosmology.power.nonlinear import NonlinearModel
from jaxemu.lensing import lsst_y1
from jaxemu.lensing.baryons import baryon_effects
from jaxemu.lensing.covariances.terms import covariance
from jaxemu.lensing.cuts import scale_cuts
from jaxemu.lensing.two_point import TwoPointModel


class LsstY1SurveyRecipe(Section):
    """The choices behind them. All are taken at the paper's fiducial parameters."""

    model: Literal["lsst_y1_survey"]
    nonlinear: NonlinearModel
    ell_max: float
    R_min: float
    simulations: list[str]

    def build(self, work: Path, progress: bool = False) -> ModelFile:
        """Compute them, and measure what the compact storage changes."""
        model = TwoPointModel(lsst_y1.bare_survey(), nonlinear=self.nonlinear, limber=True)
        exact = np.asarray(covariance(model, lsst_y1.FIDUCIAL_COSMOLOGY).total)
        effects = baryon_effects(model, lsst_y1.FIDUCIAL_COSMOLOGY, self.simulations)
        mask = scale_cuts(model.survey, ell_max=self.ell_max, R_min=self.R_min)
        arrays = lsst_y1.pack_covariance(exact) | {"baryon_effects": effects, "mask": mask}
        whitening = Whitening.from_covariance(exact).compute_matrix()
        ratios = np.linalg.eigvalsh(whitening @ lsst_y1.unpack_covariance(arrays) @ whitening.T)
        return ModelFile(
            architecture="cholesky",
            transform=lsst_y1.TRANSFORM,
            ranges={},
            simulator=f"jaxemu, {datasets.SOURCES['baryon_pk_ratios']}",
            seed=0,
            accuracy={"worst_variance_change": float(np.abs(ratios - 1).max())},
            arrays=arrays,
        )
