"""The base of every stage's part of the settings tree."""

import re
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationInfo, field_validator


class StageSettings(BaseModel):
    # A misspelt key must be an error, or the user believes in a setting that did nothing.
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @field_validator("*", mode="before")
    @classmethod
    def _without_thousands_point(cls, value: Any, info: ValidationInfo) -> Any:
        """pydantic would read `max_tokens: 2.000` as two."""
        is_whole = cls.model_fields[str(info.field_name)].annotation in (int, int | None)
        if is_whole and isinstance(value, str) and re.fullmatch(r"\d+\.000", value):
            raise ValueError("write a whole number without a point")
        return value


def _without_home(name: str) -> str:
    """Settings are published with the dataset, which must not name anyone's home."""
    path = Path(name)
    return f"~/{path.relative_to(Path.home()).as_posix()}" if path.is_relative_to(Path.home()) else name


NameOrPath = Annotated[str, Field(min_length=1), AfterValidator(_without_home)]
