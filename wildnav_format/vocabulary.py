"""The size of an episode, the names that labels take, and the platforms that carry a camera."""

from dataclasses import dataclass
from typing import Literal, get_args

LABEL_RULES_VERSION = 4
"""Raise this whenever the same moments would give another episode or another rule-written rationale."""

HISTORY_STEPS = 5
"""Seconds t-4 to t; the last position is 0,0."""
FUTURE_STEPS = 5
"""Seconds t+1 to t+5."""
ROUTE_STEPS = 50
"""Seconds t+1 to t+50, or as many of them as the stretch has."""
DEFAULT_JPEG_QUALITY = 85
"""Of a dataset's images, and so of those that a rollout sends to a policy."""

Direction = Literal["sharp_left", "left", "straight", "right", "sharp_right"]
SpeedTrend = Literal["slow_down", "keep", "speed_up"]
MetaAction = Literal[
    "sharp_left_slow_down",
    "sharp_left_keep",
    "sharp_left_speed_up",
    "left_slow_down",
    "left_keep",
    "left_speed_up",
    "straight_slow_down",
    "straight_keep",
    "straight_speed_up",
    "right_slow_down",
    "right_keep",
    "right_speed_up",
    "sharp_right_slow_down",
    "sharp_right_keep",
    "sharp_right_speed_up",
    "wait",
    "stop",
    "sidestep_left",
    "sidestep_right",
    "turn_back",
]
Scenario = Literal["turn", "crowd", "close_person", "crossing", "detour", "following", "oncoming", "yielding"]
Split = Literal["train", "val", "test", "mine", "tail_test"]
Platform = Literal["walk", "drive", "robot"]

META_ACTIONS: tuple[MetaAction, ...] = get_args(MetaAction)
SCENARIOS: tuple[Scenario, ...] = get_args(Scenario)
SPLITS: tuple[Split, ...] = get_args(Split)


@dataclass(frozen=True, slots=True)
class PlatformSpec:
    """What height and motion are plausible for a platform."""

    usual_height_m: float | None
    top_speed_mps: float
    top_acceleration_mps2: float
    """Above this, a change from one frame to the next is an edit or a tracking fault."""


PLATFORMS: dict[Platform, PlatformSpec] = {
    "walk": PlatformSpec(usual_height_m=1.5, top_speed_mps=2.4, top_acceleration_mps2=15),
    "drive": PlatformSpec(usual_height_m=1.5, top_speed_mps=45, top_acceleration_mps2=40),
    "robot": PlatformSpec(usual_height_m=None, top_speed_mps=4, top_acceleration_mps2=15),
}
