"""The edges of a file's angular bins, from its windows or from its angles."""

from collections.abc import Sequence

import numpy as np

_SAME_ANGLE = 0.02  # In ln(theta). Measured mean angles differ by less from pair to pair.
_MAX_EDGE_ERROR = 0.005  # In ln(theta).
_MIN_MEASURED_SCATTER = 1e-5  # In ln(theta). Rounding to single precision stays below it.
_ROUND_EDGE_TOLERANCES = 1e-5, 3e-4  # Relative. In between, the angles' own precision sets it.


def find_edges(
    theta: np.ndarray, windows: Sequence[tuple[float, float] | None], blocks: np.ndarray | int = 0
) -> np.ndarray:
    """Find the bin edges that all points share, in the unit of `theta`.

    Args:
        theta: The angle of each point.
        windows: The lower and upper edge of each point's bin, or None where the file has none.
        blocks: For each point, an index of its probe and bin pair.

    Raises:
        ValueError: The windows overlap, or the angles do not determine the missing edges.
    """
    if not (stated := [window for window in windows if window is not None]):
        edges = _infer_edges(np.log(theta))
        indices = np.digitize(theta, edges)
        for block in np.unique(blocks):
            # Regular gaps mean that the pair has wider bins than the others.
            steps = np.diff(np.unique(indices[np.broadcast_to(blocks == block, theta.shape)]))
            if len(steps) > 1 and np.gcd.reduce(steps) > 1:
                raise ValueError("it gives no bin edges, and its binning varies; pass theta_edges")
        return edges
    pairs = np.array(stated)
    edges = np.exp(_find_cluster_means(np.log(pairs.ravel()), 1e-5))
    indices = np.digitize(pairs * [1.0001, 0.9999], edges)
    if np.ptp(indices, axis=1).any():
        raise ValueError("the angular bins of a bin pair overlap")
    for angle, window in zip(theta, windows, strict=True):
        if window is not None and not window[0] <= angle <= window[1]:
            raise ValueError(
                f"its angle {angle:g} is outside its bin, {window[0]:g} to {window[1]:g} arcmin"
            )
    if len(stated) < len(windows) and not np.isin(np.digitize(theta, edges), indices).all():
        raise ValueError("it gives the edges of only some of its angular bins; pass theta_edges")
    return edges


def _infer_edges(log_theta: np.ndarray) -> np.ndarray:
    """The logarithmic bins that have these angles, if the definition of an angle does not matter.

    It does not if exactly one definition gives round limits, or if all plausible ones agree.
    """
    centres = _find_cluster_means(log_theta, _SAME_ANGLE)
    not_logarithmic = "it gives no bin edges, and its angles are not logarithmic; pass theta_edges"
    if len(centres) < 2:
        raise ValueError(not_logarithmic)
    index = np.append(0, np.cumsum(np.round(np.diff(centres) / np.diff(centres).min())))
    step, start = np.polyfit(index, centres, 1)
    residual = np.abs(start + step * index - centres).max()
    if residual > min(0.05 * step, _MAX_EDGE_ERROR):
        raise ValueError(not_logarithmic)

    # ln(angle / lower edge), for each definition of a bin's angle.
    offsets = {
        "area-weighted means": np.log(2 / 3 * np.expm1(3 * step) / np.expm1(2 * step)),
        "area-weighted means of ln(theta)": step / -np.expm1(-2 * step) - 0.5,
        "arithmetic centres": np.log((1 + np.exp(step)) / 2),
        "geometric centres": step / 2,
    }
    bin_count = int(index[-1]) + 1
    limits = {
        name: np.exp(start - offset + np.array([0, step * bin_count]))
        for name, offset in offsets.items()
    }
    tolerance = np.clip(5 * residual, *_ROUND_EDGE_TOLERANCES)
    round_limits = {
        rounded
        for ends in limits.values()
        if np.allclose(rounded := tuple(float(f"{x:.2g}") for x in ends), ends, rtol=tolerance)
    }
    if len(round_limits) == 1 and residual < tolerance:
        low, high = round_limits.pop()
        return np.geomspace(low, high, bin_count + 1)

    # Angles that differ from pair to pair are measured, so they are one of the two means.
    is_measured = np.abs(log_theta[:, None] - centres).min(axis=1).max() > _MIN_MEASURED_SCATTER
    plausible = list(offsets)[: 2 if is_measured else None]
    if np.ptp([offsets[name] for name in plausible]) > _MAX_EDGE_ERROR:
        choices = "; ".join(
            f"{limits[name][0]:.4g} to {limits[name][1]:.4g} if they are {name}"
            for name in plausible
        )
        raise ValueError(
            f"it gives no bin edges, and its angles do not determine them: {bin_count} logarithmic"
            f" bins span {choices}. Pass theta_edges, in arcmin."
        )
    low, high = limits[plausible[0]]
    return np.geomspace(low, high, bin_count + 1)


def _find_cluster_means(values: np.ndarray, tolerance: float) -> np.ndarray:
    """The mean of each cluster of `values`."""
    ordered = np.sort(values)
    clusters = np.split(ordered, np.flatnonzero(np.diff(ordered) > tolerance) + 1)
    return np.array([cluster.mean() for cluster in clusters])
