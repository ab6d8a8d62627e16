"""The base of every stage's part of the settings tree."""

from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, Field


class StageSettings(BaseModel):
    # A misspelt key must be an error, or the user believes in a setting that did nothing.
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


def _without_home(name: str) -> str:
    """Settings are published with the dataset, which must not name anyone's home."""
    path = Path(name)
    return f"~/{path.relative_to(Path.home()).as_posix()}" if path.is_relative_to(Path.home()) else name


NameOrPath = Annotated[str, Field(min_length=1), AfterValidator(_without_home)]
