"""Redshift distributions of tomographic bins."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from types import ModuleType
from typing import Any, Self

import jax.numpy as jnp
import numpy as np
import scipy
from jaxtyping import ArrayLike

from jaxemu._core.frozen import freeze
from jaxemu._core.numerics import Scalar, Values, as_float, gauss_legendre, matmul
from jaxemu._core.ranges import Limit
from jaxemu._core.static import Tables
from jaxemu._core.tracing import holds_tracers
from jaxemu._io.files import PathLike, add_file_error_context
from jaxemu._io.tables import read_table
from jaxemu.lensing.redshift_jumps import RedshiftJumps

MAX_Z = 9.8
MAX_TRACED_ROWS = 2000

_TRACED_SMAIL_ORDER = 256
_MAX_SMAIL_ORDER = 2048  # Of the quadrature, which needs about a node for each rms of the scatter.
_STEP_WIDTH = 1e-7  # In z.
_NOISE_FLOOR = 0.02  # Estimates of n(z) may dip below zero by this share of their peak.


@dataclass(frozen=True, eq=False)
class RedshiftBins(Tables):
    """n(z) of each bin: a natural cubic spline through a table, zero outside it, of unit area.

    Discontinuities, such as the edges of a top-hat bin, are kept as steps beside the spline.

    Args:
        z: At least 4 increasing redshifts, from 0 to 9.8. They must be concrete.
        n: Shape (bin, z), with any normalisation. If it is traced, its steps cannot be detected,
            and a model gives NaN unless its grid resolves n(z).

    Raises:
        ValueError: A concrete bin is empty, negative or not finite.
    """

    z: np.ndarray
    n: Values

    def __post_init__(self) -> None:
        z, n = check_table("n(z)", self.z, self.n, ("bins",))
        if holds_tracers(n):
            vars(self).update(z=z, n=n / jnp.trapezoid(n, z)[:, None])
            return
        n = np.asarray(n)
        for index, row in enumerate(n, start=1):
            if not np.isfinite(row).all():
                raise ValueError(f"n(z) of bin {index} is not finite")
            if row.min() < -_NOISE_FLOOR * row.max():
                raise ValueError(f"n(z) of bin {index} is negative at z = {z[row.argmin()]:g}")
            if not row.any():
                raise ValueError(f"n(z) of bin {index} is empty")
        vars(self).update(z=z, n=n / np.trapezoid(n, z)[:, None])

    @classmethod
    def from_file(cls, path: PathLike) -> Self:
        """A text table with z, and then a column for each bin. Its rows may be in any order.

        z may instead be two or three columns: the edges of each row, and perhaps its middle.
        """
        table = read_table(path, range(2, 54), first="z")
        z, *n = table[np.argsort(table[:, 0])].T
        step = np.gradient(z) if len(z) > 1 else z
        like_z = [np.all(np.abs(column - z) < 1.6 * step) for column in n[:2]]
        edges = 1 + sum(np.cumprod(like_z))
        z, n = np.mean([z, *n[: edges - 1]], axis=0), n[edges - 1 :]
        with add_file_error_context(path, "a table of n(z)"):
            if not n:
                raise ValueError("it has redshifts, but no n(z)")
            return cls(z, np.array(n))

    @classmethod
    def from_smail(
        cls,
        *,
        z0: Scalar,
        alpha: Scalar,
        edges: ArrayLike | Sequence[Scalar],
        scatter: Scalar,
        z: ArrayLike,
    ) -> Self:
        """Cut z^2 exp(-(z / `z0`)^`alpha`) into bins of photometric redshift.

        Args:
            z0: The scale of the distribution.
            alpha: The power in its exponent.
            edges: Of the bins, which are then blurred.
            scatter: The rms of that blur over 1 + z. With 0, the bins end in steps.
            z: The redshifts of the table. All other arguments may be traced.
        """
        z = _check_redshifts("n(z)", z)
        if holds_tracers(z0, alpha, edges, scatter):
            edges, order = as_float(edges), _TRACED_SMAIL_ORDER
            is_valid = (jnp.diff(edges) > 0).all() & (scatter * order >= jnp.diff(edges).max())
            n = _blur_smail_bins(jnp, z0, alpha, edges, scatter, z, order)
            return cls(z, n * jnp.where(is_valid, 1, jnp.nan))
        edges = np.asarray(edges, float)
        widths = np.diff(edges)
        if scatter == 0:
            z = _insert_steps(z, edges)
            is_inside = np.searchsorted(edges, z, "right") == np.arange(1, len(edges))[:, None]
            is_inside[-1] |= z == edges[-1]
            return cls(z, is_inside * z**2 * np.exp(-((z / z0) ** alpha)))
        if not scatter >= (min_scatter := widths.max() / _MAX_SMAIL_ORDER):
            raise ValueError(f"scatter = {scatter:g} must be 0, or at least {min_scatter:.2g}.")
        order = max(128, int(widths.max() / scatter))
        return cls(z, _blur_smail_bins(np, z0, alpha, edges, scatter, z, order))

    @classmethod
    def concatenate(cls, samples: Sequence[RedshiftBins]) -> Self:
        """Join the bins of `samples`, which are resampled if their tables' redshifts differ."""
        z = samples[0].z
        if all(np.array_equal(sample.z, z) for sample in samples):
            xp = jnp if holds_tracers(samples) else np
            return cls(z, xp.vstack([sample.n for sample in samples]))
        step = min(np.median(np.diff(sample.z)) for sample in samples)
        start, stop = min(x.z[0] for x in samples), max(x.z[-1] for x in samples)
        z = np.linspace(start, stop, round((stop - start) / step) + 1)
        # A pair of nearly coincident nodes preserves the step at which a table ends.
        ends = np.concatenate([x.jumps.z[x.jumps.width == 0] for x in samples])
        z = _insert_steps(z, np.unique(ends.round(9)))
        return cls(z, np.vstack([sample(z) for sample in samples]))

    def __len__(self) -> int:
        return len(self.n)

    def __call__(self, z: np.ndarray) -> Values:
        """Evaluate n(z) at concrete `z`, with shape `(bin,) + z.shape`."""
        if self.is_traced:
            basis = build_table_basis(self.z)(np.ravel(z))
            return matmul(self.normalise_traced_table(), basis).reshape(-1, *np.shape(z))
        spline, jumps = self._interpolant
        is_inside = (z >= self.z[0]) & (z <= self.z[-1])
        return np.where(is_inside, spline(z) + jumps.evaluate(z, len(self)), 0)

    @property
    def is_traced(self) -> bool:
        """Whether `n` is a traced value."""
        return holds_tracers(self.n)

    @property
    def jumps(self) -> RedshiftJumps:
        """The discontinuities of the normalised n(z)."""
        if self.is_traced:
            return RedshiftJumps.create_empty()
        return self._interpolant[1]

    @property
    def mean_z(self) -> Values:
        """The mean redshift of each bin."""
        integrate = jnp.trapezoid if self.is_traced else np.trapezoid
        return integrate(self.n * self.z, self.z) / integrate(self.n, self.z)

    @property
    def max_z(self) -> float:
        """The highest redshift of the table at which any bin may have galaxies."""
        return self.z[-1] if self.is_traced else self.z[self.n.any(axis=0)].max()

    def integrate_square(self) -> Values:
        """Integrate n(z)^2 of each bin over z, exactly."""
        (nodes, weights), widths = gauss_legendre(4), np.diff(self.z)
        squares = self(self.z[:-1, None] + widths[:, None] * nodes) ** 2
        return (squares * np.outer(widths, weights)).sum(axis=(1, 2))

    def normalise_traced_table(self) -> Values:
        """Scale `n` so that the spline through each row, with no steps, has unit area."""
        basis = scipy.interpolate.CubicSpline(self.z, np.eye(len(self.z)), bc_type="natural")
        return self.n / matmul(self.n, basis.integrate(self.z[0], self.z[-1]))[:, None]

    def get_limits(self) -> list[Limit]:
        """Return the checks of a traced `n`. A concrete one was checked on construction."""
        if not self.is_traced:
            return []
        least = self.n.min(axis=1) / self.n.max(axis=1)
        return [Limit("The least n(z) over the greatest", least, -_NOISE_FLOOR, 1)]

    @cached_property
    def _interpolant(self) -> tuple[Any, RedshiftJumps]:
        z, jumps = self.z, RedshiftJumps.from_table(self.z, np.asarray(self.n))
        steps = jumps.evaluate(z, len(self))
        spline = scipy.interpolate.CubicSpline(z, self.n - steps, axis=1, bc_type="natural")
        # The trapezoid rule is exact for the ramps, which are symmetric about their midpoints.
        area = spline.integrate(z[0], z[-1]) + np.trapezoid(steps, z)
        spline.c /= area
        return spline, replace(jumps, height=jumps.height / area[jumps.bin_index])


def check_table(
    name: str, z: ArrayLike, values: ArrayLike, axes: Sequence[str]
) -> tuple[np.ndarray, Values]:
    """Return concrete redshifts, and `values` with the leading `axes` and then one for `z`."""
    z, is_traced = _check_redshifts(name, z), holds_tracers(values)
    table = jnp.atleast_2d(as_float(values)) if is_traced else np.array(values, float, ndmin=2)
    if table.ndim != len(axes) + 1 or table.shape[-1] != len(z):
        raise ValueError(
            f"{name} has shape {table.shape}, but must be ({', '.join(axes)}, {len(z)})"
        )
    if is_traced and len(z) > MAX_TRACED_ROWS:
        raise ValueError(f"A traced {name} is limited to {MAX_TRACED_ROWS} redshifts, not {len(z)}")
    return freeze((z, table))


def build_table_basis(z: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """Build the weights, of shape (z, x), of a table's values in its natural spline at `x`."""
    spline = scipy.interpolate.CubicSpline(z, np.eye(len(z)), axis=1, bc_type="natural")
    return lambda x: np.where((x >= z[0]) & (x <= z[-1]), spline(x), 0)


def _check_redshifts(name: str, z: ArrayLike) -> np.ndarray:
    if holds_tracers(z):
        raise TypeError(
            f"The redshifts of {name} set the grids, so they must be concrete. Create them with"
            " NumPy, or outside jax.jit."
        )
    z = np.array(z, float)
    if z.ndim != 1 or len(z) < 4 or not (np.diff(z) > 0).all():
        raise ValueError(f"The redshifts of {name} must be at least 4 increasing numbers")
    if z[0] < 0 or z[-1] > MAX_Z:
        raise ValueError(
            f"{name} spans z = {z[0]:g} to {z[-1]:g}, but must lie within 0 to {MAX_Z}"
        )
    return z


def _blur_smail_bins(
    xp: ModuleType,
    z0: Scalar,
    alpha: Scalar,
    edges: Values,
    scatter: Scalar,
    z: np.ndarray,
    order: int,
) -> Values:
    nodes, weights = gauss_legendre(order)
    widths = xp.diff(edges)[:, None]
    true_z = edges[:-1, None] + widths * nodes
    sigma = scatter * (1 + true_z)
    galaxies = widths * weights * true_z**2 * xp.exp(-((true_z / z0) ** alpha)) / sigma
    blur = xp.exp(-(((z[:, None, None] - true_z) / sigma) ** 2) / 2)
    return xp.sum(galaxies * blur, axis=-1).T


def _insert_steps(z: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """The nodes `z`, with a nearly coincident pair in place of those near each of `steps`."""
    steps = steps[(steps > z[0] + _STEP_WIDTH) & (steps < z[-1] - _STEP_WIDTH)]
    is_clear = (np.abs(z[:, None] - steps) > np.median(np.diff(z)) / 4).all(axis=1)
    pairs = np.add.outer(steps, [-_STEP_WIDTH / 2, _STEP_WIDTH / 2])
    return np.unique([z[0], z[-1], *z[is_clear], *pairs.ravel()])
