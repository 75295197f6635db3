"""Models as Cobaya theories, and likelihoods as Cobaya likelihoods."""

import math
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax import Array

from jaxemu._core.checked_methods import call_unchecked
from jaxemu._core.extras import optional_import
from jaxemu._core.ranges import Ranges, enforce, limits_of
from jaxemu._core.static import jit_with_lru_cache
from jaxemu.config.analysis import LikelihoodSection
from jaxemu.config.reading import validated
from jaxemu.cosmology import named
from jaxemu.interop.cobaya_parameters import (
    create_translation,
    list_supported_names,
    share_with_agnostic_theory,
)
from jaxemu.likelihoods import base
from jaxemu.model import Model, Params
from jaxemu.pretrained.loading import load

_Theory: Any = optional_import("cobaya.theory", "cobaya").Theory
_Likelihood: Any = optional_import("cobaya.likelihood", "cobaya").Likelihood
_LoggedError: Any = optional_import("cobaya.log", "cobaya").LoggedError

_COMPILATION_CACHE_SIZE = 16


class _Adapter(_Theory):
    """The parameter handling that both components share."""

    ignored_params: Sequence[str] = []
    """Cobaya parameters and `extra_args` that jaxemu neither reads nor refuses."""

    _parts: tuple[Any, ...]
    _requirements: tuple[str, ...] = ()

    def get_can_support_params(self) -> list[str]:
        """The parameters, under jaxemu's, CAMB's and CLASS's names."""
        return [n for n in list_supported_names(self._list_names()) if n not in self.ignored_params]

    def get_requirements(self) -> list[str]:
        """The parameters that a Boltzmann code must derive, such as `H0` from an acoustic angle."""
        return [*super().get_requirements(), *self._requirements]

    def initialize_with_provider(self, provider: Any) -> None:
        """Match Cobaya's parameters to jaxemu's, and refuse a set-up that cannot be evaluated."""
        super().initialize_with_provider(provider)
        model = provider.model
        try:
            is_stale = share_with_agnostic_theory(model, self.input_params)
            unused = [name for part in self._parts for name in part.ignored_names]
            self._translate = create_translation(
                model, self._list_names(), unused, self.ignored_params
            )
            if is_stale or self._requirements != self._translate.requirements:
                self._requirements = self._translate.requirements
                model.add_requirements({})  # Resolves the dependencies, and calls this again.
                return
            constants = self._translate({})
            for part in self._parts:
                _check_constants(constants, part.ranges)
            self._trace(constants)
        except ValueError as error:
            raise _LoggedError(self.log, "%s", error) from error

    def _list_names(self) -> list[str]:
        return list({name: None for part in self._parts for name in part.ranges})

    def _trace(self, params: Mapping[str, float]) -> None:
        """Trace the calculation, which raises if a parameter is missing."""
        raise NotImplementedError


class Theory(_Adapter):
    """Gives a model's prediction as the result `product`, and its derived parameters."""

    model: Any = None
    """A `Model`, the name of a shipped one, or the path of a model file."""
    product: str = "prediction"
    stop_at_error: bool = True  # A point out of range raises nothing, so an error is a fault.
    speed: float = 5000

    def initialize(self) -> None:
        """Open the model."""
        if self.model is None:
            raise ValueError("Give the theory a `model`: a shipped one's name, or a file.")
        self._parts = (self.model if isinstance(self.model, Model) else load(self.model),)
        self._derived_names = _list_derived_names(*self._parts)
        self._needs_derived = False

    def get_can_provide(self) -> list[str]:
        """The name of the prediction."""
        return [self.product]

    def get_can_provide_params(self) -> list[str]:
        """The parameters that the model derives."""
        return self._derived_names

    def must_provide(self, **requirements: Any) -> None:
        """Record whether the output or another component needs a derived parameter."""
        super().must_provide(**requirements)
        self._needs_derived |= any(name in self._derived_names for name in requirements)

    def calculate(self, state: dict[str, Any], want_derived: bool = True, **params: float) -> bool:
        """Predict. A point out of range is rejected."""
        translated = self._translate(params)
        prediction = np.asarray(_evaluate(_predict, self._parts, translated), float)
        state[self.product] = prediction
        if want_derived and self._needs_derived:
            derived = _evaluate(_derive, self._parts, translated)
            state["derived"] = {name: float(value) for name, value in derived.items()}
        return bool(np.isfinite(prediction).all())

    def _trace(self, params: Mapping[str, float]) -> None:
        jax.eval_shape(lambda: _evaluate(_predict, self._parts, params))


class Likelihood(_Adapter, _Likelihood):
    """-chi^2 / 2, which is -inf out of range. Nuisance parameters take their priors from Cobaya."""

    likelihood: Any = None
    """A jaxemu likelihood, or an entry of `likelihoods` in a jaxemu config."""
    fiducial: Any = None
    """The parameters at which mock data are made."""
    # Cobaya's merge of defaults would override these if they were inherited from `_Adapter`.
    stop_at_error: bool = True
    speed: float = 5000

    def initialize(self) -> None:
        """Build the likelihood."""
        if isinstance(self.likelihood, base.Likelihood):
            self._parts = (self.likelihood,)
        else:
            section = validated(self.likelihood, LikelihoodSection, "likelihood")
            self._parts = tuple(section.build(self.fiducial, Path()))

    def logp(self, _derived: Any = None, **params: float) -> float:
        """ln L without its constant normalisation, as Cobaya's `chi2__` columns assume."""
        return float(_evaluate(_sum_log_likelihoods, self._parts, self._translate(params)))

    def _trace(self, params: Mapping[str, float]) -> None:
        jax.eval_shape(lambda: _evaluate(_sum_log_likelihoods, self._parts, params))


def _check_constants(params: Mapping[str, float], ranges: Ranges) -> None:
    """Refuse `params`, in which NaN marks those that vary, if every point would be rejected."""
    fixed = {name: value for name, value in params.items() if not math.isnan(value)}
    enforce(limits_of(ranges, fixed, "of the jaxemu model."))
    for name, (low, high) in ranges.items():
        if low == high and name in params and name not in fixed:
            raise ValueError(f"{name} varies, but the model is valid only at {name} = {low:g}.")


def _list_derived_names(model: Model) -> list[str]:
    ranges = model.ranges
    names = [n for n in ranges if (named.ALTERNATIVES | {"w1": "wa"}).get(n) not in ranges]
    return list(jax.eval_shape(lambda p: _derive((model,), p), dict.fromkeys(names, 0.0)))


def _predict(parts: tuple[Model], params: Params) -> Array:
    return parts[0](params)


def _derive(parts: tuple[Model], params: Params) -> dict[str, Array]:
    return call_unchecked(parts[0].derived, parts[0].complete(params))


def _sum_log_likelihoods(parts: tuple[base.Likelihood, ...], params: Params) -> Any:
    return sum(
        part.compute_relative_log_likelihood({n: x for n, x in params.items() if n in part.ranges})
        for part in parts
    )


def _evaluate(function: Callable[..., Any], parts: tuple[Any, ...], params: Params) -> Any:
    """`function(parts, params)`, compiled. One array reaches the device faster than many floats."""
    key = (function, parts, tuple(params))
    return _evaluate_vector(key, np.array([*params.values()], float))


@jit_with_lru_cache(_COMPILATION_CACHE_SIZE)
def _evaluate_vector(key: tuple[Any, ...], vector: Array) -> Any:
    function, parts, names = key
    return function(parts, dict(zip(names, vector, strict=True)))
