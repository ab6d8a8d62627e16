"""The analysis, by rule. It is handed an Observation, so it cannot know what happened next.

A detector misses things, knows no walls or kerbs, and does not follow one person from frame to frame. So these
sentences say what was detected, never that a way is clear or that someone is approaching.
"""

from collections.abc import Sequence
from typing import NamedTuple

from wildnav_data.episodes.episode import Observation
from wildnav_data.episodes.geometry import FORWARD, angle_deg, as_points, course, relative_to, speeds_mps
from wildnav_data.episodes.goals import has_arrived
from wildnav_data.episodes.meta_actions import speed_trend
from wildnav_data.episodes.scenarios import CROWD_PEOPLE
from wildnav_data.episodes.thresholds import THRESHOLDS, Thresholds
from wildnav_data.episodes.vocabulary import FUTURE_STEPS
from wildnav_data.perceive.objects import GroundedObject
from wildnav_data.perceive.vocabulary import CATEGORIES, PERSON
from wildnav_data.platforms import Platform
from wildnav_data.teacher.phrases import counted, listed, metres, place, sentence, tally
from wildnav_data.teacher.rationale import Analysis


class _Body(NamedTuple):
    verb: str
    half_width_m: float
    """Of the strip in which an object's centre is in the way."""
    close_m: float
    look_ahead_m: float
    """At least; farther where five seconds cover more."""


_BODIES: dict[Platform, _Body] = {
    "walk": _Body("walking", 0.75, 3, 10),
    "robot": _Body("moving", 0.75, 3, 10),
    "drive": _Body("driving", 1.75, 6, 30),
}
_TWO_WHEELERS = frozenset({"bicycle", "motorcycle", "scooter"})
_VEHICLES = frozenset({"car", "truck", "bus", "train"})
_NOTABLE_CHANGE_IN_PEOPLE = 2
"""A change of one is as often the detector's as the street's."""
_IMMINENT_S = 2.5
_CAMERA_ON_COURSE_DEG = 25


class _Obstacle(NamedTuple):
    seen: GroundedObject
    along_m: float
    left_m: float


def analyse(observation: Observation) -> Analysis:
    limits, body = THRESHOLDS[observation.platform], _BODIES[observation.platform]
    history, objects = as_points(observation.history), observation.history_objects[-1]
    speeds = speeds_mps(history, limits)
    speed_mps = speeds[-1] if speeds[-1] >= limits.standing_mps else 0.0
    evolution = [_own_motion(speeds, body, limits), *_people_over_time(observation.history_objects)]

    if objects is None:
        space = "The space ahead was not checked for obstacles."
        risk = "The risk of a collision is unknown."
    else:
        reach_m = max(body.look_ahead_m, FUTURE_STEPS * speed_mps)
        obstacles = _obstacles(objects, _line_of_travel(history, limits), reach_m)
        in_line = [obstacle for obstacle in obstacles if abs(obstacle.left_m) <= body.half_width_m]
        space = _traversable_space(obstacles, in_line, reach_m, body)
        risk = _collision_risk(objects, in_line, speed_mps, body)
    return Analysis(
        scene_evolution=" ".join(evolution),
        goal_location=_goal_location(observation),
        traversable_space=space,
        interaction_rules=_interaction_rules(objects or [], limits.crossing_m, observation.platform),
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
    if not now:
        return [sentence(f"I saw {counted(PERSON, len(before))} four seconds ago and see none now")] if before else []

    count = f"I see {counted(PERSON, len(now))}"
    if not before:
        count += " where I saw none four seconds ago"
    elif abs(len(now) - len(before)) >= _NOTABLE_CHANGE_IN_PEOPLE:
        count += f", {'more' if len(now) > len(before) else 'fewer'} than four seconds ago"
    if before and min(before) - min(now) >= max(2, min(before) / 3):
        gap = f"the distance to the nearest person has shrunk from {metres(min(before))} to {metres(min(now))}"
        return [sentence(count), sentence(gap)]
    return [sentence(count)]


def _goal_location(observation: Observation) -> str:
    if has_arrived(observation.goal, observation.platform):
        return "I am already at the goal."
    return f"The goal is {place(as_points(observation.goal)[0])}."


def _line_of_travel(history: Sequence[complex], limits: Thresholds) -> complex:
    """Just after a corner the course still points the old way, and the camera is the better guide."""
    direction = course(history, limits)
    return direction if abs(angle_deg(FORWARD, direction)) <= _CAMERA_ON_COURSE_DEG else FORWARD


def _obstacles(objects: Sequence[GroundedObject], line: complex, reach_m: float) -> list[_Obstacle]:
    """What stands on the ground within reach, nearest first."""
    placed = [
        (seen, relative_to(complex(seen.x_m, seen.y_m), line))
        for seen in objects
        if seen.distance_m <= reach_m and CATEGORIES[seen.category].stands_on_ground
    ]
    obstacles = [_Obstacle(seen, point.real, point.imag) for seen, point in placed if point.real > 0]
    return sorted(obstacles, key=lambda obstacle: obstacle.along_m)


def _traversable_space(obstacles: list[_Obstacle], in_line: list[_Obstacle], reach_m: float, body: _Body) -> str:
    if not obstacles:
        return f"I detect no obstacle within {metres(reach_m)}."
    left = [obstacle.seen.category for obstacle in obstacles if obstacle.left_m > body.half_width_m]
    right = [obstacle.seen.category for obstacle in obstacles if obstacle.left_m < -body.half_width_m]
    groups = (
        ([obstacle.seen.category for obstacle in in_line], "in my path"),
        (left, "to the left of my path"),
        (right, "to the right of my path"),
    )
    found = [f"{tally(categories)} {where}" for categories, where in groups if categories]
    return f"Within {metres(reach_m)} I detect {'; '.join(found)}."


def _collision_risk(objects: Sequence[GroundedObject], in_line: list[_Obstacle], speed_mps: float, body: _Body) -> str:
    if in_line:
        seen, along_m, _ = in_line[0]
        if not speed_mps:
            return f"If I move off, the first thing in my way is {counted(seen.category)}, {metres(along_m)} ahead."
        seconds = along_m / speed_mps
        when = "in a second or so" if seconds < 1.5 else f"in about {round(seconds)} seconds"
        if seconds <= _IMMINENT_S:
            lead = f"There is a risk of collision: {counted(seen.category)} is"
        else:
            lead = f"The first thing in my path is {counted(seen.category)}"
        return f"{lead} {metres(along_m)} ahead, where I would be {when} at this speed."
    close = [seen for seen in objects if seen.distance_m <= body.close_m and CATEGORIES[seen.category].moves]
    if close:
        seen = min(close, key=lambda one: one.distance_m)
        return sentence(f"{counted(seen.category)} is only {metres(seen.distance_m)} away and could move into my path")
    return "Nothing that I detect is in my path."


def _interaction_rules(objects: Sequence[GroundedObject], reach_m: float, platform: Platform) -> str:
    """Only customs that hold in every country, and only those that something in view calls for."""
    categories = [seen.category for seen in objects if seen.distance_m <= reach_m]
    driving, rules = platform == "drive", []
    if "traffic light" in categories:
        rules.append(f"check the traffic light before {'passing it' if driving else 'crossing a road'}")
    if "traffic sign" in categories:
        rules.append("heed the traffic sign if it applies to me")
    if PERSON in categories:
        crowded = categories.count(PERSON) >= CROWD_PEOPLE
        if platform == "walk":
            rules.append("be ready to slow down in the crowd" if crowded else "leave room when passing people")
        else:
            rules.append("give way to people")
    if _TWO_WHEELERS.intersection(categories):
        rules.append("leave room for anything on two wheels")
    if _VEHICLES.intersection(categories):
        rules.append("keep a safe distance from other vehicles" if driving else "watch for moving vehicles")
    return f"I should {listed(rules or ['give way to anyone who comes close'])}."
