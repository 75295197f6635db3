"""From angular spectra to bin-averaged correlation functions on the curved sky.

A correlation is the sum over multipoles of (2l + 1) / (4 pi) <d^l> C_l, where <d^l> is a Wigner
function averaged over the bin. C_l is a spline, so the whole sum folds into one small matrix.
"""

from collections.abc import Iterator, Sequence

import equinox as eqx
import numpy as np
import scipy
from jaxtyping import Float

from jaxemu._core.frozen import cache_frozen
from jaxemu._core.names import require_known
from jaxemu._core.splines import SplineGrid
from jaxemu.lensing.statistics.base import ShearFactor, TwoPointStatistic

ARCMIN = np.pi / 10800
THETA_RANGE = (0.1, 10800.0)
MAX_ANGLES = 500
SPIN_COUNTS = {"xi_plus": 2, "xi_minus": 2, "gamma_t": 1, "w": 0}
"""For each kind of correlation function, how many of its two tracers have spin 2."""

B_MODE_SIGNS = {"xi_plus": 1, "xi_minus": -1, "gamma_t": 0, "w": 0}
# The sum is tapered to zero by l theta = 160. A smooth taper converges exponentially, where a
# sharp cut would ring.
_MAX_PHASE = 160.0


class CorrelationFunction(TwoPointStatistic):
    """A correlation function on the curved sky, averaged over each angular bin by area.

    Args:
        theta_edges: Increasing angles in arcmin, from 0.1 to 10800.
        kind: "xi_plus" or "xi_minus" for two tracers of spin 2, "gamma_t" for one, "w" for none.
        bins: The indices of the angular bins to keep, counted from 0. The default is all.
    """

    theta_edges: tuple[float, ...] = eqx.field(static=True)
    kind: str = eqx.field(static=True)
    bins: tuple[int, ...] = eqx.field(static=True)

    def __init__(
        self, theta_edges: Sequence[float], kind: str, bins: Sequence[int] | None = None
    ) -> None:
        require_known([kind], SPIN_COUNTS, "kind of correlation function")
        edges, (low, high) = np.asarray(theta_edges, float), THETA_RANGE
        if edges.ndim != 1 or not 2 <= len(edges) <= MAX_ANGLES + 1:
            raise ValueError(f"theta_edges must list the edges of 1 to {MAX_ANGLES} bins")
        if not (np.all(np.diff(edges) > 0) and low <= edges[0] < edges[-1] <= high):
            raise ValueError(f"theta_edges must increase, within {THETA_RANGE} arcmin")
        all_bins = range(len(edges) - 1)
        indices = tuple(all_bins if bins is None else map(int, bins))
        if not indices or list(indices) != sorted(set(indices) & set(all_bins)):
            raise ValueError(f"bins = {bins} must be increasing indices from 0 to {all_bins[-1]}.")
        self.theta_edges, self.kind, self.bins = tuple(edges.tolist()), kind, indices

    @property
    def theta_limits(self) -> Float[np.ndarray, "2 point"]:
        """The lower and the upper edge of each point, in arcmin."""
        return np.array(self.theta_edges)[np.add.outer([0, 1], self.bins)]

    @property
    def coordinates(self) -> Float[np.ndarray, " point"]:
        """The area-weighted mean angle of each point, in arcmin."""
        low, high = self.theta_limits
        return 2 / 3 * (high**3 - low**3) / (high**2 - low**2)

    def get_max_multipole(self, accuracy: float = 1.0) -> float:
        """Return the multipole at which the sum for the smallest edge ends."""
        return _get_last_multipole(self.theta_edges[0], accuracy)

    def check_spins(self, spin_count: int) -> None:
        """Refuse tracers whose spins are not those of `kind`."""
        if spin_count != SPIN_COUNTS[self.kind]:
            kinds = [kind for kind, count in SPIN_COUNTS.items() if count == spin_count]
            raise ValueError(
                f"A pair with {spin_count} tracers of spin 2 has {' and '.join(kinds)}, not"
                f" {self.kind}."
            )

    def iterate_weights(self, accuracy: float = 1.0) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield each point's multipoles 1, 2, ... and their weights."""
        for index, kernels in enumerate(iterate_bin_kernels(self.theta_edges, accuracy)):
            if index in self.bins:
                kernel = kernels[[*SPIN_COUNTS].index(self.kind)]
                yield np.arange(1.0, len(kernel) + 1), np.outer(self._mode_signs, kernel)

    def build_projection_matrix(
        self, ell_grid: SplineGrid, spin_count: int, shear_factor: ShearFactor, accuracy: float
    ) -> Float[np.ndarray, "2 point node"]:
        """Build the map from the spectra. All four kinds share the Legendre polynomials."""
        matrix = _build_matrices(self.theta_edges, ell_grid, shear_factor, accuracy)[self.kind]
        return np.multiply.outer(self._mode_signs, matrix[[*self.bins]])

    @property
    def _mode_signs(self) -> list[int]:
        return [1, B_MODE_SIGNS[self.kind]]


def iterate_bin_kernels(theta_edges: Sequence[float], accuracy: float) -> Iterator[np.ndarray]:
    """For each angular bin, yield the weights of C_l for l = 1, 2, ...: shape (kind, l)."""
    last = [_get_last_multipole(theta, accuracy) for theta in theta_edges[:-1]]
    lower = _compute_wigner_integrals(theta_edges[0], last[0])
    for index, count in enumerate(last):
        upper = _compute_wigner_integrals(theta_edges[index + 1], count)
        ell = np.arange(1.0, count + 1)
        width = -np.diff(np.cos(ARCMIN * np.array(theta_edges[index : index + 2])))
        taper = scipy.special.erfc((ell / count - 0.6) * 10) / 2
        yield (lower[:, :count] - upper) * (taper * (2 * ell + 1) / (4 * np.pi * width))
        lower = upper


@cache_frozen(16)
def _build_matrices(
    theta_edges: tuple[float, ...], ell_grid: SplineGrid, shear_factor: ShearFactor, accuracy: float
) -> dict[str, np.ndarray]:
    ell = np.arange(1.0, _get_last_multipole(theta_edges[0], accuracy) + 1)
    basis, factor = ell_grid.sparse_basis(np.log(ell + 0.5)), shear_factor(ell)
    factors = np.array([factor**count for count in SPIN_COUNTS.values()])
    rows = [
        (kernel * factors[:, : kernel.shape[1]]) @ basis[: kernel.shape[1]]
        for kernel in iterate_bin_kernels(theta_edges, accuracy)
    ]
    return dict(zip(SPIN_COUNTS, np.stack(rows, axis=1) @ ell_grid.prefilter, strict=True))


def _get_last_multipole(theta: float, accuracy: float) -> int:
    return int(_MAX_PHASE * accuracy / (ARCMIN * theta))


def _compute_wigner_integrals(theta: float, count: int) -> np.ndarray:
    """Antiderivatives in cos(theta) of d^l_{2,2}, d^l_{2,-2}, d^l_{2,0} and P_l, for l >= 1.

    They follow by parts from d^l_{2,+-2} = (1 +- x)^2 [(1 -+ x)^2 P_l'']'' (l - 2)! / (l + 2)!,
    with Legendre's equation to remove the higher derivatives.
    """
    x = np.cos(ARCMIN * theta)
    P, dP = scipy.special.legendre_p_all(count, x, diff_n=1)[:, 1:]
    ell = np.arange(1.0, count + 1)
    L = ell * (ell + 1)
    norm = np.where(ell > 1, L * (L - 2), np.inf)
    flux, second = (1 - x) * (1 + x) * dP, 2 * x * dP - L * P
    common = (L - 2 + 4 / L) * flux
    plus, minus = (
        (2 * side * (side * dP + 2 * sign * (P - second)) - common) / norm
        for sign, side in ((1, 1 - x), (-1, 1 + x))
    )
    return np.array([plus, minus, (flux * (1 + 2 / L) + 2 * x * P) / np.sqrt(norm), -flux / L])
