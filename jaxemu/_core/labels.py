"""LaTeX labels of parameters."""

_LABELS = {
    "Omega_m": r"\Omega_\mathrm{m}",
    "Omega_b": r"\Omega_\mathrm{b}",
    "omega_b": r"\omega_\mathrm{b}",
    "omega_cdm": r"\omega_\mathrm{cdm}",
    "h": "h",
    "n_s": r"n_\mathrm{s}",
    "ln10As": r"\ln(10^{10} A_\mathrm{s})",
    "w0": "w_0",
    "wa": "w_a",
    "w1": "w_1",
    "tau": r"\tau",
    "A_planck": r"A_\mathrm{Planck}",
    "r_d": r"r_\mathrm{d}",
    "A_s_1e9": r"10^9 A_\mathrm{s}",
    "log10_T_agn": r"\log_{10} T_\mathrm{AGN}",
    "m_nu": r"m_\nu",
    "N_eff": r"N_\mathrm{eff}",
    "Omega_m_growth": r"\Omega_\mathrm{m}^\mathrm{growth}",
    "w_growth": r"w^\mathrm{growth}",
    "sigma8": r"\sigma_8",
    "S8": "S_8",
    "mor_ln_amplitude": r"\ln A",
    "mor_slope": r"\alpha_M",
    "mor_scatter": r"\sigma_{\ln \lambda}",
    "mor_z_slope": r"\alpha_z",
    "A_IA": r"A_\mathrm{IA}",
    "A2_IA": r"A_{2,\mathrm{IA}}",
    "eta2_IA": r"\eta_{2,\mathrm{IA}}",
    "b_TA": r"b_\mathrm{TA}",
    "eta_IA": r"\eta_\mathrm{IA}",
}
_NUMBERED = {
    "dz_source": r"\Delta z^\mathrm{s}",
    "dz_lens": r"\Delta z^\mathrm{l}",
    "m": "m",
    "b": "b",
    "Q": "Q",
}


def latex_label(name: str) -> str:
    """The label without dollar signs. An unknown name is set upright, as text."""
    kind, _, number = name.rpartition("_")
    if kind in _NUMBERED and number.isdigit():
        return f"{_NUMBERED[kind]}_{{{number}}}"
    plain = "".join(letter if letter.isalnum() else r"\_" for letter in name)
    return _LABELS.get(name, rf"\mathrm{{{plain}}}")
