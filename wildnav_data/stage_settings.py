"""The base of every stage's part of the settings tree."""

from pydantic import BaseModel, ConfigDict


class StageSettings(BaseModel):
    # A misspelt key must be an error, or the user believes in a setting that did nothing.
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)
