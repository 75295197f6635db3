"""Range checks for the methods that users override, such as `Model.predict`.

A base class wraps each override, so a direct call is checked. Code that has already checked an
object's limits suspends the wrappers of that object, which then add nothing to the compiled code.
"""

from collections.abc import Callable, Generator, Iterable, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from inspect import getattr_static
from typing import Any, Protocol
from weakref import WeakSet

from jaxemu._core.ranges import Limit, are_constraints_satisfied, enforce_concrete, mask_invalid
from jaxemu._core.tracing import holds_tracers

_SUSPENDED_IDS: ContextVar[frozenset[int]] = ContextVar("suspended_ids", default=frozenset())
_WRAPPERS: WeakSet[Callable[..., Any]] = WeakSet()


class _Checkable(Protocol):
    def _get_call_limits(self, params: Any) -> Iterable[Limit]:
        """All that the parameters of a checked method must satisfy."""


@contextmanager
def suspend_range_checks(owner: object) -> Generator[None]:
    """Call the checked methods of `owner` directly. The caller must check its limits.

    That includes `owner._covered_parts`, whose limits are among those of `owner`.
    """
    parts = (owner, *getattr(owner, "_covered_parts", ()))
    token = _SUSPENDED_IDS.set(_SUSPENDED_IDS.get().union(map(id, parts)))
    try:
        yield
    finally:
        _SUSPENDED_IDS.reset(token)


def call_unchecked[R](method: Callable[[Any], R], params: Mapping[str, Any]) -> R:
    """Call a bound `method` of a model or a likelihood, whose limits the caller checks."""
    with suspend_range_checks(getattr(method, "__self__", None)):
        return method(params)


def add_range_checks(cls: type, name: str, *, density: bool = False) -> None:
    """Wrap the method `name` of `cls`, which takes named parameters, unless that has been done.

    A concrete value out of range then raises `OutOfRangeError`. A traced one gives NaN, or -inf
    for a log-`density`. Unlike `jit_with_range_checks`, it compiles nothing.
    """
    method = getattr_static(cls, name)
    if method in _WRAPPERS or not hasattr(method, "__get__"):
        return

    @wraps(method)
    def call_checked(self: _Checkable, params: Any, *args: Any, **options: Any) -> Any:
        def function(params: Any) -> Any:
            return method.__get__(self)(params, *args, **options)

        if id(self) in _SUSPENDED_IDS.get():
            return function(params)
        with suspend_range_checks(self):
            enforce_concrete(self._get_call_limits, params)
            if not holds_tracers(params, self):
                return function(params)
            valid = are_constraints_satisfied(self._get_call_limits(params))
            return mask_invalid(function, (params,), valid, density=density)

    _WRAPPERS.add(call_checked)
    setattr(cls, name, call_checked)
