"""Where the goal lies along the route, and whether it has been reached."""

from numpy.typing import ArrayLike

from wildnav_data.episodes.draws import draw
from wildnav_data.episodes.geometry import as_points
from wildnav_data.episodes.settings import EpisodeSettings
from wildnav_data.episodes.thresholds import THRESHOLDS
from wildnav_format.platforms import Platform
from wildnav_format.vocabulary import FUTURE_STEPS


def goal_horizon_s(episode_id: str, route_steps: int, settings: EpisodeSettings) -> int:
    """A far goal lies beyond the waypoints wherever the route does, so that it does not give the answer away."""
    beyond = route_steps - FUTURE_STEPS
    if settings.goal == "paper" or beyond == 0:
        return FUTURE_STEPS
    return FUTURE_STEPS + 1 + int(draw("goal", episode_id) * beyond)


def has_arrived(goal: ArrayLike, platform: Platform) -> bool:
    """By distance: someone who stands at the goal has arrived, however many seconds ahead it was drawn."""
    return abs(as_points(goal)[0]) <= THRESHOLDS[platform].arrival_m
