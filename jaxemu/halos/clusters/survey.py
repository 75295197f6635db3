"""The area, bins and selection of a cluster catalogue."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import jax
import numpy as np
from jax.typing import ArrayLike

from jaxemu._core.numerics import Values, gauss_legendre, namespace
from jaxemu._core.ranges import nan_unless
from jaxemu._core.static import Tables
from jaxemu.cosmology.constants import STERADIAN_PER_DEG2
from jaxemu.cosmology.power.tabulated import convert_table

Selection = Callable[[np.ndarray, np.ndarray], ArrayLike]
"""The catalogued fraction of clusters, as a NumPy or JAX function of (observable, z)."""

MAX_BINS = 2000
_SELECTION_SLICES = 36


@dataclass(frozen=True, eq=False)
class ClusterSurvey(Tables):
    """Clusters counted in bins of redshift and of an observable, such as richness.

    Args:
        area_deg2: The area of a circular patch.
        z_edges: Increasing edges of the redshift bins.
        observable_edges: Increasing, positive edges of the observable's bins.
        selection: The catalogued fraction, as an elementwise function of (observable, z). A JAX
            function may depend on traced values; a traced fraction outside [0, 1] gives NaN.

    Raises:
        ValueError: The area or the edges are invalid, or there are more than 2000 bins.
    """

    area_deg2: float
    z_edges: Sequence[float]
    observable_edges: Sequence[float]
    selection: Selection | None = None

    def __post_init__(self) -> None:
        if not 0 < self.solid_angle <= 4 * np.pi * (1 + 1e-5):
            raise ValueError(f"area_deg2 = {self.area_deg2} must be above 0 and at most 41253")
        for name in ("z_edges", "observable_edges"):
            edges = np.asarray(getattr(self, name), float)
            if edges.ndim != 1 or len(edges) < 2 or not np.isfinite(edges).all():
                raise ValueError(f"{name} must be a list of at least two finite numbers")
            if (np.diff(edges) <= 0).any():
                raise ValueError(f"{name} must increase, but is {edges.tolist()}")
            object.__setattr__(self, name, tuple(edges.tolist()))
        if self.z_edges[0] < 0 or self.observable_edges[0] <= 0:
            raise ValueError("z_edges must not be negative, and observable_edges must be positive")
        if np.prod(self.shape) > MAX_BINS:
            raise ValueError(f"{self.shape} bins are more than the limit of {MAX_BINS}")

    @property
    def shape(self) -> tuple[int, int]:
        """(redshift bins, observable bins)."""
        return len(self.z_edges) - 1, len(self.observable_edges) - 1

    @property
    def solid_angle(self) -> float:
        """The area in steradians."""
        return self.area_deg2 * STERADIAN_PER_DEG2

    def redshift_quadrature(self) -> tuple[np.ndarray, np.ndarray]:
        """Nodes and weights, both of shape (redshift bin, node)."""
        edges = np.array(self.z_edges)
        widths = np.diff(edges)[:, None]
        spacing = 0.15 if self.selection is None else 0.02
        nodes, weights = gauss_legendre(2 + int(np.ceil(widths.max() / spacing)))
        return edges[:-1, None] + widths * nodes, widths * weights

    def slices(self) -> tuple[np.ndarray, Values]:
        """Cut the observable bins finely enough to follow the selection.

        Returns the slices' edges in ln(observable), and their mean selection with shape
        (redshift bin, node, observable bin, slice).
        """
        z = self.redshift_quadrature()[0]
        log_edges = np.log(self.observable_edges)
        if self.selection is None:
            return log_edges, np.ones((*z.shape, self.shape[1], 1))
        position = np.arange(self.shape[1] * _SELECTION_SLICES + 1) / _SELECTION_SLICES
        log_edges = np.interp(position, np.arange(len(log_edges)), log_edges)
        inside = log_edges[:-1, None] + np.diff(log_edges)[:, None] * (np.arange(16) + 0.5) / 16
        observable, z = np.broadcast_arrays(np.exp(inside), z[..., None, None])
        with jax.ensure_compile_time_eval():  # A JAX function of constants stays concrete in `jit`.
            values = self.selection(observable, z)
        fraction = convert_table(values)
        fraction = namespace(fraction).broadcast_to(fraction, z.shape)
        is_valid = (fraction >= 0) & (fraction <= 1)
        if isinstance(fraction, jax.Array):
            fraction *= nan_unless(is_valid.all())
        elif not is_valid.all():
            raise ValueError(
                f"selection must return numbers from 0 to 1, not {fraction[~is_valid][0]:g}"
            )
        return log_edges, fraction.mean(axis=-1).reshape(*z.shape[:2], self.shape[1], -1)
