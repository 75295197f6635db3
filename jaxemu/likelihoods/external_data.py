"""External data by name, and the combinations of Zhong et al. (2024), section 4.1.

A probe is any module of this package with `DATA_SETS`, from lower-case names to functions that
return their likelihoods. Its optional `OVERLAPS` lists the pairs of names that share data.
"""

import importlib
import pkgutil
from types import ModuleType
from typing import TYPE_CHECKING

from jaxemu._core.names import require_known
from jaxemu.likelihoods.base import Likelihood
from jaxemu.likelihoods.modified import with_cosmology
from jaxemu.model import Params

if TYPE_CHECKING:  # This module imports equinox, which is slow to load.
    from jaxemu.cosmology.modifier import CosmologyModifier

_P1, _BAO = ("plik_lite_35_396", "low_ell_ee"), ("6df", "mgs", "boss_dr12")
_COMBINED = {
    "p1": _P1,
    "p2": ("pantheon", *_BAO, "bbn"),
    "all": (*_P1, "pantheon", *_BAO, "bbn"),
    "planck": ("plik_lite", "low_ell_ee", "low_ell_tt"),
    "sdss_6df": _BAO,
}


def external(
    *names: str, centre: Params | None = None, cosmology: CosmologyModifier | None = None
) -> list[Likelihood]:
    """Load the likelihoods of external data.

    Args:
        *names: Data sets or combinations, such as "desi_dr2", "P1", "P2" and "All".
        centre: For a forecast, the parameters whose prediction replaces the data.
        cosmology: A modifier for every likelihood. It also applies to the prediction at `centre`.

    Returns:
        One likelihood for each data set.

    Raises:
        ValueError: A name is unknown, or two data sets share data.
    """
    requested = [name.lower() for name in names]
    probes = _import_probes()
    single = {name: load for probe in probes for name, load in probe.DATA_SETS.items()}
    require_known(requested, [*_COMBINED, *single], "external data set")
    parts = dict.fromkeys(part for name in requested for part in _COMBINED.get(name, [name]))
    for first, second in (pair for probe in probes for pair in getattr(probe, "OVERLAPS", ())):
        if first in parts and second in parts:
            raise ValueError(f"{first} and {second} share data, so they cannot be multiplied.")
    likelihoods = with_cosmology([single[name]() for name in parts], cosmology)
    if centre is None:
        return likelihoods
    return [x.recentred(centre) for x in likelihoods]  # ty: ignore[missing-attribute]


def _import_probes() -> list[ModuleType]:
    files = pkgutil.iter_modules(importlib.import_module("jaxemu.likelihoods").__path__)
    modules = [importlib.import_module(f"{__package__}.{file.name}") for file in files]
    return [module for module in modules if hasattr(module, "DATA_SETS")]
