"""What a plan's coarse end side and distance mean. Whoever writes a plan and whoever checks it both go by this."""

import math

from wildnav_data.episodes.thresholds import THRESHOLDS
from wildnav_data.teacher.rationale import EndDistance, EndSide
from wildnav_format.platforms import Platform

SIDES_DEG: dict[EndSide, tuple[float, float]] = {
    "ahead": (0, 20),
    "left": (70, 50),
    "right": (-70, 50),
    "behind": (180, 60),
}
"""The middle of each sector and its half width, as bearings from the camera's axis."""


def _bands(platform: Platform, short_m: float, medium_m: float) -> dict[EndDistance, tuple[float, float]]:
    none_m = THRESHOLDS[platform].in_place_m
    return {
        "none": (0, none_m),
        "short": (none_m, short_m),
        "medium": (short_m, medium_m),
        "long": (medium_m, math.inf),
    }


DISTANCES_M: dict[Platform, dict[EndDistance, tuple[float, float]]] = {
    "walk": _bands("walk", 4, 8),
    "robot": _bands("robot", 3, 6),
    "drive": _bands("drive", 20, 60),
}
