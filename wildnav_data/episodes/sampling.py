"""Draws each episode's goal and split by hash: the same on every machine, in any order, and after data is added."""

import hashlib
import unicodedata
from bisect import bisect_right
from itertools import accumulate

from numpy.typing import ArrayLike

from wildnav_data.episodes.geometry import THRESHOLDS, as_points
from wildnav_data.episodes.settings import EpisodeSettings
from wildnav_format.vocabulary import FUTURE_STEPS, SPLITS, Platform, Split


def draw(*keys: str | int) -> float:
    """A number in [0, 1) that depends on the keys alone."""
    digest = hashlib.sha256("/".join(map(str, keys)).encode()).digest()
    return int.from_bytes(digest[:6], "big") / 2**48


def goal_horizon_s(episode_id: str, route_steps: int, settings: EpisodeSettings) -> int:
    """How many seconds ahead the goal is: beyond the waypoints if the route allows, so as not to give them away."""
    beyond = route_steps - FUTURE_STEPS
    if settings.goal == "paper" or beyond == 0:
        return FUTURE_STEPS
    return FUTURE_STEPS + 1 + int(draw("goal", episode_id) * beyond)


def has_arrived(goal: ArrayLike, platform: Platform) -> bool:
    """Whether the goal is within the arrival distance, however many seconds ahead it was drawn."""
    return abs(as_points(goal)[0]) <= THRESHOLDS[platform].arrival_m


def block_of(t: int, settings: EpisodeSettings) -> int:
    """The block of second t. No episode, route or goal crosses blocks. A video that is not divided is one block."""
    return t // settings.block_s if settings.split_by == "block" else 0


def split_of(video_id: str, city: str, t: int, settings: EpisodeSettings) -> Split:
    if settings.split_by == "city":
        # "New York" and "new york " on different sides of the split would be a leak.
        position = draw("city", " ".join(unicodedata.normalize("NFKC", city).casefold().split()))
    else:
        position = draw(settings.split_by, video_id, block_of(t, settings))

    ends = list(accumulate(getattr(settings.shares, split) for split in SPLITS))
    return SPLITS[bisect_right(ends, position * ends[-1])]
