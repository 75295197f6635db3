"""A `Cosmology` from a model's dict of named parameters."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxemu._core.batching import in_chunks, map_over_arrays
from jaxemu._core.names import require_known
from jaxemu._core.numerics import Scalar, namespace
from jaxemu._core.ranges import nan_unless
from jaxemu._core.tracing import holds_tracers
from jaxemu.cosmology.components import select_component_params
from jaxemu.cosmology.constants import NEUTRINO_EV_PER_OMEGA_H2
from jaxemu.cosmology.dark_energy import TwoBins
from jaxemu.cosmology.parameters import PHYSICAL_RANGES, Cosmology, convert_to_float
from jaxemu.cosmology.power import emulated_power
from jaxemu.cosmology.power.tabulated import TabulatedPower
from jaxemu.cosmology.power.variance import sigma8_today
from jaxemu.model import Params

if TYPE_CHECKING:  # These modules import equinox, which is slow to load.
    from jaxemu.cosmology.modifier import CosmologyModifier
    from jaxemu.parameters import Parameter

RANGES = emulated_power.RANGES | {
    "omega_cdm": (0.0, 0.74),
    "omega_b": (0.0075, 0.058),
    "sigma8": (0.01, 10.0),
    "S8": (0.01, 10.0),
    "A_s_1e9": (float(np.exp(1.0) / 10), float(np.exp(5.5) / 10)),
    "w1": (-3.0, 0.0),
}
"""Every name that `from_params` takes."""

BACKGROUND_RANGES = {
    name: (RANGES | PHYSICAL_RANGES)[name]
    for name in RANGES
    if name not in ("n_s", "ln10As", "sigma8", "S8", "A_s_1e9", "Omega_m_growth", "w_growth")
}
"""The names on which distances depend."""

ALTERNATIVES = {"omega_cdm": "Omega_m", "omega_b": "Omega_b"} | dict.fromkeys(
    ["sigma8", "S8", "A_s_1e9"], "ln10As"
)
"""The field that each of these names may replace."""
_TRIAL_LN10AS = 3.0
_AMPLITUDE_TOLERANCE = 1e-4
SPECTRUM_PLACEHOLDERS = {"n_s": 1.0, "ln10As": _TRIAL_LN10AS}
REQUIRED_FIELDS = ("Omega_m", "Omega_b", "h", "n_s", "ln10As")


def from_params(params: Mapping[str, Any], **plug_ins: Any) -> Cosmology:
    """Build a cosmology from named parameters.

    Args:
        params: The fields of `Cosmology`, as scalars or as arrays that broadcast. `omega_cdm` may
            replace `Omega_m`, `omega_b` may replace `Omega_b`, and `sigma8`, `S8` or `A_s_1e9` may
            replace `ln10As`. With `w1` in place of `wa`, dark energy has `TwoBins`.
        **plug_ins: `dark_energy`, `power` or `growth`, as for `Cosmology`.

    Returns:
        The cosmology. Ranges are checked where it is used.

    Raises:
        ValueError: A name is unknown or missing, or is given with its alternative.
    """
    _check_names(params)
    p = {name: x if x is None else convert_to_float(x) for name, x in params.items()}
    if "w1" in p:
        plug_ins["dark_energy"] = TwoBins(p.pop("w0", Cosmology.w0), p.pop("w1"))
    if "omega_b" in p:
        p["Omega_b"] = p.pop("omega_b") / p["h"] ** 2
    if "omega_cdm" in p:
        omega_nu = p.get("m_nu", Cosmology.m_nu) / NEUTRINO_EV_PER_OMEGA_H2
        p["Omega_m"] = p["Omega_b"] + (p.pop("omega_cdm") + omega_nu) / p["h"] ** 2
    if "A_s_1e9" in p:
        p["ln10As"] = namespace(p["A_s_1e9"]).log(10 * p.pop("A_s_1e9"))
    if "S8" in p:
        p["sigma8"] = p.pop("S8") * (p["Omega_m"] / 0.3) ** -0.5
    if "sigma8" not in p:
        return Cosmology(**p, **plug_ins)
    if isinstance(plug_ins.get("power"), TabulatedPower):
        raise ValueError("A tabulated spectrum fixes sigma8; rescale the table instead.")
    sigma8 = p.pop("sigma8")
    c = Cosmology(**p, **plug_ins, ln10As=jnp.full(jnp.shape(sigma8), _TRIAL_LN10AS))
    return c.replace(ln10As=c.ln10As + 2 * jnp.log(sigma8 / _compute_batch_sigma8(c)))


def cosmology_of(params: Mapping[str, Any], modifier: CosmologyModifier | None = None) -> Cosmology:
    """Build the cosmology of a model's parameters, and apply `modifier`.

    `sigma8` and `S8` are those of the modified cosmology.
    """
    given = {name: value for name, value in params.items() if name in RANGES}
    if modifier is None:
        return from_params(given)
    _check_names(given)
    name = next((name for name in ("sigma8", "S8") if name in given), None)
    if name is None:
        return apply_modifier(modifier, from_params(given), params)
    target = given.pop(name)
    standard = from_params({**given, "ln10As": _TRIAL_LN10AS})
    trial = apply_modifier(modifier, standard, params)
    ln10As = _TRIAL_LN10AS + 2 * jnp.log(target / derived(trial)[name])
    c = apply_modifier(modifier, standard.replace(ln10As=ln10As), params)
    actual = derived(c)[name]
    error = jnp.abs(actual / target - 1)
    if not holds_tracers(error) and error > _AMPLITUDE_TOLERANCE:
        raise ValueError(
            f"{name} = {target:g} cannot be set: the spectrum of {type(modifier).__name__} is not"
            f" proportional to A_s, and has {name} = {actual:g}. Use ln10As as the parameter."
        )
    return c.replace(ln10As=c.ln10As * nan_unless(error <= _AMPLITUDE_TOLERANCE))


def background_of(params: Params) -> Cosmology:
    """`cosmology_of` for a model that needs no spectrum, without a modifier."""
    given = {name: value for name, value in params.items() if name in BACKGROUND_RANGES}
    return from_params(SPECTRUM_PLACEHOLDERS | given)


def check_modifier(modifier: CosmologyModifier | None) -> tuple[Parameter, ...]:
    """Check a model's field `cosmology`, and return the parameters that it declares."""
    if modifier is None:
        return ()
    from jaxemu.cosmology.modifier import CosmologyModifier
    from jaxemu.parameters import merge_parameters

    if not isinstance(modifier, CosmologyModifier):
        raise TypeError(f"cosmology must be an instance of CosmologyModifier, not {modifier!r}.")
    parameters = merge_parameters(modifier.get_parameters())
    for name in parameters.keys() & RANGES.keys():
        raise ValueError(
            f"{type(modifier).__name__} declares {name}, which is a cosmological parameter."
            " Read it from the Cosmology that `apply` receives, or choose another name."
        )
    return tuple(parameters.values())


def apply_modifier(modifier: CosmologyModifier, c: Cosmology, params: Params) -> Cosmology:
    """Apply `modifier` to `c`, with its own entries of a model's `params`."""
    modified = modifier.apply(c, select_component_params(modifier, params))
    if not isinstance(modified, Cosmology):
        name = type(modifier).__name__
        raise TypeError(f"{name}.apply must return a Cosmology, not {type(modified).__name__}.")
    return modified


def derived(c: Cosmology) -> dict[str, Array]:
    """What analyses report beside the sampled parameters."""
    sigma8 = sigma8_today(c)
    Omega_m = jnp.asarray(c.Omega_m)
    return {"Omega_m": Omega_m, "sigma8": sigma8, "S8": sigma8 * jnp.sqrt(Omega_m / 0.3)}


def compute_named_values(c: Cosmology, names: Iterable[str]) -> dict[str, Scalar]:
    """Compute the fields of `c`, or their `ALTERNATIVES`, that have these `names`."""
    alternatives = {
        "omega_b": lambda: c.Omega_b * c.h**2,
        "omega_cdm": lambda: c.Omega_cdm * c.h**2,
        "A_s_1e9": lambda: jnp.exp(c.ln10As) / 10,
        "sigma8": lambda: derived(c)["sigma8"],
        "S8": lambda: derived(c)["S8"],
    }
    return {n: alternatives[n]() if n in alternatives else getattr(c, n) for n in names}


@jax.jit
def _compute_batch_sigma8(c: Cosmology) -> Array:
    return map_over_arrays(in_chunks(lambda row: sigma8_today(c.replace(**row))), c.as_dict())


def _check_names(params: Params) -> None:
    require_known(params, RANGES, "cosmological parameter")
    if "w1" in params and "wa" in params:
        raise ValueError("Give either wa or w1, not both.")
    for name in REQUIRED_FIELDS:
        others = [other for other, field in ALTERNATIVES.items() if field == name]
        given = [option for option in (name, *others) if option in params]
        if len(given) > 1:
            raise ValueError(f"Give either {given[0]} or {given[1]}, not both.")
        if not given:
            hint = f" (or {others[0]})" if others else ""
            raise ValueError(f"The parameter {name}{hint} is missing.")
