"""A mass function against simulations: sections 4, 5 and Appendix A of McClintock et al. (2019)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
import scipy
from jax import Array

from jaxemu._core.static import Tables
from jaxemu._core.whitening import Whitening
from jaxemu.cosmology.parameters import Cosmology
from jaxemu.halos.calibration.simulations import Box
from jaxemu.halos.mass_functions.base import MassFunction
from jaxemu.halos.mass_functions.error_field import residual_rms
from jaxemu.halos.peaks import peaks


@dataclass(frozen=True, eq=False)
class Residuals(Tables):
    """A mass function against simulations, as `compare` returns it.

    The properties are dimensionless, and have an entry for every bin of every box.
    """

    boxes: Sequence[Box]
    """The simulations, with only the bins that are compared."""
    predictions: Sequence[np.ndarray]
    """For each box, the predicted counts with shape (bins,)."""
    heights: Sequence[np.ndarray]
    """For each box, the peak heights with shape (bins,)."""
    model_errors: Sequence[np.ndarray] | None = None
    """For each box, the prediction's stated fractional rms with shape (bins,)."""

    def column(self, name: str) -> np.ndarray:
        """A field of the boxes, such as "z", "mean_mass" or "counts"."""
        return np.concatenate([getattr(box, name) for box in self.boxes])

    @property
    def nu(self) -> np.ndarray:
        """Peak heights."""
        return np.concatenate(self.heights)

    @property
    def fractional(self) -> np.ndarray:
        """R = measured / predicted - 1."""
        return self.column("counts") / np.concatenate(self.predictions) - 1

    @property
    def noise(self) -> np.ndarray:
        """The simulations' error of R."""
        variances = np.concatenate([np.diag(box.covariance) for box in self.boxes])
        return np.sqrt(variances) / np.concatenate(self.predictions)

    @property
    def chi(self) -> np.ndarray:
        """R over its total error: Eq. 17."""
        return self.fractional / np.hypot(self.noise, np.concatenate(self._model_errors))

    @property
    def weighted_error(self) -> float:
        """The paper's metric: the inverse-variance weighted mean of |R|."""
        return float(np.average(np.abs(self.fractional), weights=self.noise**-2))

    def snapshots(self) -> list[tuple[float, np.ndarray, np.ndarray, np.ndarray, np.ndarray]]:
        """For each snapshot of each box: z, R, its noise covariance, nu and the model's error."""
        snapshots = []
        rows = zip(self.boxes, self.predictions, self.heights, self._model_errors, strict=True)
        for box, predicted, nu, error in rows:
            noise = box.covariance / np.outer(predicted, predicted)
            for z in np.unique(box.z):
                mask = box.z == z
                R = box.counts[mask] / predicted[mask] - 1
                snapshots.append((float(z), R, noise[np.ix_(mask, mask)], nu[mask], error[mask]))
        return snapshots

    def chi2_by_redshift(self) -> dict[float, tuple[float, int]]:
        """Eq. 20 summed over the boxes, and its number of bins."""
        totals: dict[float, tuple[float, int]] = {}
        for z, R, noise, _, error in self.snapshots():
            chi2, bins = totals.get(z, (0.0, 0))
            whitening = Whitening.from_covariance(noise + np.diag(error**2))
            totals[z] = chi2 + float(whitening.compute_chi2(R)), bins + len(R)
        return totals

    def summary(self) -> dict[str, Any]:
        """The headline figures, as plain Python."""
        return {
            "bins": len(self.nu),
            "weighted_error": self.weighted_error,
            "mean_squared_chi": float(np.mean(self.chi**2)),
            "chi2_per_bin": float(
                sum(x for x, _ in self.chi2_by_redshift().values()) / len(self.nu)
            ),
            "beyond_3_sigma": int(np.sum(np.abs(self.chi) > 3)),
        }

    def with_model(self, coefficients: np.ndarray) -> Self:
        """With the errors of Eq. 14."""
        pairs = zip(self.heights, self.boxes, strict=True)
        errors = [np.asarray(residual_rms(coefficients, nu, box.z)) for nu, box in pairs]
        return replace(self, model_errors=errors)

    @property
    def _model_errors(self) -> Sequence[np.ndarray]:
        return [0 * nu for nu in self.heights] if self.model_errors is None else self.model_errors


def compare(mass_function: MassFunction, boxes: Sequence[Box]) -> Residuals:
    """Compare a mass function with simulations, in the bins that have more than 20 halos.

    Args:
        mass_function: Of M200m.
        boxes: The simulations.

    Returns:
        The residuals of those bins.

    Raises:
        OutOfRangeError: A box's cosmology, masses or redshifts are outside the mass function's
            range.
        ValueError: The mass function has another mass definition.
    """
    if mass_function.mass_definition != "200m":
        raise ValueError(f"The boxes count M200m, not M{mass_function.mass_definition}.")
    selected_boxes, scale = (
        [box.well_filled() for box in boxes],
        jax.tree_util.Partial(_compute_heights_and_errors, mass_function),
    )
    tables = [
        box.tabulate(scale, np.log(box.M_low * box.M_high)[:, None] / 2) for box in selected_boxes
    ]
    heights, errors = ([table[i][:, 0] for table in tables] for i in range(2))
    return Residuals(
        selected_boxes,
        [box.predicted_counts(mass_function) for box in selected_boxes],
        heights,
        errors,
    )


def fit_residual_model(residuals: Residuals) -> np.ndarray:
    """Maximise Eq. 16 for (A_R, b_R, c_R, d_R), on top of any errors that `residuals` has."""
    z, R, noise, nu, known_errors = _pad_snapshots(residuals)

    def coefficients(x: Array) -> Array:
        return jnp.concatenate([jnp.exp(x[:1]), x[1:]])

    @jax.jit
    @jax.value_and_grad
    def loss(x: Array) -> Array:
        variance = known_errors**2 + (nu > 0) * residual_rms(coefficients(x), nu, z[:, None]) ** 2
        covariance = noise + variance[..., None] * np.eye(nu.shape[1])
        return -jnp.sum(jax.scipy.stats.multivariate_normal.logpdf(R, 0 * R, covariance))

    start = np.array([np.log(1e-3), -2.0, 0.3, 0.0])
    best = scipy.optimize.minimize(loss, start, jac=True, method="L-BFGS-B")
    return np.asarray(coefficients(best.x))


def field_widening(residuals: Residuals) -> float:
    """The likeliest factor, from 1 to 30, on stated errors that are correlated as in Eq. 18."""
    import tinygp

    correlation = tinygp.kernels.ExpSquared(np.sqrt(0.5))
    field = tinygp.kernels.Custom(lambda p, q: p[1] * q[1] * correlation.evaluate(p[0], q[0]))

    @jax.jit
    @partial(jax.vmap, in_axes=(None, 0, 0, 0, 0))
    def log_probability(factor: Array, R: Array, noise: Array, nu: Array, rms: Array) -> Array:
        points = jnp.stack([nu, factor * rms], axis=1)
        process = tinygp.GaussianProcess(field, points, noise=tinygp.noise.Dense(noise))
        return process.log_probability(R)

    factors, snapshots = np.geomspace(1, 30, 36), _pad_snapshots(residuals)[1:]
    return factors[np.argmax([log_probability(factor, *snapshots).sum() for factor in factors])]


def _pad_snapshots(residuals: Residuals) -> list[np.ndarray]:
    """`snapshots` as arrays. The padding has nu = 0 and unit noise, so it adds only a constant."""
    snapshots = residuals.snapshots()
    size = max(len(snapshot[1]) for snapshot in snapshots)
    z, R, noise, nu, error = (
        np.array([np.pad(s[i], (0, size - len(s[1]))) if i else s[i] for s in snapshots])
        for i in range(5)
    )
    return [z, R, noise + (nu == 0)[..., None] * np.eye(size), nu, error]


def _compute_heights_and_errors(
    hmf: MassFunction, c: Cosmology, log_M: Array, z: Array
) -> tuple[Array, Array]:
    if hmf.error_field is None:
        heights = peaks(c, log_M, z).height
        return heights, 0 * heights
    return hmf._compute_error_scale(c, log_M, z)
