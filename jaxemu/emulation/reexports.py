"""The names of `jaxemu.emulation` that live below it, since every package reads model files."""

from jaxemu._io.model_file import ModelFile, ModelFileError, read_model, write_model

__all__ = ["ModelFile", "ModelFileError", "read_model", "write_model"]
