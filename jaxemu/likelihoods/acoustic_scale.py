"""Baryon acoustic oscillations, and the baryon density from nucleosynthesis that scales them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxemu._core.names import require_known
from jaxemu._core.ranges import Limit, Ranges
from jaxemu._io import datasets
from jaxemu.cosmology import named, recombination
from jaxemu.cosmology.background import (
    background_limits,
    compute_unchecked_comoving_distance,
    expansion_rate,
)
from jaxemu.cosmology.constants import HUBBLE_DISTANCE
from jaxemu.likelihoods.background_model import BackgroundModel
from jaxemu.likelihoods.gaussian import GaussianLikelihood
from jaxemu.model import Params, require_present

SURVEYS = ("6df", "mgs", "boss_dr12", "desi_dr2")

# The powers of z, D_M / r_d and D_H / r_d in each quantity.
_POWERS = {
    "DM_over_rs": (0, 1, 0),
    "DH_over_rs": (0, 0, 1),
    "DV_over_rs": (1 / 3, 2 / 3, 1 / 3),
    "rs_over_DH": (0, 0, -1),
    "rs_over_DV": (-1 / 3, -2 / 3, -1 / 3),
}
_BOSS_HORIZON = 147.78  # Mpc. BOSS quotes distances as if r_d had this value.
_6DF_RESCALING = 1.027369826  # Its r_s is from a fitting formula, and larger by this factor.


@dataclass(frozen=True, eq=False)
class AcousticDistances(BackgroundModel):
    """Distances in units of the sound horizon at the drag epoch, with the shape of `z`.

    Args:
        z: Positive redshifts.
        quantities: For each redshift, DM_over_rs, DH_over_rs, DV_over_rs, rs_over_DH or rs_over_DV.
        cosmology: A `CosmologyModifier`, of which only the background has an effect.

    Raises:
        ValueError: A quantity is unknown, or does not have one positive redshift.
    """

    z: np.ndarray
    quantities: Sequence[str]

    def __post_init__(self) -> None:
        super().__post_init__()
        require_known(self.quantities, _POWERS, "BAO quantity")
        vars(self)["z"] = z = np.array(self.z, float, ndmin=1)
        if z.shape != (len(self.quantities),) or not (z > 0).all():
            raise ValueError(
                f"z = {z} must have one positive redshift for each of {list(self.quantities)}."
            )

    def joint_limits(self, params: Params) -> list[Limit]:
        """The range of the sound horizon."""
        c = self._build_cosmology(params)
        return recombination.recombination_limits(c) + background_limits(c, self.z)

    def derived(self, params: Params) -> dict[str, Array]:
        """Omega_m, and the sound horizon r_d in Mpc/h."""
        c = self._build_cosmology(params)
        r_d = recombination.compute_unchecked_sound_horizon(c)
        return {"Omega_m": jnp.asarray(c.Omega_m), "r_d": r_d}

    def predict(self, params: Params) -> Array:
        """The prediction from `complete` parameters."""
        c, powers = self._build_cosmology(params), np.array([_POWERS[q] for q in self.quantities]).T
        hubble = HUBBLE_DISTANCE / expansion_rate(c, 1 / (1 + self.z))
        r_d = recombination.compute_unchecked_sound_horizon(c)
        ratios = jnp.stack([compute_unchecked_comoving_distance(c, self.z), hubble]) / r_d
        return self.z ** powers[0] * jnp.exp(jnp.sum(powers[1:] * jnp.log(ratios), axis=0))

    def _get_own_ranges(self) -> Ranges:
        return {**named.BACKGROUND_RANGES, **recombination.RANGES}


def bao(name: str) -> GaussianLikelihood:
    """Load the likelihood of a BAO survey.

    Args:
        name: "6df", "mgs", "boss_dr12" or "desi_dr2". DESI overlaps MGS and BOSS.

    Returns:
        A Gaussian likelihood of `AcousticDistances`.

    Raises:
        ValueError: `name` is unknown.
    """
    require_known([name], SURVEYS, "BAO survey")
    if name == "6df":
        return _build_single_point_likelihood(
            0.106, "rs_over_DV", 0.336 / _6DF_RESCALING, 0.015 / _6DF_RESCALING
        )
    if name == "mgs":  # The Gaussian form of its tabulated likelihood.
        return _build_single_point_likelihood(0.15, "DV_over_rs", 4.465666824, 0.1681350461)
    if name == "desi_dr2":
        stem = "desi_bao_dr2/desi_gaussian_bao_ALL_GCcomb"
        z, values, labels, covariance = _read_measurements(f"{stem}_mean.txt", f"{stem}_cov.txt")
        return GaussianLikelihood(AcousticDistances(z, labels), values, covariance)
    files = "sdss_DR12Consensus_bao.dat", "BAO_consensus_covtot_dM_Hz.txt"
    z, values, labels, covariance = _read_measurements(*files)
    is_rate = np.array(labels) == "bao_Hz_rs"
    scale = np.where(is_rate, _BOSS_HORIZON / (100 * HUBBLE_DISTANCE), 1 / _BOSS_HORIZON)
    model = AcousticDistances(z, np.where(is_rate, "rs_over_DH", "DM_over_rs").tolist())
    return GaussianLikelihood(model, scale * values, np.outer(scale, scale) * covariance)


class BaryonDensity(BackgroundModel):
    """omega_b, given as such or as `Omega_b` and `h`."""

    def joint_limits(self, params: Params) -> list[Limit]:
        """The range of a modified cosmology."""
        return [] if self.cosmology is None else self._build_cosmology(params).limits()

    def predict(self, params: Params) -> Array:
        """The prediction from `complete` parameters."""
        if self.cosmology is not None:
            c = self._build_cosmology(params)
            return jnp.array([c.Omega_b * c.h**2])
        if "omega_b" in params:
            return jnp.array([params["omega_b"]])
        require_present(["Omega_b", "h"], params)
        return jnp.array([params["Omega_b"] * params["h"] ** 2])

    def _get_own_ranges(self) -> Ranges:
        if self.cosmology is not None:
            return named.BACKGROUND_RANGES
        return {name: named.BACKGROUND_RANGES[name] for name in ("omega_b", "Omega_b", "h")}


def bbn(omega_b: float = 0.02208, std: float = 0.00052) -> GaussianLikelihood:
    """Build the likelihood of the baryon density from deuterium. N_eff is ignored.

    Args:
        omega_b: The measured Omega_b h^2. The default is that of Abbott et al. (2018).
        std: Its standard deviation.

    Returns:
        A Gaussian likelihood of `omega_b`, or of `Omega_b` and `h`.

    Raises:
        ValueError: A value is not finite, or `std` is 0.
    """
    return GaussianLikelihood(BaryonDensity(), np.array([omega_b]), np.array([[float(std) ** 2]]))


def _build_single_point_likelihood(
    z: float, quantity: str, value: float, std: float
) -> GaussianLikelihood:
    model = AcousticDistances(np.array([z]), [quantity])
    return GaussianLikelihood(model, np.array([value]), np.array([[std**2]]))


def _read_measurements(
    means: str, covariance: str
) -> tuple[np.ndarray, np.ndarray, list[str], np.ndarray]:
    z, values, labels = np.genfromtxt(datasets.fetch("bao", means), str).T
    matrix = np.loadtxt(datasets.fetch("bao", covariance))
    return z.astype(float), values.astype(float), labels.tolist(), matrix


DATA_SETS = {**{name: partial(bao, name) for name in SURVEYS}, "bbn": bbn}
OVERLAPS = [("desi_dr2", "boss_dr12"), ("desi_dr2", "mgs")]
