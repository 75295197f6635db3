"""Refusing unknown names with a suggestion."""

from collections.abc import Collection, Iterable
from difflib import get_close_matches

from jaxemu._core.foreign_names import find_conversion_hint

_PHYSICAL_DENSITIES = {"omega_b": " It is Omega_b h^2.", "omega_cdm": " It is Omega_cdm h^2."}


def suggestion(name: str, known: Collection[str]) -> str:
    """State the conversion of another code's name, or offer the nearest known name, or all."""
    if hint := find_conversion_hint(str(name), known):
        return hint
    by_lower_case = {option.lower(): option for option in sorted(known, reverse=True)}
    typed = str(name).lower()
    longer = [option for option in reversed(by_lower_case) if typed and option.startswith(typed)]
    nearest = sorted(longer, key=len) or get_close_matches(typed, by_lower_case, n=1)
    if nearest:
        option = by_lower_case[nearest[0]]
        return f"Did you mean {option!r}?{_PHYSICAL_DENSITIES.get(option, '')}"
    return f"Choose from {', '.join(known)}."


def require_known(names: Iterable[str], known: Collection[str], kind: str) -> None:
    """Raise a `ValueError` for the first of `names` that is not `known`."""
    for name in names:
        if name not in known:
            raise ValueError(f"Unknown {kind} {name!r}. {suggestion(name, known)}")
