"""What every model is: a pure function from named parameters to an array."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Generator, Iterable, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import singledispatch
from types import MappingProxyType
from typing import Any, NamedTuple

import jax
import jax.core
import numpy as np
from jax import Array

from jaxemu._core.batching import in_chunks, map_over_arrays
from jaxemu._core.checked_methods import add_range_checks, call_unchecked, suspend_range_checks
from jaxemu._core.names import require_known
from jaxemu._core.numerics import Scalar, Values, as_float
from jaxemu._core.packing import Packed, convert_sequence
from jaxemu._core.ranges import (
    ARGUMENT_CONVERTERS,
    Limit,
    Ranges,
    are_constraints_satisfied,
    enforce_concrete,
    limits_of,
    nan_unless,
)
from jaxemu._core.static import Static, jit_with_lru_cache

Params = Mapping[str, Scalar]

_COMPILATION_CACHE_SIZE = 16  # Models whose compiled code is kept.


@singledispatch
def convert_to_params(params: Any) -> dict[str, Any]:
    """Return `params` as a dict. `Cosmology` registers its own conversion."""
    if not hasattr(params, "keys"):
        raise TypeError(f"params must be a dict of named parameters, not {type(params).__name__}.")
    return dict(params)


ARGUMENT_CONVERTERS[Params] = convert_to_params


class Subspace(NamedTuple):
    """A few vectors that span a model's predictions: flat prediction = coordinates @ basis."""

    basis: np.ndarray
    coordinates: Callable[[Params], Array]
    """Of `complete` parameters."""


class Model(Static, ABC):
    """A prediction that knows its parameters and their valid ranges.

    A subclass is a frozen dataclass that defines `ranges` and `predict`. Its fields may be traced.
    Range checks are added to its `predict` and `derived`, so it need not write any.
    """

    # Not a property, which would prevent a dataclass from overriding it with a field.
    exact: Model | None = None
    """The reference model that this one emulates, if it is known."""
    labels: Mapping[str, str] = MappingProxyType({})
    """LaTeX without dollar signs, by the name of a parameter or a derived parameter."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        add_range_checks(cls, "predict")
        add_range_checks(cls, "derived")

    @property
    @abstractmethod
    def ranges(self) -> Ranges:
        """Every parameter that the model takes, with its valid range."""

    @property
    def defaults(self) -> Mapping[str, float]:
        """Values of the parameters that may be left out."""
        return {}

    @property
    def required_names(self) -> Collection[str]:
        """Parameters that have neither a default nor an alternative. `complete` demands them."""
        return ()

    @property
    def ignored_names(self) -> Collection[str]:
        """Valid parameters that are accepted but have no effect, such as `n_s` for distances."""
        return ()

    @abstractmethod
    def predict(self, params: Params) -> Array:
        """The prediction from `complete` parameters. Calling the model also fills in defaults.

        Raises:
            OutOfRangeError: A concrete value is out of range. Traced values give NaN.
        """

    def joint_limits(self, params: Params) -> list[Limit]:
        """Requirements on combinations of `complete` parameters."""
        return []

    def derived(self, params: Params) -> dict[str, Array]:
        """Scalars worth reporting beside `complete` parameters, such as sigma8."""
        return {}

    def extrapolations(self, params: Params) -> dict[str, Array]:
        """For each part fitted to simulations, whether `complete` parameters lie outside them."""
        return {}

    def template(self, name: str) -> Values | None:
        """The fixed vector that the parameter `name` multiplies, if that is all it does."""
        return None

    def error_modes(self, prediction: np.ndarray) -> np.ndarray | None:
        """U (rank, entries), where U^T U is the covariance of its error near a flat prediction."""
        return None

    def subspace(self, covariance: np.ndarray, mask: np.ndarray) -> Subspace | None:
        """Where the entries in `mask` lie, to far less than their `covariance`, if that is small.

        The covariance and the basis have those entries alone.
        """
        return None

    def complete(self, params: Params) -> dict[str, Scalar]:
        """Check names and shapes, and fill in the defaults."""
        params = select_params(params, self.ranges, self.ignored_names)
        params = {**self.defaults, **{name: as_float(value) for name, value in params.items()}}
        require_present(self.required_names, params)
        return params

    def limits(self, params: Params) -> list[Limit]:
        """All that `params` must satisfy."""
        params = self.complete(params)
        own = limits_of(self.ranges, params, f"of {type(self).__name__}.")
        with name_missing_parameter(self.ranges, params), suspend_range_checks(self):
            return own + self.joint_limits(params)

    def __call__(self, params: Mapping[str, Any]) -> Array:
        """The prediction at a dict of parameters, or at a `Cosmology`.

        Arrays among them broadcast to a batch, which leads the result's shape. That, like
        `jax.vmap`, works through large batches in bounded memory.

        Raises:
            OutOfRangeError: A concrete value is out of range. Traced values give NaN.
            ValueError: A parameter is unknown or missing.
        """
        params = dict(params) if type(params) is dict else convert_to_params(params)
        for name, value in params.items():
            if type(value) is not float:
                params[name] = convert_sequence(value)
        prediction, valid = self._evaluate(Packed.of(params))
        if isinstance(valid, jax.core.Tracer):
            enforce_concrete(self._limits_of_batch, params)
        elif not (valid := np.asarray(valid)).all():
            row = np.unravel_index(np.argmin(valid), valid.shape)
            first = {name: np.broadcast_to(x, valid.shape)[row] for name, x in params.items()}
            enforce_concrete(self.limits, first)
        return prediction

    @jit_with_lru_cache(_COMPILATION_CACHE_SIZE)
    def _evaluate(self, params: Packed) -> tuple[Array, Array]:
        def one(row: Params) -> tuple[Array, Array]:
            valid = are_constraints_satisfied(self.limits(row))
            with name_missing_parameter(self.ranges, row):
                return call_unchecked(self.predict, self.complete(row)) * nan_unless(valid), valid

        return map_over_arrays(in_chunks(one), params.unpack())

    def _get_call_limits(self, params: Params) -> list[Limit]:
        """A likelihood may pass its own parameters on to `predict`, so other names are skipped."""
        ranges = self.ranges
        return self.limits({n: x for n, x in convert_to_params(params).items() if n in ranges})

    def _limits_of_batch(self, params: Params) -> list[Limit]:
        if any(np.ndim(value) for value in params.values()):
            return limits_of(self.ranges, params, f"of {type(self).__name__}.")
        return self.limits(params)


@dataclass(frozen=True, eq=False)
class FunctionModel(Model):
    """A model from a JAX function of a dict of scalars.

    Args:
        function: Returns an array of fixed shape. It may close over traced values.
        valid_ranges: The lower and upper limit of each parameter. All of them are required.
    """

    function: Callable[[Params], Array]
    valid_ranges: Ranges

    @property
    def ranges(self) -> Ranges:
        """Every parameter that the function takes, with its valid range."""
        return self.valid_ranges

    @property
    def required_names(self) -> Collection[str]:
        """All the parameters."""
        return self.valid_ranges.keys()

    def predict(self, params: Params) -> Array:
        """The function's value."""
        return as_float(self.function(params))


def select_params(
    params: Params, known: Collection[str], ignored: Collection[str]
) -> dict[str, Scalar]:
    """Return the `known` entries of scalar `params`, and refuse others that are not `ignored`."""
    params = convert_to_params(params)
    require_known(params, dict.fromkeys([*known, *ignored]), "parameter")
    require_scalars(params)
    return {name: value for name, value in params.items() if name in known}


def require_present(names: Iterable[str], params: Params) -> None:
    """Refuse `params` that lack any of `names`."""
    for name in names:
        if name not in params:
            raise ValueError(f"The parameter {name} is missing.")


@contextmanager
def name_missing_parameter(known: Collection[str], params: Params) -> Generator[None]:
    """Turn the `KeyError` of a `known` parameter that `params` lacks into a `ValueError`."""
    try:
        yield
    except KeyError as error:
        require_present([name for name in known if (name,) == error.args], params)
        raise


def require_scalars(params: Params) -> None:
    """Refuse a batch, which would broadcast against the model's own axes."""
    for name, value in params.items():
        if np.ndim(value):
            raise ValueError(
                f"{name} has shape {np.shape(value)} but must be a scalar;"
                " map over a batch with jax.vmap"
            )
