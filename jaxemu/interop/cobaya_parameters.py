"""Translating the parameters of a Cobaya model, which CAMB or CLASS may share, to jaxemu's."""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from jaxemu._core.extras import optional_import
from jaxemu._core.foreign_names import FOREIGN_NAMES, Converter
from jaxemu._core.static import Tables
from jaxemu.cosmology import named
from jaxemu.cosmology.constants import MASSIVE_NEUTRINO_N_EFF

_BoltzmannBase: Any = optional_import("cobaya.theories.cosmo", "cobaya").BoltzmannBase

_CLASS_INPUTS = {
    *("h", "H0", "Omega_m", "omega_m", "Omega_b", "omega_b", "Omega_cdm", "omega_cdm"),
    *("A_s", "ln10^{10}A_s", "ln_A_s_1e10", "sigma8", "S8", "n_s", "alpha_s", "k_pivot", "r"),
    *("w0_fld", "wa_fld", "cs2_fld", "Omega_k", "T_cmb", "YHe", "tau_reio", "A_L"),
    *("m_ncdm", "N_ncdm", "deg_ncdm", "T_ncdm", "N_ur", "Neff"),
}
_CLASS_DEFAULT_N_UR = 3.044
_PROBE_SPECIFIC = ("tau", "log10_T_agn")  # A model that lacks these does not depend on them.
_ZERO_IS_NEUTRAL = ("N_ncdm", "num_massive_neutrinos", "Omega_Lambda")
_IGNORE_HINT = "To let jaxemu ignore it, list it in this component's `ignored_params`."


@dataclass(frozen=True)
class ParameterTranslation(Tables):
    """Maps the values that Cobaya passes to a component to jaxemu's parameters."""

    sources: Mapping[str, tuple[str, Converter]]
    """For each jaxemu parameter, the Cobaya name and its conversion. `h` is first."""
    constants: Mapping[str, Any]
    """The fixed parameters, and the `extra_args` of a Boltzmann code."""
    requirements: tuple[str, ...]
    """The names that another component must derive, such as `H0` from an acoustic angle."""

    def __call__(self, values: Mapping[str, float]) -> dict[str, float]:
        """Convert `values`. A parameter that is neither in them nor constant becomes NaN."""
        params: dict[str, float] = {}
        for target, (name, convert) in self.sources.items():
            value = values[name] if name in values else self.constants.get(name, math.nan)
            params[target] = convert(float(value), params)
        return params


def list_supported_names(ranges: Collection[str]) -> list[str]:
    """The names in `ranges`, and other codes' names that set or constrain them."""
    return [
        *ranges,
        *(
            name
            for name, entry in FOREIGN_NAMES.items()
            if entry.target in ranges
            and (entry.convert or not entry.is_supported or name == "N_ur")
        ),
    ]


def create_translation(
    model: Any, ranges: Collection[str], unused: Collection[str], ignored: Collection[str]
) -> ParameterTranslation:
    """Find where each parameter in `ranges` comes from.

    Args:
        model: A `cobaya.model.Model` whose parameters have been assigned.
        ranges: The names that the jaxemu model or likelihood takes.
        unused: Valid jaxemu names that have no effect on it.
        ignored: Cobaya names that the user has told it to ignore.

    Raises:
        ValueError: A parameter is set twice, or affects the cosmology but cannot be converted.
    """
    codes = [theory for theory in model.theory.values() if isinstance(theory, _BoltzmannBase)]
    code_inputs = {n for code in codes for n in code.get_attr_list_with_helpers("input_params")}
    settings = {name: x for code in codes for name, x in _read_settings(code, ranges).items()}
    constants = {**model.parameterization.constant_params(), **settings}
    irrelevant = {*unused, *_PROBE_SPECIFIC}
    groups: dict[str, list[str]] = defaultdict(list)
    for name in dict.fromkeys([*model.input_params, *settings]):
        if name in ignored or (name in _ZERO_IS_NEUTRAL and constants.get(name) == 0):
            continue
        entry = None if name in ranges else FOREIGN_NAMES.get(name)
        target = entry.target if entry else name
        if entry and not entry.is_supported:
            if target in ranges:
                _require_assumed_value(name, constants)
        elif target in ranges:
            groups[named.ALTERNATIVES.get(target, target)].append(name)
        elif name in code_inputs and "Omega_m" in ranges and target not in irrelevant:
            raise ValueError(f"jaxemu cannot follow the parameter {name}. {_IGNORE_HINT}")
    sources: dict[str, tuple[str, Converter]] = {}
    if any(code.get_allow_agnostic() for code in codes):  # CLASS's defaults differ from ours.
        if "N_eff" in ranges and "N_eff" not in groups and "N_ur" not in ignored:
            groups["N_eff"], constants["N_ur"] = ["N_ur"], _CLASS_DEFAULT_N_UR
        if "m_nu" in ranges and "m_nu" not in groups and "m_ncdm" not in ignored:
            groups["m_nu"], constants["m_ncdm"] = ["m_ncdm"], 0.0
        constants.setdefault("N_ncdm", 0)
    requirements = []
    for names in groups.values():
        for name in _remove_duplicates(names, ranges, constants, model):
            if name in ranges:
                sources[name] = (name, _keep_value)
                continue
            entry = FOREIGN_NAMES[name]
            if name == "N_ur":
                sources["N_eff"] = (name, partial(_add_massive_species, constants.get("N_ncdm", 1)))
            elif entry.convert:
                sources[entry.target] = (name, partial(_convert_foreign_value, name))
            else:
                requirements.append(derived := _find_derived_name(name, codes))
                sources[entry.target] = (derived, partial(_convert_foreign_value, derived))
    ordered = dict(sorted(sources.items(), key=lambda item: item[0] != "h"))
    return ParameterTranslation(ordered, constants, tuple(requirements))


def share_with_agnostic_theory(model: Any, names: Collection[str]) -> bool:
    """Pass to CLASS those of its parameters that are in `names`, and return whether any was new.

    Cobaya gives CLASS only the parameters that no other component takes, so it would otherwise
    silently run at its defaults for those that it shares with jaxemu.
    """
    is_changed = False
    for code in model.theory.values():
        if not (isinstance(code, _BoltzmannBase) and code.get_allow_agnostic()):
            continue
        for name in names:
            given = {_get_quantity(other) for other in (*code.input_params, *code.extra_args)}
            if code.translate_param(name) in _CLASS_INPUTS and _get_quantity(name) not in given:
                code.input_params, is_changed = [*code.input_params, name], True
    return is_changed


def _get_quantity(name: str) -> str:
    """One name for all parameters that set the same field of a cosmology."""
    entry = FOREIGN_NAMES.get(name)
    target = entry.target if entry and entry.is_supported and name != "Omega_Lambda" else name
    return named.ALTERNATIVES.get(target, target)


def _read_settings(code: Any, ranges: Collection[str]) -> dict[str, Any]:
    """The cosmological parameters that a Boltzmann code's `extra_args` fix."""
    settings = {n: x for n, x in code.extra_args.items() if x is not None}
    if code.get_allow_agnostic() and "N_eff" in settings:  # CLASS's former name for N_ur.
        settings["N_ur"] = settings.pop("N_eff")
    return {n: x for n, x in settings.items() if n in FOREIGN_NAMES or n in ranges}


def _require_assumed_value(name: str, constants: Mapping[str, Any]) -> None:
    entry = FOREIGN_NAMES[name]
    if name not in constants or constants[name] != entry.assumed_value:
        state = f"is {constants[name]}" if name in constants else "varies"
        raise ValueError(f"{name} {state}, but {entry.hint} {_IGNORE_HINT}")


def _remove_duplicates(
    names: list[str], ranges: Collection[str], constants: Mapping[str, Any], model: Any
) -> list[str]:
    """Of `names` that set one quantity, keep jaxemu's, or else the first."""
    kept = [name for name in names if name in ranges] or names[:1]
    dependencies = model.parameterization.input_dependencies

    def are_consistent(first: str, second: str) -> bool:
        if {first, *dependencies.get(first, ())} & {second, *dependencies.get(second, ())}:
            return True
        targets = {FOREIGN_NAMES[n].target if n in FOREIGN_NAMES else n for n in (first, second)}
        values = (
            _convert_foreign_value(n, float(constants.get(n, math.nan)), {"h": math.nan})
            for n in (first, second)
        )
        return len(targets) == 1 and math.isclose(*values, rel_tol=1e-6)

    for name in names:
        if name not in kept and not are_consistent(kept[0], name):
            raise ValueError(
                f"{kept[0]} and {name} set the same quantity. Remove {name}, or define one as a"
                f" function of the other. {_IGNORE_HINT}"
            )
    return kept


def _find_derived_name(name: str, codes: list[Any]) -> str:
    """A parameter that a Boltzmann code derives from `name`, and that has a conversion."""
    entry = FOREIGN_NAMES[name]
    provided = {option for code in codes for option in code.get_can_provide_params()}
    options = [n for n, x in FOREIGN_NAMES.items() if x.convert and x.target == entry.target]
    for option in (*options, entry.target):
        if option in provided:
            return option
    hint = entry.hint.replace("{name}", name)
    raise ValueError(f"jaxemu cannot follow the parameter {name}. {hint}")


def _keep_value(value: float, params: Mapping[str, float]) -> float:
    return value


def _convert_foreign_value(name: str, value: float, params: Mapping[str, float]) -> float:
    """Convert by name, which keeps the table's lambdas out of a pickle."""
    if name not in FOREIGN_NAMES:
        return value
    convert = FOREIGN_NAMES[name].convert
    try:
        return convert(value, params) if convert else math.nan
    except KeyError:
        raise ValueError(f"The parameter h (or H0) is missing, and {name} needs it.") from None


def _add_massive_species(count: float, N_ur: float, params: Mapping[str, float]) -> float:
    return N_ur + count * round(MASSIVE_NEUTRINO_N_EFF, 4)
