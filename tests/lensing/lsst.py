"""The paper's survey as CosmoLike reads it, and CoCoA's parameter rows."""

from functools import cache

from jaxemu import lensing
from tests.references import cocoa, data


@cache
def authors_survey():
    return lensing.Survey.from_cosmolike(data("zhong_ggsplit/data/LSST_Y1.dataset"))


def cosmolike_model(nonlinear="ee2", accuracy=1.0, limber=True, convention="cosmolike"):
    """One instance for each setting, however it is spelt, so that tests share compiled code."""
    return _create_model(nonlinear, accuracy, limber, convention)


@cache
def _create_model(nonlinear, accuracy, limber, convention):
    return lensing.TwoPointModel(
        authors_survey(),
        nonlinear=nonlinear,
        convention=convention,
        accuracy=accuracy,
        limber=limber,
    )


def cocoa_params(group):
    names = [name.decode() for name in cocoa("param_names")]
    return dict(zip(names, cocoa(f"{group}/params").T, strict=True)) | {"N_eff": 3.046}


def cocoa_fiducial():
    return {name: float(x if name == "N_eff" else x[0]) for name, x in cocoa_params("ee2").items()}
