"""The size of an emulator's error: Delta chi^2, Eq. 6 of Zhong et al. (2024)."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from jaxemu._core.checks import checked_covariance, checked_mask
from jaxemu._core.static import Tables
from jaxemu._core.whitening import Whitening

_TOLERANCE = 0.01


@dataclass(frozen=True, eq=False)
class Metric(Tables):
    """Delta chi^2 is the squared norm of (difference / errors) @ decorrelation."""

    errors: np.ndarray
    decorrelation: np.ndarray | None = None
    """Shape (entries, rank), or None if the entries are independent."""

    @classmethod
    def from_standard_deviation(cls, outputs: np.ndarray) -> Self:
        """Without a covariance: an rms error of 1% of each output's std is Delta chi^2 = 1."""
        floor = 1e-4 * np.abs(outputs).max(axis=0)  # For a nearly constant output.
        scale = np.where(floor > 0, np.maximum(outputs.std(axis=0), floor), 1)
        return cls(_TOLERANCE * np.sqrt(outputs.shape[1]) * scale)

    @classmethod
    def from_covariance(
        cls,
        covariance: ArrayLike,
        size: int,
        mask: ArrayLike | None = None,
        cut_weight: float = 0.0,
    ) -> Self:
        """Whiten by `covariance` (Eq. 3 to 5), restricted to the entries in `mask`.

        A fraction `cut_weight` of Delta chi^2 is that of all entries, so that masked ones count.
        """
        matrix = checked_covariance("covariance", covariance, size)
        selected = np.ones(size, bool) if mask is None else checked_mask(mask, (size,))
        errors = np.sqrt(np.diag(matrix))
        correlation = matrix / np.outer(errors, errors)
        rows = Whitening.from_covariance(correlation, selected).whiten(np.eye(size)[:, selected]).T
        if cut_weight and not selected.all():
            unmasked = Whitening.from_covariance(correlation).compute_matrix()
            blended = np.vstack([np.sqrt(1 - cut_weight) * rows, np.sqrt(cut_weight) * unmasked])
            rows = np.linalg.qr(blended, mode="r")
        return cls(errors, np.asarray(rows).T)

    def select_entries(self, entries: slice) -> Metric:
        """Return the metric of differences that are zero outside `entries`."""
        if self.decorrelation is None:
            return Metric(self.errors[entries])
        return Metric(self.errors[entries], np.linalg.qr(self.decorrelation[entries].T, mode="r").T)

    def whiten(self, differences: np.ndarray) -> np.ndarray:
        """Return rows whose squared norms are the Delta chi^2 of `differences` (..., entries)."""
        scaled = differences / self.errors
        return scaled if self.decorrelation is None else scaled @ self.decorrelation

    def compute_projection(self, directions: np.ndarray) -> np.ndarray:
        """Return P (entries, directions) with differences @ P = whitened @ `directions`.T."""
        columns = directions.T if self.decorrelation is None else self.decorrelation @ directions.T
        return columns / self.errors[:, None]

    def compute_chi2(self, differences: np.ndarray) -> np.ndarray:
        """Return the Delta chi^2 of each row."""
        return np.sum(self.whiten(differences) ** 2, axis=-1)


def summarise_errors(errors: np.ndarray) -> dict[str, float]:
    """Return what a model file records of fractional `errors`, with a row for each test point."""
    rms, worst = float(np.sqrt(np.mean(errors**2))), float(np.abs(errors).max())
    return {"cosmologies": len(errors), "rms": rms, "worst": worst}
