"""Rank-normalised convergence diagnostics (Vehtari et al. 2021), from BlackJAX's estimators.

Ranks and quantiles are taken on the host in float64, where float32 would tie distinct draws.
BlackJAX then receives series of order 1, which either precision resolves.
"""

from typing import NamedTuple

import jax
import numpy as np
from blackjax.diagnostics import effective_sample_size, potential_scale_reduction
from jax import Array
from scipy.special import ndtri
from scipy.stats import rankdata

MAX_RHAT = 1.01
MIN_ESS = 400


class Diagnostics(NamedTuple):
    """Each array has an entry for each column of draws."""

    rhat: np.ndarray
    """The larger of the bulk and folded split R-hat."""
    ess: np.ndarray
    """The bulk effective sample size."""
    ess_tail: np.ndarray
    """The lesser effective sample size of the 5% and 95% quantiles."""


def compute_diagnostics(draws: np.ndarray) -> Diagnostics:
    """Compute R-hat and the effective sample sizes of all columns in one compiled call.

    Args:
        draws: Shape (..., chain, draw), with the columns on the leading axes.

    Returns:
        Arrays with the shape of the leading axes. R-hat and the bulk ESS are NaN for a column
        that holds NaN, and all three are NaN for chains of fewer than 4 draws.
    """
    *shape, chain_count, draw_count = np.shape(draws)
    if (half := draw_count // 2) < 2:
        return Diagnostics(*np.full((3, *shape), np.nan))
    columns = np.asarray(draws, float).reshape(-1, chain_count, draw_count)
    with np.errstate(invalid="ignore"):  # Infinite draws give NaN.
        low, median, high = np.quantile(columns, [0.05, 0.5, 0.95], axis=(1, 2), keepdims=True)
        halves = np.concatenate([columns[..., :half], columns[..., -half:]], axis=1)
        scores = _normalise_ranks(np.stack([halves, np.abs(halves - median)]))
    tails = np.stack([halves <= low, halves >= high])
    rhats, sizes = np.array(_estimate_statistics(np.concatenate([scores, tails])), float)
    # Ties can make a tail's indicator constant. The other tail then decides.
    tail_sizes = np.where(tails.any(axis=(2, 3)) & ~tails.all(axis=(2, 3)), sizes[2:], np.nan)
    statistics = rhats[:2].max(axis=0), sizes[0], np.nan_to_num(np.fmin(*tail_sizes))
    return Diagnostics(*(values.reshape(shape) for values in statistics))


def rhat(draws: np.ndarray) -> float:
    """The larger of the bulk and folded split R-hat, for shape (chain, draw)."""
    return float(compute_diagnostics(draws).rhat)


def compute_bulk_ess(draws: np.ndarray) -> float:
    """The bulk effective sample size, for shape (chain, draw)."""
    return float(compute_diagnostics(draws).ess)


# It runs once for each shape, so XLA's optimisations would cost more than they save.
@jax.jit(compiler_options={"xla_backend_optimization_level": 0})
def _estimate_statistics(series: Array) -> tuple[Array, Array]:
    """R-hat and ESS of `series` (kind, column, chain, draw), each with shape (kind, column)."""
    rows = series.reshape(-1, *series.shape[2:])
    rhats, sizes = (
        estimate(rows, chain_axis=1, sample_axis=2).reshape(series.shape[:2])
        for estimate in (potential_scale_reduction, effective_sample_size)
    )
    return rhats, sizes


def _normalise_ranks(series: np.ndarray) -> np.ndarray:
    """The normal scores of the ranks over the last two axes."""
    ranks = rankdata(series.reshape(*series.shape[:-2], -1), axis=-1)
    return ndtri((ranks - 3 / 8) / (ranks.shape[-1] + 1 / 4)).reshape(series.shape)
