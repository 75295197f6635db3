"""Measuring an emulator on validation samples."""

import logging
from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np
from numpy.typing import ArrayLike

from jaxemu._core.numerics import Values
from jaxemu._core.static import Tables
from jaxemu._io.files import PathLike
from jaxemu.emulation.emulator import Emulator
from jaxemu.emulation.generation.designs import Columns
from jaxemu.emulation.generation.training_set import TrainingSet, read_training_set
from jaxemu.emulation.metric import Metric
from jaxemu.emulation.regression.pca import PCA

_logger = logging.getLogger(__name__)
_TRUNCATED_FRACTION = (
    0.01  # The fraction of the residuals' Delta chi^2 that their stored covariance drops.
)


@dataclass(frozen=True, eq=False)
class Validation(Tables):
    """Delta chi^2 between an emulator and its simulator, as `validate` returns it."""

    emulator: Emulator
    """The emulator, now with the summary and the residuals' covariance in its file."""
    points: Columns
    """For each parameter, its values at the successful samples, with shape (samples,)."""
    chi2: np.ndarray
    """Delta chi^2 at each of `points`, with shape (samples,)."""

    @property
    def summary(self) -> dict[str, Any]:
        """Mean, median, worst and the fractions above 0.2 and 1, and any derivative errors."""
        return self.emulator.accuracy["validation"]


def validate(
    emulator: Emulator,
    folder: PathLike,
    *,
    derivatives: PathLike | None = None,
    covariance: ArrayLike | None = None,
    mask: ArrayLike | None = None,
) -> Validation:
    """Measure an emulator's error on samples that it was not trained on.

    Args:
        emulator: The result of `train`.
        folder: The directory of the validation samples.
        derivatives: A directory of samples generated with `derivatives=True`. The error of a
            derivative is the norm of its residual over the norm of the simulator's derivative.
        covariance: As in `train`, with shape (entries, entries). It is required if `train` had one.
        mask: True for the entries that count in Delta chi^2, with shape (entries,).

    Returns:
        Delta chi^2 at each sample, and a copy of the emulator that stores its summary and the
        covariance of the residuals.

    Raises:
        FileNotFoundError: A directory holds no samples.
        TypeError: `emulator` is not an `Emulator`.
        ValueError: `folder` holds training samples, `covariance` is missing, or the samples in
            `derivatives` have none.
    """
    if not isinstance(emulator, Emulator):
        raise TypeError(
            f"validate takes an Emulator. Pass this {type(emulator).__name__}'s .emulator."
        )
    samples, arrays = read_training_set(folder), emulator.file.arrays
    points = np.stack([samples.inputs[name] for name in emulator.scaling.names], axis=1)
    if (points == arrays["witness"]).all(axis=1).any():
        raise ValueError(
            f"{folder} holds samples that the emulator was trained on; use another seed."
        )
    if gridded_names := [
        n for n, x in zip(emulator.scaling.names, points.T, strict=True) if len(set(x)) < len(x) / 2
    ]:
        _logger.warning(
            "%s lie on a grid, so the errors between its nodes are not measured.",
            ", ".join(gridded_names),
        )
    if covariance is None and "errors" not in arrays:
        raise ValueError("The emulator was trained with a covariance, so validation needs it too.")
    if covariance is not None:
        metric = unmasked_metric = Metric.from_covariance(covariance, len(arrays["mean"]), mask)
        if mask is not None:
            unmasked_metric = Metric.from_covariance(covariance, len(arrays["mean"]))
    else:
        metric = unmasked_metric = Metric(arrays["errors"])
    log = emulator.file.settings["log_outputs"] and covariance is None

    expected = _flatten_rows(samples.outputs)
    residuals = _flatten_rows(emulator(samples.good_inputs)) - expected
    measured = np.log1p(residuals / expected) if log else residuals
    chi2 = metric.compute_chi2(measured)
    summary = summarise_chi2(chi2) | {"failed_runs": int(np.sum(samples.errors != ""))}
    if mask is not None:
        summary["unmasked"] = summarise_chi2(unmasked_metric.compute_chi2(measured))
    if log:
        summary["fractional_error"] = {
            "rms": float(np.sqrt(np.mean(measured**2))),
            "worst": float(np.abs(measured).max()),
        }
    if derivatives is not None:
        summary["derivative_errors"] = _compute_derivative_errors(
            emulator, read_training_set(derivatives), metric, log
        )

    # The kept entries set what is negligible, and the cut ones are described as finely.
    stored = np.log1p(residuals / expected) if emulator.file.settings["log_outputs"] else residuals
    storage_metric = Metric(arrays["errors"]) if "errors" in arrays else unmasked_metric
    max_residual_chi2 = _TRUNCATED_FRACTION * min(
        storage_metric.compute_chi2(stored).mean(), chi2.mean()
    )
    pca = PCA.fit(stored, storage_metric, max_residual_chi2=max_residual_chi2, subtract_mean=False)
    modes = pca.components * np.sqrt(np.mean(pca.encode(stored) ** 2, axis=0))[:, None]
    file = replace(
        emulator.file,
        accuracy={**emulator.accuracy, "validation": summary},
        arrays={**arrays, "error_modes": modes.astype(np.float32)},
    )
    return Validation(Emulator(file), samples.good_inputs, chi2)


def summarise_chi2(chi2: np.ndarray) -> dict[str, Any]:
    """The statistics that Zhong et al. (2024) report."""
    return {
        "points": len(chi2),
        "mean": float(chi2.mean()),
        "median": float(np.median(chi2)),
        "worst": float(chi2.max()),
        "share_above_0.2": float(np.mean(chi2 > 0.2)),
        "share_above_1": float(np.mean(chi2 > 1)),
    }


def _compute_derivative_errors(
    emulator: Emulator, samples: TrainingSet, metric: Metric, log: bool
) -> dict[str, dict[str, float]]:
    if not samples.derivatives:
        raise ValueError("The samples in `derivatives` were generated without derivatives=True.")
    jacobians = jax.jit(lambda points: jax.lax.map(jax.jacfwd(emulator), points))(
        samples.good_inputs
    )
    scale, errors = _flatten_rows(samples.outputs) if log else 1, {}
    for name in emulator.scaling.names:
        expected = _flatten_rows(samples.derivatives[name]) / scale
        squared_norms = metric.compute_chi2(expected)
        if squared_norms.any():
            relative = np.sqrt(
                metric.compute_chi2(_flatten_rows(jacobians[name]) / scale - expected)[
                    squared_norms > 0
                ]
                / squared_norms[squared_norms > 0]
            )
            errors[name] = {"median": float(np.median(relative)), "worst": float(relative.max())}
    return errors


def _flatten_rows(rows: Values) -> np.ndarray:
    return np.asarray(rows, float).reshape(len(rows), -1)
