"""The names of `jaxemu.interop` that configs also use, and that therefore live below it."""

from jaxemu.emulation.generation.cobaya_simulator import CobayaSimulator
from jaxemu.formats.cosmolike_files import write_cosmolike
from jaxemu.formats.cosmosis_files import read_cosmosis
from jaxemu.formats.sacc_files import read_sacc, write_sacc
from jaxemu.formats.surveys import public_survey, read_survey

__all__ = [
    "CobayaSimulator",
    "public_survey",
    "read_cosmosis",
    "read_sacc",
    "read_survey",
    "write_cosmolike",
    "write_sacc",
]
