"""What every likelihood is: a model plus data."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import is_dataclass, replace
from functools import cached_property
from typing import Any, Self

import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from jaxemu._core.checked_methods import add_range_checks, call_unchecked
from jaxemu._core.checks import checked_data
from jaxemu._core.dynamic import Dynamic
from jaxemu._core.foreign_names import FOREIGN_NAMES
from jaxemu._core.frozen import freeze
from jaxemu._core.names import require_known
from jaxemu._core.numerics import Scalar, Values, as_float
from jaxemu._core.ranges import Limit, Ranges, jit_with_range_checks
from jaxemu._core.whitening import Whitening
from jaxemu.model import Model, Params, convert_to_params, select_params
from jaxemu.priors import Prior


class Likelihood(Dynamic, ABC):
    """A normalised log-likelihood of named parameters.

    A subclass is a frozen dataclass that defines `log_likelihood` and `moments`. Range checks are
    added to both, so it need not write any.
    """

    model: Model

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        add_range_checks(cls, "log_likelihood", density=True)
        add_range_checks(cls, "moments")

    @property
    def latent_priors(self) -> Mapping[str, Prior]:
        """Nuisance parameters that bring their own priors, and vary unless they are fixed."""
        return {}

    @property
    def ranges(self) -> Ranges:
        """Every parameter that the likelihood takes, with its valid range."""
        return self._latent_and_model_ranges

    @property
    def ignored_names(self) -> Collection[str]:
        """Valid parameters that are accepted but have no effect, such as `n_s` for BAO."""
        return self.model.ignored_names

    @abstractmethod
    def log_likelihood(self, params: Params) -> Array:
        """ln L from `complete` parameters. Calling the likelihood also fills in defaults.

        Raises:
            OutOfRangeError: A concrete value is out of range. Traced values give -inf.
        """

    @abstractmethod
    def moments(self, params: Params) -> tuple[Array, Values]:
        """Mean and covariance of the data at `complete` parameters, for Fisher matrices.

        Raises:
            OutOfRangeError: A concrete value is out of range. Traced values give NaN.
        """

    def with_data(self, data: ArrayLike) -> Self:
        """Return a copy with other data. The default replaces a dataclass field named `data`.

        Args:
            data: The whole data vector. It may be traced.

        Raises:
            TypeError: The likelihood has no such field, and does not override this method.
        """
        if not (is_dataclass(self) and "data" in self.__dataclass_fields__):
            raise TypeError(
                f"{type(self).__name__} has no dataclass field named data. Define its with_data."
            )
        return replace(self, data=data)  # ty: ignore[invalid-argument-type]

    def _compute_chi2(self, params: Params) -> Array:
        """`compute_chi2` from `complete` parameters, without range checks.

        The default is -2 ln L relative to the mode of a Gaussian with the covariance of `moments`.
        """
        covariance = self.moments(params)[1]
        log_determinant = jnp.linalg.slogdet(2 * np.pi * as_float(covariance))[1]
        return -2 * self.log_likelihood(params) - log_determinant

    def _compute_relative_log_likelihood(self, params: Params) -> Array:
        """`compute_relative_log_likelihood` from `complete` parameters, without range checks."""
        with suppress(NotImplementedError, TypeError):  # Only Fisher matrices require moments.
            if isinstance(self.moments(params)[1], np.ndarray):  # A constant covariance.
                return -self._compute_chi2(params) / 2
        return self.log_likelihood(params)

    def entries_in_use(self, vector: ArrayLike, size: int) -> np.ndarray:
        """Of a whole data `vector`, the `size` entries that `moments` describes."""
        return checked_data("the vector", vector, (size,))

    def model_params(self, params: Params) -> dict[str, Scalar]:
        """The entries of `params` that the model takes."""
        ranges = self.model.ranges
        return {name: value for name, value in params.items() if name in ranges}

    def predict_mock_data(self, params: Params) -> np.ndarray:
        """The model's prediction at `params`, which may hold other likelihoods' parameters too."""
        params, ranges = convert_to_params(params), self.model.ranges
        for name in params:  # Dropping `w` would silently leave w0 at its default.
            entry = FOREIGN_NAMES.get(name)
            if entry and entry.target in ranges and entry.target not in params:
                require_known([name], ranges, "parameter")
        return np.asarray(self.model(self.model_params(params)), float)

    def complete(self, params: Params) -> dict[str, Scalar]:
        """Check names and shapes, and fill in the defaults. Other latents default to 0."""
        params = select_params(params, self.ranges, self.ignored_names)
        latents = {name: as_float(params.get(name, 0.0)) for name in self.latent_priors}
        return latents | self.model.complete(self.model_params(params))

    def limits(self, params: Params) -> list[Limit]:
        """All that `params` must satisfy."""
        return self.model.limits(self.model_params(self.complete(params)))

    @jit_with_range_checks(lambda self, params: self.limits(params), density=True)
    def __call__(self, params: Params) -> Array:
        """ln L at a dict of scalars, or at a `Cosmology`. Use `jax.vmap` for a batch.

        Raises:
            OutOfRangeError: A concrete value is out of range. Traced values give -inf.
            ValueError: A parameter is unknown, missing or not a scalar.
        """
        return call_unchecked(self.log_likelihood, self.complete(params))

    def compute_chi2(self, params: Params) -> Array:
        """Compute the goodness of fit, which is 0 where the prediction equals the data.

        Args:
            params: Scalar parameters. Use `jax.vmap` for a batch.

        Returns:
            Chi-squared for Gaussian data, and the deviance otherwise. It excludes the priors and
            the normalisation of ln L, including a determinant that depends on `params`.

        Raises:
            OutOfRangeError: A concrete value is out of range. Traced values give inf.
        """
        return -2 * self._compute_negative_half_chi2(params)

    @jit_with_range_checks(lambda self, params: self.limits(params), density=True)
    def compute_relative_log_likelihood(self, params: Params) -> Array:
        """Compute ln L without the constant part of its normalisation.

        Args:
            params: Scalar parameters. Use `jax.vmap` for a batch.

        Returns:
            `-compute_chi2(params) / 2`, plus any determinant that depends on `params`.

        Raises:
            OutOfRangeError: A concrete value is out of range. Traced values give -inf.
        """
        return call_unchecked(self._compute_relative_log_likelihood, self.complete(params))

    @jit_with_range_checks(lambda self, params: self.limits(params), density=True)
    def _compute_negative_half_chi2(self, params: Params) -> Array:
        return -call_unchecked(self._compute_chi2, self.complete(params)) / 2

    def _inherits_methods(self, base: type) -> bool:
        """Whether a subclass of `base` adds no attribute or method that could read the data.

        Only then are the data leaves: a user's code may apply NumPy to them while it is traced.
        """
        methods = ("log_likelihood", "moments", "complete", "limits", "_compute_chi2")
        own_fields = self.__getstate__().keys() - base.__dataclass_fields__.keys()  # ty: ignore[missing-attribute]
        return own_fields <= {"_error_reference"} and all(
            getattr(type(self), name) is getattr(base, name) for name in methods
        )

    def _whiten_columns(self, columns: Values, covariance: Values) -> Values:
        """Whiten `columns` (entry in use, column) by the `covariance` that `moments` returned."""
        return Whitening.from_covariance(covariance).whiten(columns.T).T

    def _drop_data(self) -> Self:
        """An equivalent for `limits` and `moments`, which may skip the algebra on the data."""
        return self

    @cached_property
    def _latent_and_model_ranges(self) -> Ranges:
        """Cached under a private name, so that an override of `ranges` can call `super()`."""
        latents = {name: (prior.low, prior.high) for name, prior in self.latent_priors.items()}
        return freeze({**latents, **self.model.ranges})

    @property
    def _covered_parts(self) -> tuple[Model]:
        return (self.model,)

    def _get_call_limits(self, params: Params) -> list[Limit]:
        return self.limits(params)
