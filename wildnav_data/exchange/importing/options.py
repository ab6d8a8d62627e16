"""What the user says of the camera and of where it sits."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Rig:
    """None stands for not given. The mount is measured from the point and heading that the poses describe."""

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
    """None leaves it to the bag."""

    image_topic: str | None = None
    pose_topic: str | None = None
    camera_info_topic: str | None = None
    base_frame: str | None = None
    world_frame: str | None = None
    pose_offset_s: float | None = None
