"""Public data and the outputs of other codes. Tests that need them skip where they are absent."""

import os
from functools import cache
from pathlib import Path

import h5py
import numpy as np
import pytest

ROOT = Path(__file__).parents[1]
SHARED = ROOT.parent / "shared"


def data(name):
    return require_path(Path(os.environ["JAXEMU_DATA"]) / name)


def reference(name):
    return require_path(SHARED / "reference" / name)


def require_path(path):
    if not path.exists():
        pytest.skip(f"{path} is absent")
    return path


def cocoa(name):
    with h5py.File(reference("cocoa_lsst_y1.h5")) as file:
        return file[name][()]


@cache
def _whitening(entries, masked):
    with h5py.File(reference("lsst_y1_gaussian_covariance.h5")) as file:
        covariance = np.zeros((1560, 1560))
        covariance[np.triu_indices(1560)] = file["upper_triangle"][()]
        kept = np.flatnonzero(file["mask"][:entries] if masked else np.ones(entries))
    covariance += np.triu(covariance, 1).T
    return kept, np.linalg.inv(np.linalg.cholesky(covariance[np.ix_(kept, kept)]))


def delta_chi2(first, second, masked=True):
    """Between LSST-Y1 vectors (3x2pt, or shear alone), under the fixed reference covariance."""
    difference = np.asarray(first, float) - np.asarray(second, float)
    kept, whitening = _whitening(difference.shape[-1], masked)
    return np.sum((difference[..., kept] @ whitening.T) ** 2, axis=-1)
