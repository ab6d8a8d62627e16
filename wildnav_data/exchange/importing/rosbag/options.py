"""What the user says of a bag's topics and frames."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class BagOptions:
    """None leaves it to the bag."""

    image_topic: str | None = None
    pose_topic: str | None = None
    camera_info_topic: str | None = None
    base_frame: str | None = None
    world_frame: str | None = None
    pose_offset_s: float | None = None
