from .ccl import ccl_mass_function
from .reexports import (
    CobayaSimulator,
    public_survey,
    read_cosmosis,
    read_sacc,
    read_survey,
    write_cosmolike,
    write_sacc,
)

__all__ = [
    "CobayaSimulator",
    "ccl_mass_function",
    "public_survey",
    "read_cosmosis",
    "read_sacc",
    "read_survey",
    "write_cosmolike",
    "write_sacc",
]
