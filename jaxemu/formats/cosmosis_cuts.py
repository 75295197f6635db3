"""The settings with which CosmoSIS cuts a 2pt file."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Self

import numpy as np

from jaxemu._core.names import require_known
from jaxemu._core.static import Tables
from jaxemu.formats.cosmosis_ini import get_boolean, get_string

Pair = tuple[int, int]
AngleRanges = dict[tuple[str, int, int], tuple[float, float]]

_USUAL_NAMES = ("xip", "xim", "gammat", "wtheta")  # One list of cuts serves files with fewer.
_SWITCHES = ("cut_cross", "cut_zeros")
_OPTIONS = (*_SWITCHES, "data_sets", "covmat_name", "covariance_realizations")
_NUMBER = r"([-+]?(?:(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|inf))"
_PAIR = r"\(?(\d+)\s*,\s*(\d+)\)?"


@dataclass(frozen=True)
class ScaleCuts(Tables):
    """The data sets in use, and the range of angles to keep for some of their bin pairs."""

    data_sets: Collection[str]
    ranges: AngleRanges = field(default_factory=dict)
    """In the angular unit of each data set."""
    cut_cross: bool = False
    cut_zeros: bool = False

    @classmethod
    def from_settings(
        cls, settings: Mapping[str, str], pairs: Mapping[str, Collection[Pair]]
    ) -> Self:
        """Parse a likelihood's `settings`, for a file whose data sets have these bin `pairs`.

        As in CosmoSIS, cuts of other data sets and pairs are ignored. Misspelt ones are refused.
        """
        data_sets = re.findall(r"[^\s,]+", get_string(settings, "data_sets", "all").lower())
        if not data_sets:
            raise ValueError("data_sets is empty.")
        data_sets = list(pairs) if data_sets == ["all"] else data_sets
        require_known(data_sets, pairs, "data set")
        ranges: AngleRanges = {}
        for key in sorted(settings):  # A dropped pair then outlasts its range.
            if key not in _OPTIONS and _resembles_cut(key):
                ranges |= _parse(key, get_string(settings, key))
        uncut = set(data_sets) - {name for name, _, _ in ranges}
        for name, i, j in ranges:
            if name not in _USUAL_NAMES and get_close_matches(name, uncut):
                require_known([name], pairs, "data set")
            if name in pairs and min(i, j) < min(map(min, pairs[name]), default=0) <= 1:
                raise ValueError(f"{name} has no bin pair {i}, {j}. Bins count from 1.")
        is_applied = any(name in pairs for name, _, _ in ranges)
        if not is_applied and settings.keys().isdisjoint([*_OPTIONS, "data_file"]):
            raise ValueError(f"it has no cut for any of {', '.join(pairs)}.")
        return cls(data_sets, ranges, *(get_boolean(settings, key) for key in _SWITCHES))

    def keeps(self, name: str, pair: Pair, angle: float, value: float, *, symmetric: bool) -> bool:
        """Whether a point stays. A `symmetric` pair without a cut takes that of its reverse."""
        fallback = self.ranges.get((name, pair[1], pair[0])) if symmetric else None
        low, high = self.ranges.get((name, *pair), fallback or (-np.inf, np.inf))
        is_dropped = (self.cut_cross and pair[0] != pair[1]) or (self.cut_zeros and value == 0)
        return not (is_dropped or angle < low or angle > high)


def _resembles_cut(key: str) -> bool:
    """Whether `key` is a cut or a misspelt setting, and not another of the module's options."""
    return bool(
        re.match(r"angle_range|cut_|.*_\d+_\d+$", key) or get_close_matches(key, _OPTIONS, 1, 0.88)
    )


def _parse(key: str, text: str) -> AngleRanges:
    target = re.fullmatch(r"angle_range_(.+)_(\d+)_(\d+)", key)
    angles = re.fullmatch(rf"{_NUMBER},?\s+{_NUMBER}", text.lower())
    if target and angles:
        return {(target[1], int(target[2]), int(target[3])): (float(angles[1]), float(angles[2]))}
    if key.startswith("cut_") and re.fullmatch(rf"({_PAIR}\s*)*", text):
        return {(key[4:], int(i), int(j)): (np.inf, np.inf) for i, j in re.findall(_PAIR, text)}
    raise ValueError(
        f"{key} = {text} is none of angle_range_NAME_i_j = min max, cut_NAME = i,j i,j and"
        f" {', '.join(_OPTIONS)}."
    )
