"""The options of an import: the camera, its mount, and a bag's topics and frames."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Rig:
    """The camera and its mount, measured from the point and heading that the poses describe. None is not given."""

    fov_deg: float | None = None
    camera_height_m: float | None = None
    forward_m: float | None = None
    left_m: float | None = None
    yaw_deg: float | None = None
    pitch_deg: float | None = None

    @property
    def has_mount(self) -> bool:
        return any(value is not None for value in (self.forward_m, self.left_m, self.yaw_deg, self.pitch_deg))


@dataclass(frozen=True, slots=True)
class BagOptions:
    """The topics and frames to read. None means that it is found in the bag."""

    image_topic: str | None = None
    pose_topic: str | None = None
    camera_info_topic: str | None = None
    base_frame: str | None = None
    world_frame: str | None = None
    pose_offset_s: float | None = None
