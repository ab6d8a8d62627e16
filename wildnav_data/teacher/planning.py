"""The plan, by rule: what was done and where it led. Why it was done was not observed, so no cause is given."""

from wildnav_data.episodes.episode import Episode
from wildnav_data.episodes.geometry import FORWARD, angle_deg, as_points
from wildnav_data.episodes.thresholds import THRESHOLDS
from wildnav_data.teacher.endpoints import DISTANCES_M, SIDES_DEG
from wildnav_data.teacher.phrases import bearing, metres
from wildnav_data.teacher.rationale import EndSide, Planning
from wildnav_format.vocabulary import MetaAction

_DIRECTIONS = {
    "sharp_left": "turn sharply left",
    "left": "bear left",
    "straight": "go straight on",
    "right": "bear right",
    "sharp_right": "turn sharply right",
}
_TRENDS = {"slow_down": "and slow down", "keep": "at a steady speed", "speed_up": "and pick up speed"}
_ACTIONS: dict[str, str] = {
    **{f"{way}_{trend}": f"{turn} {pace}" for way, turn in _DIRECTIONS.items() for trend, pace in _TRENDS.items()},
    "wait": "wait here",
    "stop": "come to a stop",
    "sidestep_left": "move over to the left",
    "sidestep_right": "move over to the right",
    "turn_back": "turn back",
}


def plan(episode: Episode) -> Planning:
    (end,), (goal,) = as_points(episode.future[-1]), as_points(episode.goal)
    end_distance = next(name for name, (_, most_m) in DISTANCES_M[episode.platform].items() if abs(end) < most_m)
    in_place = end_distance == "none"
    return Planning(
        text=_text(episode.meta_action, None if in_place else end, goal, THRESHOLDS[episode.platform].arrival_m),
        meta_action=episode.meta_action,
        end_side="ahead" if in_place else _side(end),
        end_distance=end_distance,
    )


def _side(end: complex) -> EndSide:
    bearing_deg = angle_deg(FORWARD, end)
    if abs(bearing_deg) <= SIDES_DEG["ahead"][1]:
        return "ahead"
    if abs(bearing_deg) >= 180 - SIDES_DEG["behind"][1]:
        return "behind"
    return "left" if bearing_deg > 0 else "right"


def _text(action: MetaAction, end: complex | None, goal: complex, arrival_m: float) -> str:
    intent = f"I will {_ACTIONS[action]}."
    if end is None:
        return intent if action == "wait" else f"{intent} In five seconds I will be about where I am now."
    remaining_m = abs(goal - end)
    progress = "at the goal" if remaining_m <= arrival_m else f"{metres(remaining_m)} from the goal"
    return f"{intent} In five seconds I will be {metres(abs(end))} from here ({bearing(end)}) and {progress}."
