"""Choosing the parameters on which a `TransportMap` makes the others depend."""

from functools import cache

import numpy as np

from jaxemu.inference.mcmc.regression import second_moments
from jaxemu.inference.mcmc.transport_map import SoftClipBijector

_SOFTNESS = 3.0  # In conditional stds. Large, so that a bound which few draws reach counts.
_CANDIDATES, _DRAWS = 12, 300


def choose_conditioners(x: np.ndarray, bijector: SoftClipBijector, count: int) -> tuple[int, ...]:
    """Columns of the standardised draws `x`, in the order that leaves them the smallest volume.

    They are added one at a time, at either end.
    """
    x = x[:: -(-len(x) // _DRAWS)]

    @cache
    def basis(given: frozenset[int]) -> np.ndarray:
        """Orthonormal: a constant, the columns `given`, and their products."""
        linear = np.column_stack([np.ones(len(x)), x[:, [*given]]])
        first, second = np.triu_indices(linear.shape[1])
        return np.linalg.qr(linear[:, first] * linear[:, second]).Q

    @cache
    def log_volume(columns: tuple[int, ...], given: frozenset[int]) -> float:
        own, q = x[:, columns], basis(given)
        softness = _SOFTNESS * (own - q @ (q.T @ own)).std(axis=0) + 1e-9
        softened = bijector.of([*columns])._replace(softness=softness)
        t = softened.inverse(own)
        errors = t - q @ (q.T @ t)
        spread = np.linalg.slogdet(second_moments(errors))[1] / 2
        narrowing = _estimate_width_gains(q[:, 1 : len(given) + 1] * np.sqrt(len(x)), errors).sum()
        return spread - narrowing + softened.forward(t)[1].mean(axis=0).sum()

    def total(conditioners: tuple[int, ...]) -> float:
        rest = tuple(i for i in range(x.shape[1]) if i not in conditioners)
        own = [log_volume((i,), frozenset(conditioners[:k])) for k, i in enumerate(conditioners)]
        return sum(own) + log_volume(rest, frozenset(conditioners))

    precision = np.linalg.inv(second_moments(x))
    scores = np.log(np.diag(precision)) / 2 + _estimate_width_gains(x, x @ precision)
    candidates, chosen = np.argsort(-scores)[:_CANDIDATES].tolist(), tuple[int, ...]()
    while len(chosen) < count:
        left = [i for i in candidates if i not in chosen]
        chosen = min([*((*chosen, i) for i in left), *((i, *chosen) for i in left)], key=total)
    return chosen


def _estimate_width_gains(given: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """Roughly the ln(volume) that each column `given` saves by rescaling the `errors`."""
    sizes = np.abs(errors) / np.abs(errors).mean(axis=0)
    return np.sum((given.T @ (sizes - 1) / len(given)) ** 2, axis=1)
