"""A survey's fiducial nuisance parameters, with a record of those that the user gave."""

from collections.abc import Iterable, Mapping

import jax

from jaxemu._core.frozen import FrozenDict


class Fiducial(FrozenDict):
    """The `given` values, and a placeholder for each other name in `names`.

    Placeholders never override the default that a component declares. The record is part of the
    dict because `dataclasses.replace` passes that dict back to the survey's constructor.
    """

    def __init__(self, names: Iterable[str], given: Mapping[str, float]) -> None:
        super().__init__({name: get_placeholder(name) for name in names} | dict(given))
        self.given = FrozenDict(given)


def get_placeholder(name: str) -> float:
    """Return the value listed for a parameter that was not given: 1 for a bias, and else 0."""
    return 1.0 if name.startswith("b_") else 0.0


def get_given_values(fiducial: Mapping[str, float]) -> Mapping[str, float]:
    """Return `fiducial` without its placeholders. Any other mapping is returned whole."""
    return fiducial.given if isinstance(fiducial, Fiducial) else fiducial


jax.tree_util.register_pytree_with_keys(
    Fiducial,
    lambda x: ([(jax.tree_util.DictKey(name), x[name]) for name in sorted(x)], tuple(sorted(x))),
    lambda names, values: Fiducial((), dict(zip(names, values, strict=True))),
)
