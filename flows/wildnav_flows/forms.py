"""Kinds of field that several forms have."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, StringConstraints
from pydantic.json_schema import SkipJsonSchema

# A secret key may hold slashes. Digits after the colon are a port.
_PASSWORD = r"://[^/?#:\[]*:(?!\d*([/?#]|$))[^@]*@"
_SIGNATURE = r"://.*[?&][^=&]*(sig|token|key|secret|auth|credential|passw|policy|hmac)[^=&]*="

Text = Annotated[str, StringConstraints(strip_whitespace=True)]
"""The form's boxes take several lines, so Enter leaves a line break."""
OptionalLocation = Annotated[Text, Field(json_schema_extra={"not": {"pattern": f"(?i){_PASSWORD}|{_SIGNATURE}"}})]
"""The server checks this schema before it stores a run, and so never holds a URL's password or signature."""
Location = Annotated[OptionalLocation, Field(min_length=1)]
Count = Annotated[int, Field(ge=1)]
Empty = SkipJsonSchema[None]
"""A box left empty. For a plain None, the form has a tab to choose the type."""


class Group(BaseModel):
    """Fields that are options of a command."""

    model_config = ConfigDict(extra="forbid")

    def options(self) -> dict[str, Any]:
        return {name: value for name, value in self if value != "unchanged"}


def number_box(title: str, description: str) -> Any:
    """Prefect lets it stay empty only if its schema has no default, which holds only within a Group."""
    return Field(default_factory=lambda: None, title=title, description=description)
