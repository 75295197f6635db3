"""Type Ia supernovae, with their absolute magnitude integrated out."""

from dataclasses import dataclass
from functools import partial

import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from jaxemu._core.checks import checked_covariance, checked_data
from jaxemu._core.names import require_known
from jaxemu._core.ranges import Limit
from jaxemu._io import datasets
from jaxemu.cosmology.background import background_limits, compute_unchecked_comoving_distance
from jaxemu.cosmology.parameters import Cosmology
from jaxemu.likelihoods.background_model import BackgroundModel
from jaxemu.likelihoods.gaussian import GaussianLikelihood
from jaxemu.model import Params

_ROMAN = "hierarc/Data/SNe/RomanWFIRST"
SAMPLES = {
    "pantheon": ("Binned_data/lcparam_DS17f.txt", "Binned_data/sys_DS17f.txt"),
    "union3": ("Union3/lcparam_full.txt", "Union3/mag_covmat.txt"),
    "roman": (f"{_ROMAN}/lcparam_WFIRST_G10.txt", f"{_ROMAN}/sys_WFIRST_G10_0.txt"),
}


@dataclass(frozen=True, eq=False)
class RelativeMagnitudes(BackgroundModel):
    """The magnitudes of all supernovae but the first, less that of the first."""

    z: np.ndarray
    """In the frame of the CMB."""
    z_heliocentric: np.ndarray

    def joint_limits(self, params: Params) -> list[Limit]:
        """The range of the background."""
        return background_limits(self._build_cosmology(params), self.z)

    def predict(self, params: Params) -> Array:
        """The prediction from `complete` parameters."""
        distance = (1 + self.z_heliocentric) * compute_unchecked_comoving_distance(
            self._build_cosmology(params), self.z
        )
        return 5 * jnp.log10(distance[1:] / distance[0])

    def _build_cosmology(self, params: Params) -> Cosmology:
        """Given Omega_m, h and the baryons set only the radiation, so they may be left out."""
        if "Omega_m" not in params:
            return super()._build_cosmology(params)
        given, placeholders = dict(params), {"h": 0.7}
        if "h" not in given or "Omega_b" in given or "omega_b" not in given:
            given.pop("omega_b", None)
            placeholders["Omega_b"] = 0.0
        return self._build_background(given, placeholders).replace(Omega_b=0.0)


def supernovae(name: str = "pantheon") -> GaussianLikelihood:
    """Load the likelihood of a supernova sample.

    Args:
        name: "pantheon" (40 bins), "union3" (22 nodes) or "roman" (40 simulated bins).

    Returns:
        The sample's `hubble_diagram`.

    Raises:
        ValueError: `name` is unknown.
    """
    require_known([name], SAMPLES, "supernova sample")
    table, matrix = (datasets.fetch(f"sn_{name}", file) for file in SAMPLES[name])
    z, z_heliocentric, magnitudes, errors = np.loadtxt(table, usecols=(1, 2, 4, 5)).T
    covariance = np.loadtxt(matrix, skiprows=1).reshape(len(z), -1) + np.diag(errors**2)
    return hubble_diagram(z, magnitudes, covariance, z_heliocentric)


def hubble_diagram(
    z: ArrayLike,
    magnitudes: ArrayLike,
    covariance: ArrayLike,
    z_heliocentric: ArrayLike | None = None,
) -> GaussianLikelihood:
    """Build the likelihood of any standardised magnitudes.

    Args:
        z: At least two positive redshifts, in the frame of the CMB.
        magnitudes: Apparent magnitudes or distance moduli, with the shape of `z`.
        covariance: Of the magnitudes, with shape (z, z).
        z_heliocentric: The observed redshifts, by default `z`.

    Returns:
        A Gaussian likelihood of the magnitudes' differences, which is equivalent to a flat prior on
        the absolute magnitude.

    Raises:
        ValueError: A shape or a value is invalid, or `covariance` is not positive definite.
    """
    z = checked_data("z", z, (np.size(z),))
    if len(z) < 2 or z.min() <= 0:
        raise ValueError("A Hubble diagram needs at least two supernovae, all at z > 0.")
    observed = (
        z if z_heliocentric is None else checked_data("z_heliocentric", z_heliocentric, z.shape)
    )
    magnitudes = checked_data("magnitudes", magnitudes, z.shape)
    matrix = checked_covariance("covariance", covariance, len(z))
    difference_covariance = matrix[1:, 1:] - matrix[:1, 1:] - matrix[1:, :1] + matrix[0, 0]
    model = RelativeMagnitudes(z, observed)
    return GaussianLikelihood(model, magnitudes[1:] - magnitudes[0], difference_covariance)


DATA_SETS = {name: partial(supernovae, name) for name in SAMPLES}
OVERLAPS = [("pantheon", "union3")]
