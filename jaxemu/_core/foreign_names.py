"""The cosmological parameters of CAMB, CLASS, CCL, CosmoSIS and Cobaya, in jaxemu's terms."""

import math
from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

Converter = Callable[[float, Mapping[str, float]], float]


class ForeignName(NamedTuple):
    """What another code's parameter corresponds to."""

    target: str
    """The jaxemu parameter that it sets. If jaxemu has none: one that each affected model has."""
    hint: str
    """States the conversion, with `{name}` for the foreign name."""
    convert: Converter | None = None
    """Returns `target` from the value and the parameters converted so far, if that is possible."""
    is_supported: bool = True
    """Whether `target` is its counterpart. If not, jaxemu assumes `assumed_value`."""
    assumed_value: float | str | None = None


def _create_entries(
    names: str, target: str, formula: str, convert: Converter | None = None, note: str = ""
) -> dict[str, ForeignName]:
    hint = f"Did you mean {target!r}? It is {formula}.{note}"
    return dict.fromkeys(names.split(), ForeignName(target, hint, convert))


def _create_synonyms(names: str, target: str, note: str = "") -> dict[str, ForeignName]:
    return _create_entries(names, target, "the same quantity", lambda value, _: value, note)


def _create_unsupported(
    names: str, affected: str, assumption: str, value: float | str | None = None
) -> dict[str, ForeignName]:
    hint = f"jaxemu has no such parameter: it assumes {assumption}."
    return dict.fromkeys(names.split(), ForeignName(affected, hint, None, False, value))


def _create_fraction(names: str, note: str = "") -> dict[str, ForeignName]:
    hint = "Convert it: Omega_m = {name} + Omega_b + m_nu / (93.14 h^2), or omega_cdm = {name} h^2."
    entry = ForeignName("omega_cdm", hint + note, lambda value, params: value * params["h"] ** 2)
    return dict.fromkeys(names.split(), entry)


def _convert_amplitude(A_s: float, params: Mapping[str, float]) -> float:
    return -math.inf if A_s <= 0 else math.log(1e10 * A_s)


_COSMOSIS = " CosmoSIS's omega_m and omega_b are Omega_m and Omega_b; here omega_b is Omega_b h^2."
_NEUTRINO_DENSITY = "the mass in eV, 93.14 {name}"

# `h` comes first, because other conversions need it.
FOREIGN_NAMES: Mapping[str, ForeignName] = {
    **_create_entries("H0 hubble", "h", "{name} / 100", lambda value, _: value / 100),
    **_create_synonyms("h0", "h", _COSMOSIS),
    **_create_entries(
        "cosmomc_theta thetastar theta_MC_100 theta_s_100 100*theta_s",
        "h",
        "H0 / 100, and jaxemu does not solve for it from the acoustic angle {name}",
    ),
    **_create_synonyms("omegam", "Omega_m"),
    **_create_entries(
        "omega_m",
        "Omega_m",
        "CLASS's omega_m / h^2",
        lambda value, params: value / params["h"] ** 2,
        _COSMOSIS,
    ),
    **_create_entries(
        "ommh2 omegamh2", "Omega_m", "{name} / h^2", lambda value, params: value / params["h"] ** 2
    ),
    **_create_entries(
        "Omega_Lambda omega_lambda omegal omega_de", "Omega_m", "1 - {name} - Omega_radiation"
    ),
    **_create_synonyms("omch2 omegach2", "omega_cdm"),
    **_create_fraction("Omega_c Omega_cdm omegac"),
    **_create_fraction("omega_c", _COSMOSIS),
    **_create_synonyms("ombh2 omegabh2", "omega_b"),
    **_create_synonyms("omegab", "Omega_b"),
    **_create_synonyms("ns", "n_s"),
    **_create_synonyms("logA ln10^{10}A_s ln_A_s_1e10 log1e10As", "ln10As"),
    **_create_entries("As A_s a_s", "ln10As", "ln(1e10 {name})", _convert_amplitude),
    **_create_synonyms("As_1e9", "A_s_1e9"),
    **_create_synonyms("sigma_8", "sigma8"),
    **_create_synonyms("S_8", "S8"),
    **_create_synonyms("w w0_fld", "w0"),
    **_create_synonyms("wa_fld", "wa"),
    **_create_synonyms("mnu m_ncdm", "m_nu"),
    **_create_entries("omnuh2 omnuh2_active omega_ncdm", "m_nu", _NEUTRINO_DENSITY),
    **_create_entries("Omega_nu omega_nu omegan Omega_ncdm", "m_nu", f"{_NEUTRINO_DENSITY} h^2"),
    **_create_synonyms("nnu Neff", "N_eff"),
    **_create_entries("N_ur", "N_eff", "N_ur + 1.0132 N_ncdm"),
    **_create_synonyms("tau_reio", "tau"),
    **_create_entries("zrei z_reio", "tau", "the optical depth, not the redshift {name}"),
    **_create_synonyms("HMCode_logT_AGN log10T_heat_hmcode logt_agn", "log10_T_agn"),
    **_create_unsupported("Omega_k omk omegak omega_k", "Omega_m", "a flat universe", 0.0),
    **_create_unsupported("T_CMB TCMB T_cmb", "Omega_m", "T_CMB = 2.7255 K", 2.7255),
    **_create_unsupported("T_ncdm", "m_nu", "T_ncdm = 0.71611", 0.71611),
    **_create_unsupported(
        "num_massive_neutrinos N_ncdm deg_ncdm", "m_nu", "one massive neutrino species", 1.0
    ),
    **_create_unsupported("neutrino_hierarchy", "m_nu", "one massive species", "degenerate"),
    **_create_unsupported("meffsterile", "m_nu", "no sterile neutrino", 0.0),
    **_create_unsupported(
        "YHe yhe", "Omega_m", "the helium fraction of standard nucleosynthesis", "BBN"
    ),
    **_create_unsupported("nrun nrunrun alpha_s beta_s n_run", "n_s", "no running of n_s", 0.0),
    **_create_unsupported("pivot_scalar k_pivot k_s", "n_s", "a pivot of 0.05 / Mpc", 0.05),
    **_create_unsupported("cs2 cs2_fld cs2_de", "n_s", "a dark-energy sound speed of 1", 1.0),
    **_create_unsupported("mu_0 sigma_0", "n_s", "general relativity", 0.0),
    **_create_unsupported("r", "tau", "no tensor modes", 0.0),
    **_create_unsupported("Alens A_L", "tau", "a CMB lensing amplitude of 1", 1.0),
}

_NATIVE_NAMES = {entry.target for entry in FOREIGN_NAMES.values()}
_NATIVE_NAMES |= {"w1", "Omega_m_growth", "w_growth"}
_ALTERNATIVE_HINTS = {
    "omega_b": "It is Omega_b h^2.",
    "omega_cdm": "It is (Omega_m - Omega_b) h^2 - m_nu / 93.14.",
    "A_s_1e9": "It is exp(ln10As) / 10.",
}


def find_conversion_hint(name: str, known: Collection[str]) -> str | None:
    """State how the unknown `name` relates to the `known` names, if both are cosmological."""
    if not any(option in _NATIVE_NAMES or option in FOREIGN_NAMES for option in known):
        return None
    choices = f"Choose from {', '.join(known)}."
    if name in _ALTERNATIVE_HINTS:
        return f"{_ALTERNATIVE_HINTS[name]} {choices}"
    if name in _NATIVE_NAMES:  # A similar name would be another quantity.
        return f"It is not used here. {choices}"
    spelling = name if name in FOREIGN_NAMES else _find_foreign_spelling(name, known)
    if spelling is None:
        return None
    entry = FOREIGN_NAMES[spelling]
    hint = entry.hint.replace("{name}", spelling)
    return hint if entry.target in known or not entry.is_supported else f"{hint} {choices}"


def _find_foreign_spelling(name: str, known: Collection[str]) -> str | None:
    """The foreign name that differs from `name` only in case and underscores."""
    if name.lower() in map(str.lower, known) and name.lower() != "omega_cdm":
        return None
    key = name.lower().replace("_", "")
    return next((x for x in FOREIGN_NAMES if x.lower().replace("_", "") == key), None)
