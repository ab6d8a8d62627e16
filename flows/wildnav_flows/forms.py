"""The fields of the forms. Each of those in the build forms' groups is an option of `wildnav build`."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, StringConstraints
from pydantic.json_schema import SkipJsonSchema

from wildnav_data.builder.options import PROFILES
from wildnav_data.video.manifest import CAMERA_HEIGHT_RANGE_M, FOV_RANGE_DEG, IMAGE_RATE_RANGE_HZ
from wildnav_format.vocabulary import SPLITS, Platform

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
Unchanged = Literal["unchanged"]
HEADS = {
    "blurred": {"detect": True, "keep_faces": False},
    "kept": {"keep_faces": True},
    "kept, and no objects detected": {"detect": False, "keep_faces": True},
}


class Group(BaseModel):
    """Fields that are options of a command."""

    model_config = ConfigDict(extra="forbid")

    def options(self) -> dict[str, Any]:
        return {name: value for name, value in self if value != "unchanged"}


def number_box(title: str, description: str) -> Any:
    """Prefect lets it stay empty only if its schema has no default, which holds only within a Group."""
    return Field(default_factory=lambda: None, title=title, description=description)


class Videos(Group):
    """What is known of these videos. A manifest's row wins."""

    platform: Literal[Unchanged, Platform] = Field(
        "unchanged", title="Platform", description="What carries the camera. A new video is a walk."
    )
    fov_deg: Annotated[float, Field(ge=FOV_RANGE_DEG[0], le=FOV_RANGE_DEG[1])] | Empty = number_box(
        "Field of view", "Horizontal, in degrees. Estimated if empty."
    )
    camera_height_m: Annotated[float, Field(ge=CAMERA_HEIGHT_RANGE_M[0], le=CAMERA_HEIGHT_RANGE_M[1])] | Empty = (
        number_box("Camera height", "In metres above the ground. Estimated if empty.")
    )
    image_rate_hz: Annotated[float, Field(ge=IMAGE_RATE_RANGE_HZ[0], le=IMAGE_RATE_RANGE_HZ[1])] | Empty = number_box(
        "Image rate", "Images a second, for a folder of numbered images."
    )
    split: Literal[Unchanged, *SPLITS] = Field(  # type: ignore[valid-type]
        "unchanged", title="Split", description="Puts all their episodes in one. New videos are shared out by a hash."
    )


class Settings(Group):
    """The dataset remembers these. A new one starts with the cpu profile, far goals and blurred heads."""

    profile: Literal[Unchanged, *PROFILES] = Field(  # type: ignore[valid-type]
        "unchanged", title="Profile", description="The paper's needs GPUs and the teacher. The cpu one needs neither."
    )
    goal: Literal[Unchanged, "far", "paper"] = Field(
        "unchanged", title="Goal", description="A far one is 6 to 50 s ahead. The paper's is the fifth waypoint."
    )
    heads: Literal[Unchanged, *HEADS] = Field(  # type: ignore[valid-type]
        "unchanged", title="Heads", description="Of bystanders. Blurring needs the detector."
    )

    def options(self) -> dict[str, Any]:
        options = super().options()
        heads = HEADS.get(options.pop("heads", ""), {})
        return options | heads
