"""Opening a survey from a file in any format, or by name."""

import inspect
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from jaxemu._core.extras import optional_import
from jaxemu._core.names import require_known
from jaxemu._io import datasets
from jaxemu._io.files import PathLike, add_file_error_context
from jaxemu._io.tables import refuse_lfs_pointer
from jaxemu.formats.cosmosis_files import read_cosmosis
from jaxemu.formats.sacc_files import read_sacc
from jaxemu.lensing.cosmolike import read_dataset
from jaxemu.lensing.cuts import scale_cuts as angular_cuts
from jaxemu.lensing.survey import Survey

PUBLIC_SURVEYS = ("lsst_y1", "kids1000", "des_y3", "des_y3_optimised", "des_y1")

_KIDS = (
    "data/kids/fits_iterative_covariance/xipm_KIDS1000_BlindC_with_m_bias_V1.0.0A_ugriZYJHKs"
    "_photoz_SG_mask_LF_svn_309c_2Dbins_v2_goldclasses_Flag_SOM_Fid.fits"
)
_DES_Y3 = "likelihood/des-y3/2pt_NG_final_2ptunblind_02_24_21_wnz_covupdate.v2.fits"
_DES_Y3_CUTS = {
    "des_y3": ("wl_des_y3_official", "examples/desy3/des-y3-scale-cuts.ini"),
    "des_y3_optimised": ("wl_des_y3", "examples/des-y3-LCDM-optimised-scale-cuts.ini"),
}


def read_survey(path: PathLike, scale_cuts: PathLike | None = None, **options: Any) -> Survey:
    """Read a CosmoLike `.dataset`, a SACC file or a CosmoSIS 2pt file.

    Args:
        path: The file. Its format is detected.
        scale_cuts: The ini file that goes with a CosmoSIS file.
        **options: The keyword arguments of `read_cosmosis` or `read_sacc`, such as `theta_edges`
            in arcmin. A `.dataset` takes `ggl_exclude`: the [lens, source] pairs of gamma_t that
            its files leave out, counted from 0 as in CoCoA. An option that is None is ignored.

    Returns:
        The survey.

    Raises:
        ValueError: The file is invalid or ambiguous, or an option does not apply to its format.
    """
    description, read = _detect_format(path)
    options = {k: x for k, x in (options | {"scale_cuts": scale_cuts}).items() if x is not None}
    known = list(inspect.signature(read).parameters)[1:]
    for name in options:
        if name not in known:
            raise ValueError(
                f"{path} is {description}, which takes no {name}. Its options are"
                f" {', '.join(known)}."
            )
    return read(path, **options)


def _detect_format(path: PathLike) -> tuple[str, Callable[..., Survey]]:
    """A description of the file's format, and its reader."""
    if Path(path).suffix.lower() == ".dataset":
        return "a CosmoLike data set", _read_cosmolike
    refuse_lfs_pointer(path)
    if not h5py.is_hdf5(path):
        fits = optional_import("astropy.io.fits", "files")
        with (
            add_file_error_context(path, "a SACC file, a 2pt FITS file or a .dataset"),
            fits.open(path) as file,
        ):
            if any(hdu.header.get("2PTDATA") for hdu in file):
                return "a CosmoSIS 2pt file", read_cosmosis
    return "a SACC file", read_sacc


def _read_cosmolike(path: PathLike, ggl_exclude: Sequence[Sequence[int]] = ()) -> Survey:
    return Survey(**read_dataset(path, ggl_exclude))


def public_survey(name: str) -> Survey:
    """Load a public survey with its published scale cuts. All but "lsst_y1" are downloaded.

    Args:
        name: "lsst_y1", "kids1000", "des_y3", "des_y3_optimised" or "des_y1".

    Returns:
        The survey. Those of DES Y3 hold cosmic shear only.

    Raises:
        ValueError: The name is unknown.
    """
    require_known([name], PUBLIC_SURVEYS, "survey")
    if name == "lsst_y1":
        return Survey.lsst_y1()
    if name == "kids1000":
        survey = read_cosmosis(datasets.fetch("wl_kids1000", _KIDS))
        return survey.replace(mask=angular_cuts(survey, theta_min={"xi_minus": 4}))
    if name == "des_y1":
        # The file has measured angles, and nothing of the first 2 of the 20 published bins.
        path = datasets.fetch("wl_des_y1_sacc", "tests/legacy_sacc_data.fits")
        return read_sacc(path, theta_edges=np.geomspace(2.5, 250, 21)[2:].tolist())
    survey = read_cosmosis(
        datasets.fetch("wl_des_y3_official", _DES_Y3), datasets.fetch(*_DES_Y3_CUTS[name])
    )
    # Cosmic shear only: gamma_t and w need a point mass and magnification, which are not modelled.
    shear = survey.replace(probes=["xi_plus", "xi_minus"])
    return shear.replace(lenses=None, data=shear.data, mask=shear.mask, covariance=shear.covariance)
