"""The platforms that carry a camera, and what motion is plausible for each."""

from dataclasses import dataclass
from typing import Literal

Platform = Literal["walk", "drive", "robot"]


@dataclass(frozen=True, slots=True)
class PlatformSpec:
    usual_height_m: float | None
    top_speed_mps: float
    top_acceleration_mps2: float
    """Above this, a change from one frame to the next is an edit or a tracking fault."""


PLATFORMS: dict[Platform, PlatformSpec] = {
    "walk": PlatformSpec(usual_height_m=1.5, top_speed_mps=2.4, top_acceleration_mps2=15),
    "drive": PlatformSpec(usual_height_m=1.5, top_speed_mps=45, top_acceleration_mps2=40),
    "robot": PlatformSpec(usual_height_m=None, top_speed_mps=4, top_acceleration_mps2=15),
}
