"""Writes rationales by rule, putting the observed facts into words.

The analysis is given only an Observation, so it cannot know what happened next. A detector misses things, knows no
walls or kerbs, and does not track people. So it says what was detected, never that a way is clear or that someone is
approaching. The plan says what was done and where it led. It gives no cause, since none was observed.
"""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from wildnav_data.episodes.episode import Episode, Observation
from wildnav_data.episodes.geometry import (
    FORWARD,
    THRESHOLDS,
    Thresholds,
    angle_deg,
    as_points,
    camera_faces,
    relative_to,
    speeds_mps,
    travel_direction,
)
from wildnav_data.episodes.meta_actions import speed_trend
from wildnav_data.episodes.sampling import has_arrived
from wildnav_data.episodes.scenarios import CROWD_PEOPLE
from wildnav_data.perceive.vocabulary import Vocabulary
from wildnav_data.teacher.rationale import (
    DISTANCES_M,
    SIDES_DEG,
    Analysis,
    EndSide,
    PerceivedObject,
    Planning,
    Rationale,
)
from wildnav_format.objects import PERSON, GroundedObject
from wildnav_format.vocabulary import FUTURE_STEPS, MetaAction, Platform

RATIONALE_SOURCE = "rules"

_VEHICLE_EXTRA_HALF_WIDTH_M = 0.75
_MAX_RULES = 3
_NOTABLE_CHANGE_IN_PEOPLE = 2
"""A change of one is as often the detector's as the street's."""
_IMMINENT_S = 2.5

_IN_PATH, _LEFT, _RIGHT = "in my path", "to the left of my path", "to the right of my path"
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
_NUMBERS = {0: "no", 2: "two", 3: "three", 4: "four", 5: "five", 6: "six", 7: "seven", 8: "eight", 9: "nine"}
_PLURALS = {PERSON: "people"}


class _Body(NamedTuple):
    verb: str
    half_width_m: float
    """Something as wide as a person is in the way if its centre is this near the line of travel."""
    close_m: float
    look_ahead_m: float
    """At least; farther where five seconds cover more."""


_BODIES: dict[Platform, _Body] = {
    "walk": _Body("walking", 0.75, 3, 10),
    "robot": _Body("moving", 0.75, 3, 10),
    "drive": _Body("driving", 1.25, 6, 30),
}


class _Obstacle(NamedTuple):
    seen: GroundedObject
    along_m: float
    where: str
    moves: bool


def write_rationale(episode: Episode) -> Rationale:
    observation = episode.observation
    return Rationale(perception=perceive(observation), analysis=_analyse(observation), planning=_plan(episode))


def perceive(observation: Observation) -> list[PerceivedObject]:
    return [
        PerceivedObject(
            category=seen.category, position=seen.position, depth=seen.depth, distance_m=round(seen.distance_m, 1)
        )
        for seen in observation.history_objects[-1] or ()
    ]


def _analyse(observation: Observation) -> Analysis:
    limits, body = THRESHOLDS[observation.platform], _BODIES[observation.platform]
    history, objects = as_points(observation.history), observation.history_objects[-1]
    speeds = speeds_mps(history, limits)
    speed_mps = speeds[-1] if speeds[-1] >= limits.standing_mps else 0.0
    evolution = [_own_motion(speeds, body, limits), *_people_over_time(observation.history_objects)]

    if objects is None:
        space = "The space ahead was not checked for obstacles."
        risk = "The risk of a collision is unknown."
    else:
        reach_m = 5 * math.ceil(max(body.look_ahead_m, FUTURE_STEPS * speed_mps) / 5)
        obstacles = _obstacles(objects, _line_of_travel(history, limits), reach_m, body, observation.vocabulary)
        space, risk = _traversable_space(obstacles, reach_m), _collision_risk(obstacles, speed_mps, body)
    return Analysis(
        scene_evolution=" ".join(evolution),
        goal_location=_goal_location(observation),
        traversable_space=space,
        interaction_rules=_interaction_rules(
            objects or [], limits.crossing_m, observation.platform, observation.vocabulary
        ),
        collision_risk=risk,
    )


def _own_motion(speeds: Sequence[float], body: _Body, limits: Thresholds) -> str:
    trend = speed_trend(speeds[0], speeds[-1:], limits)
    if speeds[-1] < limits.standing_mps:
        return "I have just come to a stop." if trend == "slow_down" else "I am standing still."
    change = {"keep": "", "slow_down": ", slower than a moment ago", "speed_up": ", faster than a moment ago"}[trend]
    return f"I am {body.verb} at about {speeds[-1]:.1f} m/s{change}."


def _people_over_time(frames: Sequence[list[GroundedObject] | None]) -> list[str]:
    if frames[0] is None or frames[-1] is None:
        return []
    before, now = ([seen.distance_m for seen in frame if seen.category == PERSON] for frame in (frames[0], frames[-1]))
    if abs(len(now) - len(before)) >= _NOTABLE_CHANGE_IN_PEOPLE:
        said = [f"Four seconds ago I saw {counted(PERSON, len(before))}; now I see {counted(PERSON, len(now))}."]
    else:
        said = [f"I see {counted(PERSON, len(now))}."] if now else []
    if before and now and min(before) - min(now) >= max(2, min(before) / 3):
        said.append(
            f"The distance to the nearest person has shrunk from {_metres(min(before))} to {_metres(min(now))}."
        )
    return said


def _goal_location(observation: Observation) -> str:
    if has_arrived(observation.goal, observation.platform):
        return "I am already at the goal."
    (goal,) = as_points(observation.goal)
    return f"The goal is {_metres(abs(goal))} away, {_bearing(goal)}."


def _line_of_travel(history: Sequence[complex], limits: Thresholds) -> complex:
    """The direction of travel, or the camera's just after a corner, when the former still points the old way."""
    direction = travel_direction(history, limits)
    return direction if camera_faces(direction) else FORWARD


def _obstacles(
    objects: Sequence[GroundedObject], line: complex, reach_m: int, body: _Body, vocabulary: Vocabulary
) -> list[_Obstacle]:
    """What stands on the ground within reach, in the order in which it would be passed."""
    obstacles = []
    for seen in objects:
        category = vocabulary[seen.category]
        if seen.distance_m <= reach_m and category.placement == "standing":
            point = relative_to(complex(seen.x_m, seen.y_m), line)
            half_width_m = body.half_width_m + (_VEHICLE_EXTRA_HALF_WIDTH_M if category.role == "vehicle" else 0)
            in_path = point.real > 0 and abs(point.imag) <= half_width_m
            where = _IN_PATH if in_path else _LEFT if point.imag > 0 else _RIGHT
            obstacles.append(_Obstacle(seen, point.real, where, category.moves))
    return sorted(obstacles, key=lambda obstacle: obstacle.along_m)


def _traversable_space(obstacles: Sequence[_Obstacle], reach_m: int) -> str:
    found = [
        f"{_tally(categories)} {where}"
        for where in (_IN_PATH, _LEFT, _RIGHT)
        if (categories := [obstacle.seen.category for obstacle in obstacles if obstacle.where == where])
    ]
    if len(found) > 1:
        found[-1] = f"and {found[-1]}"
    return f"Within {reach_m} m I detect {', '.join(found) or 'no obstacle on the ground'}."


def _collision_risk(obstacles: Sequence[_Obstacle], speed_mps: float, body: _Body) -> str:
    if first := next((obstacle for obstacle in obstacles if obstacle.where == _IN_PATH), None):
        what = f"The first thing in my path is {counted(first.seen.category)}, {_metres(first.along_m)} ahead"
        if not speed_mps:
            return f"{what}, which matters once I move off."
        seconds = first.along_m / speed_mps
        when = "a second or so" if seconds < 1.5 else f"about {round(seconds)} seconds"
        warning = ", so there is a risk of collision" if seconds <= _IMMINENT_S else ""
        return f"{what}. At this speed I would reach that spot in {when}{warning}."
    movers = [obstacle.seen for obstacle in obstacles if obstacle.moves]
    nearest = min(movers, key=lambda seen: seen.distance_m, default=None)
    if nearest and nearest.distance_m <= body.close_m:
        return _sentence(
            f"{counted(nearest.category)} is {_metres(nearest.distance_m)} away and could move into my path"
        )
    return "Nothing that I detect nearby is in my path."


def _interaction_rules(
    objects: Sequence[GroundedObject], reach_m: float, platform: Platform, vocabulary: Vocabulary
) -> str:
    """The customs that something in view calls for, out of those that hold in every country."""
    categories = [seen.category for seen in objects if seen.distance_m <= reach_m]
    driving, rules = platform == "drive", []
    nearest = {vocabulary[name].role: name for name in reversed(categories)}
    if "signal" in nearest:
        rules.append(f"check the {nearest['signal']} before {'passing it' if driving else 'crossing a road'}")
    if crosswalk := nearest.get("crosswalk"):
        rules.append(f"be ready to stop at the {crosswalk}" if driving else f"use the {crosswalk} if I cross the road")
    if PERSON in categories:
        crowded = categories.count(PERSON) >= CROWD_PEOPLE
        if platform == "walk":
            rules.append("be ready to slow down in the crowd" if crowded else "leave room when passing people")
        else:
            rules.append("give way to people")
    if "vehicle" in nearest:
        rules.append("keep a safe distance from other vehicles" if driving else "watch for moving vehicles")
    if "two_wheeler" in nearest:
        rules.append("watch for anything on two wheels")
    if "sign" in nearest:
        rules.append(f"heed the {nearest['sign']} if it applies to me")
    return f"I should {_listed(rules[:_MAX_RULES] or ['give way to anyone who comes close'])}."


def _plan(episode: Episode) -> Planning:
    (end,), (goal,) = as_points(episode.future[-1]), as_points(episode.goal)
    end_distance = next(name for name, (_, max_m) in DISTANCES_M[episode.platform].items() if abs(end) < max_m)
    in_place = end_distance == "none"
    return Planning(
        text=_plan_text(episode.meta_action, None if in_place else end, goal, THRESHOLDS[episode.platform].arrival_m),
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


def _plan_text(action: MetaAction, end: complex | None, goal: complex, arrival_m: float) -> str:
    opening = f"I will {_ACTIONS[action]}."
    if end is None:
        return opening if action == "wait" else f"{opening} In five seconds I will be about where I am now."
    remaining_m = abs(goal - end)
    progress = "at the goal" if remaining_m <= arrival_m else f"{_metres(remaining_m)} from the goal"
    return f"{opening} In five seconds I will be {_metres(abs(end))} from here ({_bearing(end)}) and {progress}."


def _metres(distance_m: float) -> str:
    """A distance in words, with no more digits than one camera can measure."""
    if distance_m < 0.75:
        return "less than 1 m"
    return f"about {round(distance_m) if distance_m < 20 else 5 * round(distance_m / 5)} m"


def _bearing(point: complex) -> str:
    bearing_deg = angle_deg(FORWARD, point)
    side = "left" if bearing_deg > 0 else "right"
    sectors = (
        (8, "straight ahead"),
        (20, f"ahead and slightly to the {side}"),
        (65, f"ahead and to the {side}"),
        (120, f"to the {side}"),
        (160, f"behind and to the {side}"),
    )
    return next((words for limit_deg, words in sectors if abs(bearing_deg) <= limit_deg), "directly behind")


def counted(category: str, count: int = 1) -> str:
    if count == 1:
        return f"{'an' if category[0] in 'aeiou' else 'a'} {category}"
    plural = _PLURALS.get(category, category + ("es" if category.endswith(("s", "x", "ch", "sh")) else "s"))
    return f"{_NUMBERS.get(count, count)} {plural}"


def _listed(items: Sequence[str]) -> str:
    return f"{', '.join(items[:-1])} and {items[-1]}" if len(items) > 1 else items[0]


def _tally(categories: Iterable[str]) -> str:
    """Counts categories in words, such as "three people, a car and a bench"."""
    return _listed([counted(category, count) for category, count in Counter(categories).most_common()])


def _sentence(words: str) -> str:
    return f"{words[0].upper()}{words[1:]}."
