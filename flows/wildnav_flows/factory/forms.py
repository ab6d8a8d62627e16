"""The groups of fields in the factory's forms. Each field is an option of `wildnav build`."""

from typing import Annotated, Any, Literal

from pydantic import Field

from wildnav_data.profiles import PROFILES
from wildnav_data.video.manifest import CAMERA_HEIGHT_RANGE_M, FOV_RANGE_DEG
from wildnav_flows.forms import Empty, Group, number_box
from wildnav_format.platforms import Platform
from wildnav_format.vocabulary import SPLITS

Unchanged = Literal["unchanged"]
HEADS = {
    "blurred": {"detect": True, "keep_faces": False},
    "kept": {"keep_faces": True},
    "kept, and no objects detected": {"detect": False, "keep_faces": True},
}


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
