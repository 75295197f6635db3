"""Gaussian likelihoods."""

from collections.abc import Callable, Hashable, Mapping
from copy import copy
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, Self

import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from jaxemu._core.checks import checked_covariance, checked_data, checked_mask, get_shape
from jaxemu._core.dynamic import convert_leaves, hash_array
from jaxemu._core.frozen import freeze
from jaxemu._core.numerics import Scalar, Values, multiply_matrices, namespace
from jaxemu._core.ranges import Ranges
from jaxemu._core.tracing import holds_tracers
from jaxemu._core.whitening import Whitening
from jaxemu.likelihoods.base import Likelihood
from jaxemu.likelihoods.projection import ProjectedData, Projection
from jaxemu.model import Model, Params


@dataclass(frozen=True, eq=False)
class GaussianLikelihood(Likelihood):
    """Any model's prediction against `data` with a fixed `covariance`.

    It is a pytree whose leaf is `data`. Likelihoods that differ only in their data share their
    compiled code. The model, the data and the covariance may be traced.

    Args:
        model: Its flattened prediction is the mean.
        data: Shape (entry,), or that of the prediction.
        covariance: Shape (entry, entry).
        mask: Boolean, with the shape of `data`. The default keeps every entry.
        model_error: Whether to add the covariance of the model's own error.
        marginalise: The prior std of each linear parameter to integrate out.

    Raises:
        ValueError: The shapes disagree, a value is not finite, the covariance is not symmetric and
            positive definite, or a parameter in `marginalise` is not linear.
    """

    _LEAF_FIELDS = ("data",)
    _error_reference = None  # The data at which the model's error is taken, if not `data`.

    model: Model
    data: np.ndarray
    covariance: np.ndarray
    mask: np.ndarray | None = None
    """True for the entries to use. The covariance is cut first, and inverted after."""
    model_error: bool = True
    """Add the covariance of the model's own error, such as an emulator's, if it states one."""
    marginalise: Mapping[str, float] = field(default_factory=dict)
    """Linear parameters to integrate out, each with the std of its Gaussian prior about 0."""

    def __post_init__(self) -> None:
        data = checked_data("data", self.data, get_shape(self.data))
        covariance = checked_covariance("covariance", self.covariance, len(data))
        mask = (
            np.ones(len(data), bool) if self.mask is None else checked_mask(self.mask, data.shape)
        )
        if not mask.any():
            raise ValueError("mask keeps no entry")
        vars(self).update(data=data, covariance=covariance, mask=mask)
        for name, std in self.marginalise.items():
            if self.model.template(name) is None or not 0 < std < np.inf:
                raise ValueError(
                    f"To marginalise {name}, it must only scale a fixed vector and have std > 0."
                )

    @property
    def ranges(self) -> Ranges:
        """The model's parameters, but for those that are marginalised."""
        return self._unmarginalised_ranges

    @cached_property
    def log_normalisation(self) -> Scalar:
        """ln L + chi^2 / 2."""
        xp = namespace(whitening := self.whitening)
        total = xp.sum(xp.log(xp.diag(whitening) / np.sqrt(2 * np.pi)))
        return float(total) if xp is np else total

    @cached_property
    def whitening(self) -> Values:
        """The matrix that gives the entries in use a unit covariance."""
        if (template := self._template) is not self:
            return template.whitening
        return Whitening.from_covariance(self._kept_covariance).compute_matrix()

    def log_likelihood(self, params: Params) -> Array:
        """ln L from `complete` parameters."""
        residuals, data = self._compute_residuals(params)
        return data.max_log_likelihood - jnp.sum(residuals**2) / 2

    def _compute_chi2(self, params: Params) -> Array:
        residuals, data = self._compute_residuals(params)
        return data.min_chi2 + jnp.sum(residuals**2)

    def _compute_relative_log_likelihood(self, params: Params) -> Array:
        """-chi^2 / 2 from `complete` parameters, unless a subclass has another distribution."""
        if type(self).log_likelihood is GaussianLikelihood.log_likelihood:
            return -self._compute_chi2(params) / 2
        return self.log_likelihood(params) - self.log_normalisation

    def moments(self, params: Params) -> tuple[Array, Values]:
        """The prediction and the covariance of the entries in use."""
        return self._predict(params), self._kept_covariance

    def entries_in_use(self, vector: ArrayLike, size: int) -> np.ndarray:
        """Of a whole data `vector`, the entries that the mask keeps."""
        return super().entries_in_use(vector, self._entry_count)[self.mask]

    def with_data(self, data: ArrayLike) -> Self:
        """Return a copy with other data, which shares the whitening and the compiled code.

        The covariance of the model's error stays the one at the original data. A subclass that
        overrides `log_likelihood` or adds fields is rebuilt by `replace`, and compiles again.

        Args:
            data: The whole vector, masked entries included. It may be traced, as under `jax.vmap`
                over mock vectors, and ln L is then -inf if an entry in use is not finite.

        Raises:
            ValueError: `data` has another size, or a concrete entry is not finite.
        """
        shape, size = get_shape(data), self._entry_count
        if np.prod(shape) != size:
            raise ValueError(
                f"data has shape {shape}, but the likelihood has {size} entries."
                " Use jax.vmap for a batch of vectors."
            )
        data = checked_data("data", data, shape)
        if self._skeleton.is_static:
            return self._rebuild({"data": data}, self._get_error_reference())
        return self._replace_leaves(data=data)

    def replace(self, **changes: Any) -> Self:
        """A copy with another `model`, other `data` or other options."""
        return self._rebuild(changes, None if "data" in changes else self._error_reference)

    def recentred(self, params: Params) -> Self:
        """With the model's own prediction at `params` as noiseless data, for a forecast."""
        return self.replace(data=self.predict_mock_data(params).ravel())

    def _rebuild(self, changes: Mapping[str, Any], error_reference: Values | None) -> Self:
        other = copy(self)  # Subclasses have constructors of their own.
        vars(other)["_error_reference"] = error_reference
        given = {entry.name: getattr(self, entry.name) for entry in fields(GaussianLikelihood)}
        GaussianLikelihood.__init__(other, **given | dict(changes))
        return other

    def _compute_residuals(self, params: Params) -> tuple[Array, ProjectedData]:
        """The whitened residuals within the model's subspace, and the projected data."""
        coordinates, projection = self._template._reduced
        data = convert_leaves(self._arrays)
        return projection.compute_residuals((coordinates or self._predict)(params), data), data

    def _predict(self, params: Params) -> Array:
        prediction, size = self.model.predict(params).ravel(), self._entry_count
        if prediction.size != size:
            raise ValueError(
                f"The model predicts {prediction.size} numbers, but there are {size} data"
            )
        return prediction[self.mask]

    def _get_error_reference(self) -> np.ndarray:
        return self.data if self._error_reference is None else self._error_reference

    def _get_structure_key(self) -> Hashable | None:
        if not self._inherits_methods(GaussianLikelihood):
            return None
        arrays = (
            hash_array(np.asarray(x)) for x in (self.covariance, self.mask, self._error_modes)
        )
        return id(self.model), self.model_error, tuple(self.marginalise.items()), *arrays

    def _get_template_state(self) -> dict[str, Any]:
        reference = self._get_error_reference()
        return super()._get_template_state() | {
            "_error_modes": self._error_modes,
            "_error_reference": None if holds_tracers(reference) else reference,
        }

    def _compute_arrays(self) -> ProjectedData:
        return self._template._reduced[1].project_data(self.data[self.mask])

    def _restore_fields(self, arrays: Any) -> dict[str, Any]:
        return {}

    def _whiten_columns(self, columns: Values, covariance: Values) -> Values:
        if type(self).moments is not GaussianLikelihood.moments:
            return super()._whiten_columns(columns, covariance)
        return multiply_matrices(self.whitening, columns)  # It was factorised in float64.

    def _drop_data(self) -> Self:
        return self._skeleton.combine(None)

    @property
    def _entry_count(self) -> int:
        return len(self.covariance)

    @property
    def _template(self) -> Self:
        """The instance that caches all that is independent of the data."""
        is_template = self.data is None and "_skeleton" not in vars(self)
        return self if is_template else self._skeleton.template

    @cached_property
    def _unmarginalised_ranges(self) -> Ranges:
        return freeze({n: x for n, x in super().ranges.items() if n not in self.marginalise})

    @cached_property
    def _error_modes(self) -> Values:
        """U (rank, entry), where U^T U joins the covariance: templates and the model's error."""
        rows: list[Any] = [np.empty((0, self._entry_count))]
        rows += [std * self.model.template(name) for name, std in self.marginalise.items()]  # ty: ignore[unsupported-operator]
        if self.model_error:
            rows.append(self.model.error_modes(self._get_error_reference()))
        rows = [row for row in rows if row is not None]
        return namespace(*rows).vstack(rows)

    @cached_property
    def _kept_covariance(self) -> Values:
        if (template := self._template) is not self:
            return template._kept_covariance
        modes = self._error_modes[:, self.mask]
        return self.covariance[self.mask][:, self.mask] + multiply_matrices(modes.T, modes)

    @cached_property
    def _reduced(self) -> tuple[Callable[[Params], Array] | None, Projection]:
        """The model's coordinates, if it has a subspace, and chi-squared in them."""
        covariance = self._kept_covariance
        is_concrete = isinstance(covariance, np.ndarray) and not holds_tracers(self.model)
        subspace = self.model.subspace(covariance, np.asarray(self.mask)) if is_concrete else None
        basis, coordinates = subspace or (None, None)
        return coordinates, Projection.from_basis(self.whitening, self.log_normalisation, basis)
