"""Cluster counts and lensing masses, with the mass function's own error."""

from collections.abc import Hashable
from dataclasses import KW_ONLY, dataclass, replace
from typing import Literal, Self

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.linalg import block_diag
from numpy.typing import ArrayLike

from jaxemu._core.checks import checked_covariance, checked_data, get_shape
from jaxemu._core.dynamic import register_fields_as_leaves
from jaxemu._core.names import require_known
from jaxemu._core.numerics import matmul
from jaxemu._core.static import Tables
from jaxemu._core.tracing import holds_tracers
from jaxemu._core.whitening import Whitening
from jaxemu.cosmology import named
from jaxemu.halos.clusters.counts import ClusterCounts
from jaxemu.likelihoods.base import Likelihood
from jaxemu.likelihoods.poisson import (
    compute_poisson_lognormal_terms,
    compute_saturated_log_likelihood,
)
from jaxemu.model import Params
from jaxemu.priors import Normal, Prior

ErrorTreatment = Literal["marginalise", "sample", "ignore"]

_LOG10_MASS_RANGE = (6, 17)


@register_fields_as_leaves
@dataclass(frozen=True, eq=False)
class MeanMasses(Tables):
    """Measured log10 of the mean mass in Msun/h, in every bin of a survey.

    Args:
        log10_masses: Shape (redshift bin, observable bin), or flat.
        covariance: Of the flattened `log10_masses`.
        Omega_m_slope: How the measurement depends on the cosmology that it assumes.
        assumed_Omega_m: Of that cosmology.
    """

    log10_masses: np.ndarray
    covariance: np.ndarray
    _: KW_ONLY
    Omega_m_slope: float = 0.0
    """d log10(M) / d Omega_m of the measurement, since lensing masses assume a cosmology."""
    assumed_Omega_m: float = 0.3


@dataclass(frozen=True, eq=False)
class ClusterLikelihood(Likelihood):
    """Counts of shape (redshift bin, observable bin), and optionally their mean masses.

    Without `count_covariance` the counts are Poisson, with the model's sample variance; with it
    they are Gaussian. The mass function's error is marginalised analytically, or sampled as the
    unit-normal parameters `hmf_error_1`, `hmf_error_2`, ..., or ignored.

    It is a pytree whose leaves are the measurements, which may be traced.

    Args:
        model: Predicts the counts and the log10 mean masses.
        counts: Non-negative, with the survey's shape or flat.
        masses: Measured mean masses.
        count_covariance: Of the flattened `counts`.
        mass_function_error: "marginalise", "sample" or "ignore".

    Raises:
        ValueError: A shape differs from the survey's, a count is negative, a log10 mass is outside
            [6, 17], or a covariance is not symmetric and positive definite.
    """

    _LEAF_FIELDS = ("counts", "masses", "count_covariance")

    model: ClusterCounts
    counts: np.ndarray
    masses: MeanMasses | None = None
    _: KW_ONLY
    count_covariance: np.ndarray | None = None
    mass_function_error: ErrorTreatment = "marginalise"

    def __post_init__(self) -> None:
        treatments = ("marginalise", "sample", "ignore")
        require_known([self.mass_function_error], treatments, "mass_function_error")
        shape, checked = self.model.survey.shape, vars(self)
        checked["counts"] = checked_data("counts", self.counts, shape)
        size = len(self.counts)
        if not holds_tracers(self.counts) and (self.counts < 0).any():
            raise ValueError(f"counts is negative at entry {np.argmin(self.counts)}")
        if self.count_covariance is not None:
            matrix = checked_covariance("count_covariance", self.count_covariance, size)
            checked["count_covariance"] = matrix
        if self.masses is not None:
            log10_masses = checked_data("log10_masses", self.masses.log10_masses, shape)
            if not holds_tracers(log10_masses) and not _are_masses_valid(log10_masses):
                raise ValueError("log10_masses must be from 6 to 17: they are log10(M / (Msun/h))")
            matrix = checked_covariance("the masses' covariance", self.masses.covariance, size)
            checked["masses"] = replace(self.masses, log10_masses=log10_masses, covariance=matrix)

    @property
    def latent_priors(self) -> dict[str, Prior]:
        """The amplitudes of the error field's modes, if they are sampled."""
        if self.mass_function_error != "sample" or self.model.error_field is None:
            return {}
        return {f"hmf_error_{i + 1}": Normal(0.0, 1.0) for i in range(self.model.error_field.rank)}

    def with_data(self, data: ArrayLike) -> Self:
        """Return a copy with other measurements, which shares the compiled code.

        Args:
            data: The counts, which leaves the masses as they are. Or the counts followed by the
                log10 masses, as the model predicts them. They may be traced, and ln L is then -inf
                if one is invalid.

        Raises:
            ValueError: `data` has another size, or a concrete value is invalid.
        """
        shape, size = get_shape(data), len(self.counts)
        if np.prod(shape) == size:
            return replace(self, counts=data)
        if np.prod(shape) != 2 * size:
            raise ValueError(
                f"data has shape {shape}, but must hold {size} counts, or those and {size} masses."
            )
        counts, log10_masses = checked_data("data", data, shape).reshape(2, size)
        masses = self.masses and replace(self.masses, log10_masses=log10_masses)
        return replace(self, counts=counts, masses=masses)

    def log_likelihood(self, params: Params) -> Array:
        """ln L from `complete` parameters."""
        deviance, log_normalisation = self._compute_terms(params)
        return log_normalisation - deviance / 2

    def _compute_chi2(self, params: Params) -> Array:
        """The deviance from `complete` parameters, without range checks."""
        return self._compute_terms(params)[0]

    def _compute_relative_log_likelihood(self, params: Params) -> Array:
        """ln L relative to a perfect fit with only the measurement errors, without range checks."""
        is_poisson = self.count_covariance is None
        reference = compute_saturated_log_likelihood(self.counts) if is_poisson else 0.0
        mass_covariance = None if self.masses is None else self.masses.covariance
        for matrix in (self.count_covariance, mass_covariance):
            if matrix is not None:
                reference += Whitening.from_covariance(matrix).compute_log_normalisation()
        return self.log_likelihood(params) - reference

    def _compute_terms(self, params: Params) -> tuple[Array, Array]:
        """The deviance and the normalisation in ln L = normalisation - deviance / 2."""
        n = len(self.counts)
        masses = np.empty(0) if self.masses is None else self.masses.log10_masses
        if self.count_covariance is not None:
            mean, covariance = self.moments(params)
            whitening = Whitening.from_covariance(covariance)
            deviance = whitening.compute_chi2(jnp.concatenate([self.counts, masses]) - mean)
            log_normalisation = whitening.compute_log_normalisation()
        else:
            mean, shift, covariance = self._relative_moments(params)
            log_expected, residual = jnp.log(mean[:n]) + shift[:n], masses - mean[n:] - shift[n:]
            deviance, log_normalisation = compute_poisson_lognormal_terms(
                self.counts, log_expected, residual, covariance
            )
        is_valid = jnp.all((self.counts >= 0) & (self.counts < np.inf)) & _are_masses_valid(masses)
        return jnp.where(is_valid, deviance, jnp.inf), jnp.where(is_valid, log_normalisation, 0)

    def _get_structure_key(self) -> Hashable | None:
        is_inherited = self._inherits_methods(ClusterLikelihood)
        return (id(self.model), self.mass_function_error) if is_inherited else None

    def moments(self, params: Params) -> tuple[Array, Array]:
        """Mean and covariance of the counts followed by the log10 masses."""
        n = len(self.counts)
        mean, shift, covariance = self._relative_moments(params)
        scale = jnp.where(np.arange(len(mean)) < n, mean, 1)
        noise = jnp.diag(mean[:n]) if self.count_covariance is None else self.count_covariance
        covariance = scale[:, None] * covariance * scale + jnp.pad(noise, (0, len(mean) - n))
        return mean + scale * shift, covariance

    def _relative_moments(self, params: Params) -> tuple[Array, Array, Array]:
        """The prediction, its shift by the latents, and its covariance but for count noise.

        The last two are fractional for the counts.
        """
        n, model_params = len(self.counts), self.model_params(params)
        mean = self.model.predict(model_params)
        if self.count_covariance is None:
            covariance = self.model.sample_variance(model_params)
        else:
            covariance = jnp.zeros((n, n))
        if self.masses is None:
            mean = mean[:n]
        else:
            change = (
                named.cosmology_of(params, self.model.cosmology).Omega_m
                - self.masses.assumed_Omega_m
            )
            mean -= (np.arange(2 * n) >= n) * self.masses.Omega_m_slope * change
            covariance = block_diag(covariance, self.masses.covariance)
        shift = jnp.zeros_like(mean)
        if self.mass_function_error != "ignore":
            response = self.model.error_response(model_params)[: len(mean)]
            if self.mass_function_error == "sample":
                shift = matmul(response, jnp.array([params[name] for name in self.latent_priors]))
            else:
                covariance += matmul(response, response.T)
        return mean, shift, covariance


def _are_masses_valid(log10_masses: np.ndarray) -> np.bool_:
    low, high = _LOG10_MASS_RANGE
    return ((log10_masses >= low) & (log10_masses <= high)).all()
