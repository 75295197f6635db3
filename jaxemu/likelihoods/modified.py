"""Applying one `CosmologyModifier` to models and likelihoods."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, overload

from jaxemu.cosmology import named
from jaxemu.likelihoods.base import Likelihood
from jaxemu.model import Model

if TYPE_CHECKING:  # This module imports equinox, which is slow to load.
    from jaxemu.cosmology.modifier import CosmologyModifier


@overload
def with_cosmology[T: Model | Likelihood](target: T, modifier: CosmologyModifier | None) -> T: ...
@overload
def with_cosmology(
    target: Iterable[Likelihood], modifier: CosmologyModifier | None
) -> list[Likelihood]: ...
def with_cosmology(
    target: Model | Likelihood | Iterable[Likelihood], modifier: CosmologyModifier | None
) -> Model | Likelihood | list[Likelihood]:
    """Give a user's w(a), linear spectrum or modified growth to models or likelihoods.

    Args:
        target: A model, a likelihood, or all the likelihoods of a posterior. Data and covariances
            do not change. A model without cosmological parameters is returned as it is.
        modifier: The modifier, whose parameters the result takes. None changes nothing.

    Returns:
        A copy of `target`, or a list of copies.

    Raises:
        ValueError: A model cannot follow a modifier, as for an emulator, or already has another.
        TypeError: `modifier` is not a `CosmologyModifier`, or `target` is of another type.
    """
    named.check_modifier(modifier)
    if isinstance(target, Model):
        return _modify_model(target, modifier)
    if isinstance(target, Likelihood):
        model = _modify_model(target.model, modifier)
        if model is target.model:
            return target
        # A likelihood whose constructor does not take its fields defines its own `replace`.
        replace_fields: Callable[..., Likelihood] = getattr(type(target), "replace", replace)
        return replace_fields(target, model=model)
    if not isinstance(target, Iterable) or isinstance(target, str):
        raise TypeError(
            f"target must be a model, a likelihood or a list of them, not {type(target).__name__}."
            " For a posterior, apply the modifier to its likelihoods before building it."
        )
    return [with_cosmology(likelihood, modifier) for likelihood in target]


def _modify_model(model: Model, modifier: CosmologyModifier | None) -> Model:
    if modifier is None or named.RANGES.keys().isdisjoint(model.ranges):
        return model
    name, modifier_name = type(model).__name__, type(modifier).__name__
    if "cosmology" not in getattr(model, "__dataclass_fields__", ()):
        hint = "" if model.exact is None else " Use its exact model."
        raise ValueError(
            f"{name} has no field `cosmology`, so it cannot follow {modifier_name}.{hint}"
        )
    current = vars(model)["cosmology"]
    if current is modifier:
        return model
    if current is not None:
        raise ValueError(
            f"{name} already has the modifier {type(current).__name__}. To add {modifier_name},"
            " write one CosmologyModifier that applies both."
        )
    return replace(model, cosmology=modifier)  # ty: ignore[invalid-argument-type]
