"""Small NumPy fits to the rows of a chain."""

import numpy as np

_RIDGES = (1e-6, 1e-4, 3e-3, 1e-1, 1e3)
_WORTHWHILE = 0.06  # What a varying width must add to the log-likelihood of a row.


def ridge(features: np.ndarray, targets: np.ndarray, penalised: np.ndarray) -> np.ndarray:
    """Coefficients (target, feature), with the `penalised` features shrunk as cross-validates.

    Folds are contiguous, as draws are correlated.
    """
    folds = list(zip(np.array_split(features, 4), np.array_split(targets, 4), strict=True))
    grams, moments = np.array([f.T @ f for f, _ in folds]), np.array([f.T @ t for f, t in folds])
    gram, moment = grams.sum(axis=0), moments.sum(axis=0)
    ridges = np.multiply.outer(_RIDGES, np.diag(np.where(penalised, 1, 1e-9) * np.diag(gram)))
    errors = sum(
        np.square(f @ np.linalg.solve(gram - g + ridges, moment - m) - t).sum(axis=1)
        for (f, t), g, m in zip(folds, grams, moments, strict=True)
    )
    fits = np.linalg.solve(gram + ridges, moment)
    return fits[np.argmin(errors, axis=0), :, np.arange(targets.shape[1])]


def log_width_slopes(given: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """Of each column's ln(width) by the columns `given`, or zeros where it hardly varies."""
    centred = given - given.mean(axis=0)
    inverse, slopes = np.linalg.pinv(centred), np.zeros((given.shape[1], errors.shape[1]))
    for _ in range(12):  # Fisher scoring of the Gaussian likelihood, damped.
        squares = (errors * np.exp(-centred @ slopes)) ** 2
        slopes += 0.25 * (inverse @ (squares / squares.mean(axis=0))).clip(-1, 1)
    gains = np.log(np.mean(errors**2, axis=0) / squares.mean(axis=0)) / 2
    return (slopes * (gains > _WORTHWHILE + 2 * given.shape[1] / len(given))).T


def second_moments(rows: np.ndarray) -> np.ndarray:
    """About zero, and positive definite however few the rows."""
    matrix = rows.T @ rows / len(rows)
    return matrix + np.diag(1e-6 * np.diag(matrix) + 1e-20)
