"""The base of everything that is read from a YAML config."""

from pydantic import BaseModel, ConfigDict


class Section(BaseModel):
    """A frozen block of settings that refuses unknown keys and non-finite numbers."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)
