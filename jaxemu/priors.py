"""Priors. Each one-dimensional kind has a map from the real line, for samplers.

They are pytrees, and their parameters may be traced. Invalid traced parameters give a log-density
of -inf, and NaN elsewhere.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import jax.numpy as jnp
import numpy as np
import scipy
from jax import Array
from jax.scipy.special import ndtr, ndtri

from jaxemu._core.checks import checked_covariance
from jaxemu._core.dynamic import register_fields_as_leaves
from jaxemu._core.numerics import Scalar, Values, namespace
from jaxemu._core.static import Tables
from jaxemu._core.tracing import holds_tracers

if TYPE_CHECKING:
    from numpyro.distributions import Distribution

_LOG_SQRT_2PI = math.log(2 * math.pi) / 2
_MIN_MASS = 1e-3


@register_fields_as_leaves
@dataclass(frozen=True)
class Uniform(Tables):
    """A flat prior.

    Args:
        low: The finite lower bound.
        high: The finite upper bound.

    Raises:
        ValueError: Concrete bounds are not finite and increasing.
    """

    low: float
    high: float

    def __post_init__(self) -> None:
        _convert_concrete_fields(self)
        if not holds_tracers(self) and not self._is_valid:
            raise ValueError(f"a flat prior needs finite bounds in increasing order, not {self}")

    @property
    def precision(self) -> float:
        """What the prior adds to a Fisher matrix."""
        return 0.0

    def mass_within(self, low: float, high: float) -> Scalar:
        """The probability between two values."""
        density, xp = self._density, namespace(self.low, self.high, low, high)
        overlap = xp.minimum(high, density.high) - xp.maximum(low, density.low)
        return xp.maximum(overlap, 0) / (self.high - self.low)

    def log_prob(self, x: Scalar) -> Array:
        """The normalised log-density."""
        return self._density.log_prob(x)

    def from_real_line(self, u: Array) -> Array:
        """The parameter at the same quantile as a unit-normal `u`."""
        return self._density.from_real_line(u)

    def to_real_line(self, x: np.ndarray) -> np.ndarray:
        """The inverse of `from_real_line`, for concrete values."""
        return _compute_normal_score(x - self.low, self.high - x)

    def to_numpyro(self) -> Distribution:
        """The same distribution in NumPyro."""
        from numpyro import distributions

        return distributions.Uniform(self.low, self.high)

    @property
    def _is_valid(self) -> Any:
        return (-math.inf < self.low) & (self.low < self.high) & (self.high < math.inf)

    @property
    def _density(self) -> _FlatDensity:
        low = _mask_invalid(self.low, self._is_valid)
        return _FlatDensity(low, self.high, _compute_log(self.high - self.low))


@register_fields_as_leaves
@dataclass(frozen=True)
class Normal(Tables):
    """A Gaussian prior, truncated if `low` or `high` is given.

    Args:
        mean: Before truncation.
        std: The standard deviation before truncation.
        low: The lower bound.
        high: The upper bound.

    Raises:
        ValueError: For concrete values, `mean` is not finite, `std` is not positive, or the bounds
            hold less than 0.1% of the probability.
    """

    mean: float
    std: float
    low: float = -math.inf
    high: float = math.inf

    def __post_init__(self) -> None:
        _convert_concrete_fields(self)
        if not holds_tracers(self.mean, self.std) and not self._has_valid_moments:
            raise ValueError(f"a Gaussian prior needs a finite mean and a positive std, not {self}")
        if not holds_tracers(self) and not self._compute_mass(self.low, self.high) > _MIN_MASS:
            raise ValueError(f"the bounds of {self} hold less than 0.1% of its probability")

    @property
    def precision(self) -> Scalar:
        """What the prior adds to a Fisher matrix."""
        return _mask_invalid(self.std**-2, self._has_valid_moments)

    def mass_within(self, low: float, high: float) -> Scalar:
        """The probability between two values."""
        xp = namespace(self.low, self.high, low, high)
        overlap = self._compute_mass(xp.maximum(low, self.low), xp.minimum(high, self.high))
        return _mask_invalid(
            overlap / self._compute_mass(self.low, self.high), self._has_valid_moments
        )

    def log_prob(self, x: Scalar) -> Array:
        """The normalised log-density."""
        return self._density.log_prob(x)

    def from_real_line(self, u: Array) -> Array:
        """The parameter at the same quantile as a unit-normal `u`."""
        return self._density.from_real_line(u)

    def to_real_line(self, x: np.ndarray) -> np.ndarray:
        """The inverse of `from_real_line`, for concrete values."""
        low, high = ((bound - self.mean) / self.std for bound in (self.low, self.high))
        z = (x - self.mean) / self.std
        if math.isinf(low) and math.isinf(high):
            return z
        cdf = scipy.special.ndtr
        return _compute_normal_score(cdf(z) - cdf(low), cdf(-z) - cdf(-high))

    def to_numpyro(self) -> Distribution:
        """The same distribution in NumPyro."""
        from numpyro import distributions

        low, high = (None if is_unbounded(x) else x for x in (self.low, self.high))
        return distributions.TruncatedNormal(self.mean, self.std, low=low, high=high)

    @property
    def _has_valid_moments(self) -> Any:
        return (self.std > 0) & (self.std < math.inf) & (abs(self.mean) < math.inf)

    @property
    def _density(self) -> _GaussianDensity | _TruncatedDensity:
        mass = self._compute_mass(self.low, self.high)
        mean = _mask_invalid(self.mean, self._has_valid_moments & (mass > _MIN_MASS))
        gaussian = _GaussianDensity(mean, self.std, _LOG_SQRT_2PI + _compute_log(self.std * mass))
        if is_unbounded(self.low) and is_unbounded(self.high):
            return gaussian
        tails = self._compute_cdf(self.low), self._compute_cdf(self.high, sign=-1)
        return _TruncatedDensity(gaussian, self.low, self.high, mass, *tails)

    def _compute_mass(self, low: Scalar, high: Scalar) -> Scalar:
        mass = self._compute_cdf(high) - self._compute_cdf(low)
        return mass * (mass > 0)

    def _compute_cdf(self, bound: Scalar, sign: int = 1) -> Scalar:
        """The untruncated probability below `bound`, or above it if `sign` is -1."""
        if namespace(bound, self.mean, self.std) is np:
            return math.erfc(sign * (self.mean - bound) / self.std / math.sqrt(2)) / 2
        is_infinite = jnp.isinf(bound)  # Its derivative would be 0 * inf.
        score = sign * (jnp.where(is_infinite, 0, bound) - self.mean) / self.std
        return jnp.where(is_infinite, sign * bound > 0, ndtr(score))


Prior = Uniform | Normal


@register_fields_as_leaves
@dataclass(frozen=True, eq=False)
class JointNormal(Tables):
    """A Gaussian prior of several parameters.

    Args:
        means: By parameter name.
        covariance: Shape (parameter, parameter), in the order of `means`.

    Raises:
        ValueError: `covariance` has another shape, or is not symmetric and positive definite.
    """

    means: Mapping[str, float]
    covariance: np.ndarray

    def __post_init__(self) -> None:
        name = f"the covariance of {', '.join(self.means)}"
        vars(self)["covariance"] = checked_covariance(name, self.covariance, len(self.means))

    @property
    def marginals(self) -> dict[str, Normal]:
        """The prior of each parameter alone."""
        rows = zip(self.means.items(), self._stds, strict=True)
        return {name: Normal(mean, std) for (name, mean), std in rows}

    @property
    def correlation(self) -> Values:
        """The covariance in units of the standard deviations."""
        stds = self._stds
        return self.covariance / (stds[:, None] * stds)

    @property
    def _stds(self) -> np.ndarray:
        xp = namespace(self.covariance)
        return xp.sqrt(xp.diag(self.covariance))


def is_unbounded(bound: Scalar) -> bool:
    """Whether `bound` is concrete and infinite."""
    return not holds_tracers(bound) and math.isinf(bound)


class _FlatDensity(NamedTuple):
    """The densities hold precomputed constants, and work elementwise on stacked priors."""

    low: Any
    high: Any
    log_norm: Any

    def log_prob(self, x: Scalar) -> Array:
        return jnp.where((x >= self.low) & (x <= self.high), -self.log_norm, -jnp.inf)

    def from_real_line(self, u: Array) -> Array:
        return jnp.clip(self.low + (self.high - self.low) * ndtr(u), self.low, self.high)


class _GaussianDensity(NamedTuple):
    mean: Any
    std: Any
    log_norm: Any

    def log_prob(self, x: Scalar) -> Array:
        score = (x - self.mean) / self.std
        return jnp.where(jnp.isnan(score), -jnp.inf, -(score**2) / 2 - self.log_norm)

    def from_real_line(self, u: Array) -> Array:
        return self.mean + self.std * u


class _TruncatedDensity(NamedTuple):
    gaussian: _GaussianDensity
    low: Any
    high: Any
    mass: Any
    mass_below: Any
    mass_above: Any

    def log_prob(self, x: Scalar) -> Array:
        return jnp.where((x >= self.low) & (x <= self.high), self.gaussian.log_prob(x), -jnp.inf)

    def from_real_line(self, u: Array) -> Array:
        # Equal quantiles, counted from the nearer end so that float32 resolves both tails.
        side, tail = jnp.where(u < 0, 1, -1), jnp.where(u < 0, self.mass_below, self.mass_above)
        quantile = jnp.maximum(tail + self.mass * ndtr(side * u), 1e-30)
        return jnp.clip(self.gaussian.from_real_line(side * ndtri(quantile)), self.low, self.high)


def _convert_concrete_fields(prior: Prior) -> None:
    """Store concrete scalars of any type as Python floats, which stay on the host."""
    for name in ("mean", "std", "low", "high"):
        if isinstance(value := vars(prior).get(name), Array | np.ndarray | np.generic):
            if np.ndim(value):
                raise ValueError(f"A prior's {name} must be a scalar, not of shape {value.shape}.")
            vars(prior)[name] = value if holds_tracers(value) else float(value)


def _mask_invalid(value: Scalar, is_valid: Any) -> Scalar:
    if namespace(is_valid) is np:
        return value if is_valid else math.nan
    return jnp.where(is_valid, value, jnp.nan)


def _compute_log(value: Scalar) -> Scalar:
    return math.log(value) if namespace(value) is np else jnp.log(value)


def _compute_normal_score(below: np.ndarray, above: np.ndarray) -> np.ndarray:
    """The unit normal that has the same odds of lying `below` and `above`, but is finite."""
    tail = np.maximum(np.minimum(below, above) / (below + above), 1e-30)
    return np.sign(above - below) * scipy.special.ndtri(tail)
