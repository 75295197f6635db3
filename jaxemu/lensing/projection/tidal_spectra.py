"""The one-loop spectra of density-weighted alignment and tidal torquing (Blazek et al. 2019).

Each is an integral of P(q) P(|k - q|), or of P(k) P(q), over a kernel of ratios of wavenumbers. On
a logarithmic grid that is one quadratic form, the same at every k.
"""

import jax.numpy as jnp
import numpy as np
import scipy
from jax import Array

from jaxemu._core.frozen import cache_frozen
from jaxemu._core.numerics import gauss_legendre, matmul
from jaxemu._core.splines import SplineGrid
from jaxemu.cosmology.parameters import Cosmology
from jaxemu.cosmology.power.linear import log_linear_power

_STEP, _REACH = 0.12, 56  # q / k runs over this many steps on both sides of 1.
_K = SplineGrid(np.log(1e-3), np.log(1e-3) + 2 * _STEP * 48, 49)


def tidal_spectra(c: Cosmology, log_k: np.ndarray) -> Array:
    """At z = 0 in (Mpc/h)^3, with shape (8, k).

    With w for density weighting and t for torquing, the rows are matter x w, matter x t,
    then ww, wt and tt of the E mode, and the same of the B mode. They are computed from 0.001 to
    100 h/Mpc, and continue as a constant below and as k^-2.5 above.
    """
    nodes = _K.start + _STEP * np.arange(-_REACH, 2 * _K.size - 1 + _REACH)
    scaled = jnp.exp(log_linear_power(c, nodes, np.zeros(1))[0] + 1.5 * nodes)
    around = scaled[2 * np.arange(_K.size)[:, None] + np.arange(2 * _REACH + 1)]
    halfway = matmul(around, _weights()).reshape(_K.size, 8, -1)
    spectra = jnp.sum(halfway * around[:, None], axis=-1).T
    held = np.clip(log_k, _K.start, _K.stop)
    return _K.interpolate(spectra / _template(_K.nodes), held) * _template(log_k)


def _template(log_k: np.ndarray) -> np.ndarray:
    return (1 + (np.exp(log_k) / 0.3) ** 2) ** -1.25


@cache_frozen()
def _weights() -> np.ndarray:
    """Of k^1.5 P at two nodes, with shape (node, spectrum and node)."""
    limit, (nodes, weights) = _STEP * (_REACH - 2), gauss_legendre(32)
    log_r, step = np.linspace(-limit, limit, 1200, retstep=True)
    r = np.exp(log_r)[:, None]
    volume = r**3 * step / (4 * np.pi**2)

    # Both spectra in the loop: twice the half in which q is the shorter vector.
    span = 1 + np.minimum(0.5 / r, 1)
    other, F2, (wE, tE, wB, tB) = _kernels(r, span * nodes - 1)
    pairs = [(F2, wE), (F2, tE), (wE, wE), (wE, tE), (tE, tE), (wB, wB), (wB, tB), (tB, tB)]
    first, second = _interpolation(np.log(r) + 0 * other), _interpolation(np.log(other))
    measure = 4 * volume * span * weights * (r * other) ** -1.5
    tables = np.array(
        [
            (first.T @ second.multiply((measure * np.mean(x * y, axis=0)).reshape(-1, 1))).toarray()
            for x, y in pairs
        ]
    )

    # One spectrum outside it. The part that tends to a multiple of P(k) only renormalises C_1.
    mu, weights = np.polynomial.legendre.leggauss(200)
    coupling = 5 / 7 - mu * (r + 1 / r) / 2 + 2 * mu**2 / 7
    averages = [4 * (np.mean(x, axis=0) * coupling) @ weights for x in _kernels(r, mu)[2][:2]]
    for table, average in zip(tables, averages, strict=False):
        table[_REACH] += ((average - average[-1]) * (volume * r**-1.5)[:, 0]) @ _interpolation(
            log_r
        )
    return np.hstack(list(tables))


def _kernels(r: np.ndarray, mu: np.ndarray) -> tuple[np.ndarray, np.ndarray, list[np.ndarray]]:
    """|k - q| / k, F_2, and the kernels wE, tE, wB and tB with a first axis of azimuths about k."""
    other = np.sqrt(1 + r**2 - 2 * r * mu)
    sine = np.sqrt(1 - mu**2) * np.cos(np.pi * (np.arange(3) + 0.5) / 3)[:, None, None]
    # The directions of q and k - q on the sky, as complex numbers with k along the real axis.
    u, v = mu + 1j * sine, (1 - r * mu - 1j * r * sine) / other
    cosine = (mu - r) / other
    weighted = (u**2 + v**2) / 2
    torque = cosine * u * v - 2 * weighted / 3
    F2 = 5 / 7 + cosine * (r / other + other / r) / 2 + 2 * cosine**2 / 7
    return other, F2, [weighted.real, torque.real, weighted.imag, torque.imag]


def _interpolation(log_r: np.ndarray) -> scipy.sparse.csr_array:
    """Cubic Lagrange weights of the nodes, which unlike a spline's do not mix distant scales."""
    cell, t = np.divmod(np.ravel(log_r) / _STEP + _REACH, 1)
    offsets = np.arange(-1, 3)
    values = np.vander(t, 4) @ np.linalg.inv(np.vander(offsets, 4))
    columns = (cell.astype(int)[:, None] + offsets).ravel()
    return scipy.sparse.csr_array(
        (values.ravel(), columns, 4 * np.arange(len(t) + 1)), (len(t), 2 * _REACH + 1)
    )
