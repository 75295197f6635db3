"""Planck 2018: plik-lite at high multipoles, and the log-normal bins of Prince & Dunkley (2022)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import jax.numpy as jnp
import numpy as np
import scipy
from jax import Array

from jaxemu._core.names import require_known
from jaxemu._core.numerics import Values, matmul
from jaxemu._core.ranges import Limit, Ranges
from jaxemu._io import datasets
from jaxemu.cosmology import cmb, named
from jaxemu.cosmology.model import CosmologicalModel
from jaxemu.cosmology.parameters import Cosmology
from jaxemu.likelihoods.base import Likelihood
from jaxemu.likelihoods.gaussian import GaussianLikelihood
from jaxemu.model import Params, require_present
from jaxemu.priors import Normal, Prior

_PLIK_BINS = (215, 199, 199)
_CALIBRATION = {"A_planck": Normal(1.0, 0.0025)}


@dataclass(frozen=True, eq=False)
class BandPowers(CosmologicalModel):
    """Weighted sums of the lensed D_ell in muK^2, over the square of the calibration `A_planck`.

    The spectra are those of the geometry: they do not follow a growth-geometry split. They
    follow a modifier's w(a), and refuse its spectrum or growth unless it has `allow_standard_cmb`.
    """

    ell: np.ndarray
    weights: np.ndarray
    """Shape (ell, band)."""
    entries: np.ndarray
    """What to predict, as flat indices into (TT, TE and EE; band)."""

    @property
    def defaults(self) -> dict[str, float]:
        """A perfect calibration, and the defaults of the modifier."""
        return {**super().defaults, "A_planck": 1.0}

    def joint_limits(self, params: Params) -> list[Limit]:
        """The range of the emulated spectra."""
        require_present(["tau"], params)
        c = self._build_cmb_cosmology(params)
        return cmb.cmb_limits(c, params["tau"], self.ell)

    def predict(self, params: Params) -> Array:
        """The prediction from `complete` parameters."""
        c = self._build_cmb_cosmology(params)
        spectra = cmb.load_pretrained_spectra()(c, params["tau"], self.ell)
        return self.binned(spectra) / params["A_planck"] ** 2

    def binned(self, spectra: Values) -> Array:
        """The bands of any D_ell of TT, TE and EE at `ell`, with shape (3, ell)."""
        return matmul(spectra, self.weights).ravel()[self.entries]

    def _get_own_ranges(self) -> Ranges:
        return {**named.RANGES, **cmb.RANGES, "A_planck": (0.9, 1.1)}

    def _build_cmb_cosmology(self, params: Params) -> Cosmology:
        c = self._build_cosmology(params)
        if self.cosmology is not None and self.cosmology.allow_standard_cmb:
            return c.replace(power=None, growth=None)
        return c


class PlikLite(GaussianLikelihood):
    """Band powers from which the foregrounds have been marginalised."""

    @property
    def latent_priors(self) -> dict[str, Prior]:
        """The calibration."""
        return dict(_CALIBRATION)


def plik_lite(
    ell_min: int = 30, ell_max: int = cmb.MAX_ELL, spectra: Sequence[str] = cmb.SPECTRA
) -> PlikLite:
    """Load Planck 2018's plik-lite likelihood.

    Args:
        ell_min: The lowest multipole. Only bins that lie wholly within the range are used.
        ell_max: The highest multipole.
        spectra: Some of "TT", "TE" and "EE".

    Returns:
        A Gaussian likelihood of the cosmological parameters, `tau` and `A_planck`.

    Raises:
        ValueError: A spectrum is unknown, or the range contains no bin.
    """
    require_known(spectra, cmb.SPECTRA, "spectrum")
    path = {
        name: datasets.fetch("planck_plik_lite", f"data/planck2018_plik_lite/{name}.dat")
        for name in ("blmin", "blmax", "bweight", "cl_cmb_plik_v22", "c_matrix_plik_v22")
    }
    first, last = (30 + np.loadtxt(path[n])[: _PLIK_BINS[0]] for n in ("blmin", "blmax"))
    inside = (first >= ell_min) & (last <= ell_max)
    band = np.concatenate([np.arange(count) for count in _PLIK_BINS])
    spectrum = np.repeat(np.arange(3), _PLIK_BINS)
    used = inside[band] & np.isin(cmb.SPECTRA, spectra)[spectrum]
    if not used.any():
        raise ValueError(f"Planck has no whole bin of {spectra} from {ell_min} to {ell_max}.")
    ell = np.arange(first[inside][0], last[inside][-1] + 1)[:, None]
    to_C_ell = np.loadtxt(path["bweight"])[ell.astype(int) - 30] * 2 * np.pi / (ell * (ell + 1))
    weights = to_C_ell * ((ell >= first[inside]) & (ell <= last[inside]))
    entries = (spectrum * inside.sum() + band - np.argmax(inside))[used]
    with scipy.io.FortranFile(path["c_matrix_plik_v22"]) as file:
        lower = np.tril(file.read_reals().reshape(len(band), -1))
    covariance = (lower + np.tril(lower, -1).T)[np.ix_(used, used)]
    data = np.loadtxt(path["cl_cmb_plik_v22"])[used, 1]
    return PlikLite(BandPowers(ell[:, 0], weights, entries), data, covariance)


@dataclass(frozen=True, eq=False)
class LogNormalBands(Likelihood):
    """Independent bands in which ln(D - `offset`) is Gaussian with mean `mu` and std `sigma`."""

    model: BandPowers
    mu: np.ndarray
    sigma: np.ndarray
    offset: np.ndarray

    @property
    def latent_priors(self) -> dict[str, Prior]:
        """The calibration."""
        return dict(_CALIBRATION)

    def log_likelihood(self, params: Params) -> Array:
        """ln L from `complete` parameters."""
        return self.of_bands(self.model.predict(params))

    def _compute_chi2(self, params: Params) -> Array:
        """-2 ln L relative to its maximum over the bands, without range checks."""
        log_bands = self.moments(params)[0]
        return jnp.sum(((log_bands - (self.mu - self.sigma**2)) / self.sigma) ** 2)

    def of_bands(self, bands: Values) -> Array:
        """ln L of any band powers."""
        x = jnp.log(bands - self.offset)
        norm = np.log(np.sqrt(2 * np.pi) * self.sigma)
        return -jnp.sum(((x - self.mu) / self.sigma) ** 2 / 2 + x + norm)

    def moments(self, params: Params) -> tuple[Array, Values]:
        """Of ln(D - offset), in which the likelihood is Gaussian."""
        return jnp.log(self.model.predict(params) - self.offset), np.diag(self.sigma**2)

    def recentred(self, params: Params) -> Self:
        """With its mode at the prediction for `params`, for a forecast."""
        bands = self.predict_mock_data(params)
        return replace(self, mu=np.log(bands - self.offset) + self.sigma**2)


def planck_low_ell(spectrum: str = "EE") -> LogNormalBands:
    """Load the log-normal likelihood of Planck 2018's multipoles 2 to 29.

    Args:
        spectrum: "EE", which measures `tau`, or "TT".

    Returns:
        A likelihood of the cosmological parameters, `tau` and `A_planck`.

    Raises:
        ValueError: `spectrum` is unknown.
    """
    files = {"EE": "3bins_EE", "TT": "2bins_TT"}
    require_known([spectrum], files, "spectrum at low multipoles")
    path = datasets.fetch("planck_low_ell", f"data/lognormal_fit_{files[spectrum]}.txt")
    first, last, mu, sigma, *offset = np.loadtxt(path).T
    ell = np.arange(2.0, 30)
    weights = ((ell[:, None] >= first) & (ell[:, None] <= last)) / (last - first + 1)
    entries = cmb.SPECTRA.index(spectrum) * len(mu) + np.arange(len(mu))
    return LogNormalBands(BandPowers(ell, weights, entries), mu, sigma, sum(offset, 0 * mu))


DATA_SETS = {
    "plik_lite": plik_lite,
    "plik_lite_35_396": partial(plik_lite, 35, 396),
    "low_ell_ee": partial(planck_low_ell, "EE"),
    "low_ell_tt": partial(planck_low_ell, "TT"),
}
OVERLAPS = [("plik_lite", "plik_lite_35_396")]
