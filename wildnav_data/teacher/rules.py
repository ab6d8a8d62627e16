"""Writes rationales by rule, putting the facts into words.

The analysis is given only an Observation, so it cannot know what happened next. A detector misses things and knows no
walls or kerbs, so nothing is counted, and no way is called clear. The plan says what was done and where it led. It
gives no cause, since none was observed.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from wildnav_data.episodes.episode import Episode, Observation
from wildnav_data.episodes.geometry import FORWARD, THRESHOLDS, angle_deg, as_points
from wildnav_data.episodes.object_motion import ObjectMotion, is_moving
from wildnav_data.episodes.sampling import has_arrived
from wildnav_data.episodes.scenarios import CROWD_PEOPLE
from wildnav_data.teacher.facts import BODIES, Facts, Obstacle, Side, facts_of
from wildnav_data.teacher.rationale import (
    DISTANCES_M,
    SIDES_DEG,
    Analysis,
    EndSide,
    PerceivedObject,
    Planning,
    Rationale,
)
from wildnav_format.objects import PERSON
from wildnav_format.scene_tags import SceneTags
from wildnav_format.vocabulary import FUTURE_STEPS, MetaAction, Platform

RATIONALE_SOURCE = "rules"

_MAX_RULES = 3
_MAX_MOTIONS = 3
_IMMINENT_S = 2.5

_VERBS: dict[Platform, str] = {"walk": "walking", "robot": "moving", "drive": "driving"}
_SIDES: dict[Side, str] = {
    "ahead": "directly ahead",
    "left": "on my left",
    "right": "on my right",
    "aside": "beside my path",
}
_MOTIONS: dict[ObjectMotion, str] = {
    "standing": "not moving",
    "moving": "moving",
    "same_way": "going my way",
    "oncoming": "coming towards me",
    "crossing_left": "crossing to the left",
    "crossing_right": "crossing to the right",
}
_SURFACES = {
    "sidewalk": "a sidewalk",
    "road": "a road",
    "crosswalk": "a pedestrian crossing",
    "paving": "paved",
    "unpaved": "unpaved",
    "snow": "covered in snow",
    "floor": "an indoor floor",
}
_PLACES = {
    "street": "in a street",
    "alley": "in an alley",
    "square": "in a square",
    "market": "in a market",
    "park": "in a park",
    "waterfront": "by the water",
    "indoors": "indoors",
}
_TIMES = {"day": "by day", "dusk": "at dusk", "night": "at night"}
_WEATHERS = {
    "clear": "in clear weather",
    "overcast": "under clouds",
    "rain": "in the rain",
    "snow": "in the snow",
    "fog": "in fog",
}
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
_REACHING = "I would get there", "I steer past it"
_PLURALS = {PERSON: "people"}


def write_rationale(episode: Episode) -> Rationale:
    observation = episode.observation
    return Rationale(perception=perceive(observation), analysis=analyse(observation), planning=_plan(episode))


def perceive(observation: Observation) -> list[PerceivedObject]:
    return [
        PerceivedObject(
            category=seen.category, position=seen.position, depth=seen.depth, distance_m=round(seen.distance_m, 1)
        )
        for seen in observation.history_objects[-1] or ()
    ]


def analyse(observation: Observation) -> Analysis:
    facts = facts_of(observation)
    return Analysis(
        scene_evolution=" ".join([*_own_motion(facts, observation), *_scene(observation.tags), *_others_motion(facts)]),
        goal_location=_goal_location(observation),
        traversable_space=_traversable_space(facts),
        interaction_rules=_interaction_rules(facts, observation),
        collision_risk=_collision_risk(facts, observation.platform),
    )


def _own_motion(facts: Facts, observation: Observation) -> Iterator[str]:
    if facts.speed_mps:
        change = {"keep": "", "slow_down": ", slower than a moment ago", "speed_up": ", faster than a moment ago"}
        speed = "" if observation.scale_source == "assumed" else f" at about {facts.speed_mps:.1f} m/s"
        yield f"I am {_VERBS[observation.platform]}{speed}{change[facts.trend]}."
    else:
        yield "I have just come to a stop." if facts.trend == "slow_down" else "I am standing still."
    if facts.looks != "ahead":
        yield f"I am looking to the {facts.looks} of where I am going."


def _scene(tags: SceneTags) -> Iterator[str]:
    words = _PLACES.get(tags.place or ""), _TIMES.get(tags.time_of_day or ""), _WEATHERS.get(tags.weather or "")
    if any(words):
        yield f"I am {'' if tags.place else 'out '}{' '.join(filter(None, words))}."
    if tags.surface:
        yield f"The ground just ahead is {_SURFACES[tags.surface]}."


def _others_motion(facts: Facts) -> Iterator[str]:
    movers = [each for each in facts.obstacles or () if each.category.moves and each.distance_m <= 2 * facts.reach_m]
    if _is_crowd(movers):
        yield "There are many people around."
    groups: dict[tuple[str, ObjectMotion], list[Obstacle]] = {}
    for each in movers:
        if each.motion != "unknown":
            groups.setdefault((each.category.name, each.motion), []).append(each)
    for (name, motion), group in list(groups.items())[:_MAX_MOTIONS]:
        places = {_SIDES[each.side] if each.distance_m <= facts.reach_m else "farther off" for each in group}
        where = f" {places.pop()}" if len(places) == 1 else ""
        # Others of its kind may do otherwise, unseen.
        subject = f"some {_named(name, 2)}{where} are" if len(group) > 1 else f"{_named(name)}{where} is"
        # A few seconds do not tell parking from a red light.
        is_parked = motion == "standing" and group[0].category.role in ("vehicle", "two_wheeler")
        yield _sentence(f"{subject} {'parked or waiting' if is_parked else _MOTIONS[motion]}")


def _is_crowd(obstacles: Iterable[Obstacle]) -> bool:
    return sum(each.category.name == PERSON for each in obstacles) >= CROWD_PEOPLE


def _goal_location(observation: Observation) -> str:
    if has_arrived(observation.goal, observation.platform):
        return "I am already at the goal."
    (goal,) = as_points(observation.goal)
    return f"The goal is {_metres(abs(goal))} away, {_bearing(goal)}."


def _traversable_space(facts: Facts) -> str:
    if facts.obstacles is None:
        return "The space ahead was not checked for obstacles."
    near = [each for each in facts.obstacles if each.distance_m <= facts.reach_m]
    if not near:
        return (
            f"Within {facts.reach_m} m I detect no obstacle, though I miss many kinds, such as walls, trees and kerbs."
        )
    found = [
        f"{_listed([_named(*pair) for pair in counts.items()])} {words}"
        for side, words in _SIDES.items()
        if (counts := Counter(each.category.name for each in near if each.side == side))
    ]
    if len(found) > 1:
        found[-1] = f"and {found[-1]}"
    return f"Within {facts.reach_m} m I detect {', '.join(found)}."


def _collision_risk(facts: Facts, platform: Platform) -> str:
    if facts.obstacles is None:
        return "The risk of a collision is unknown."
    meetings = [(each.meets_in_s, each) for each in facts.obstacles if each.meets_in_s is not None]
    if soon := [pair for pair in meetings if pair[0] <= FUTURE_STEPS]:
        return _meeting(*min(soon, key=lambda pair: pair[0]))
    near = [each for each in facts.obstacles if each.distance_m <= facts.reach_m]
    if first := next((each for each in near if each.side == "ahead"), None):
        what, distance = _named(first.category.name), _metres(first.distance_m) if first.is_distance_sure else "close"
        if first.motion == "same_way" and facts.speed_mps:
            return f"I am following {what} {distance} ahead, and need only keep my distance."
        motion = ", whose motion I cannot tell" if first.motion == "unknown" else f", {_MOTIONS[first.motion]}"
        return _sentence(f"{distance} ahead is {what}{motion if first.category.moves else ''}")
    for close in near:
        if close.distance_m <= BODIES[platform].close_m and close.motion != "standing":
            return _sentence(f"{_named(close.category.name)} is close {_SIDES[close.side]}, so I should leave room")
    return "Nothing that I detect nearby is directly ahead."


def _meeting(seconds: float, obstacle: Obstacle) -> str:
    what, distance = _named(obstacle.category.name), _metres(obstacle.distance_m)
    when = "a second or so" if seconds < 1.5 else f"about {round(seconds)} seconds"
    if obstacle.motion == "same_way":
        return f"I am catching up with {what} {distance} ahead."
    if obstacle.motion in ("crossing_left", "crossing_right"):
        return _sentence(f"{what} {distance} away is {_MOTIONS[obstacle.motion]}, and may come close in {when}")
    # Going straight on leaves room for a step aside, so neither wording rules that plan out.
    outcome, remedy = ("we would meet", "one of us makes room") if is_moving(obstacle.motion) else _REACHING
    warning = f", so there is a risk of collision unless {remedy}" if seconds <= _IMMINENT_S else ""
    return _sentence(f"{what} is {distance} ahead. At this pace {outcome} in {when}{warning}")


def _interaction_rules(facts: Facts, observation: Observation) -> str:
    """The customs that something in view calls for, out of those that hold in every country."""
    platform, reach_m = observation.platform, THRESHOLDS[observation.platform].crossing_m
    *earlier, now = observation.history_objects
    names = [seen.category for seen in now or () if seen.distance_m <= reach_m]
    # A lamp passes for a traffic light now and then, but seldom twice.
    seen_before = {PERSON, *(seen.category for objects in earlier for seen in objects or ())}
    names = [name for name in names if name in seen_before]
    nearest = {observation.vocabulary[name].role: name for name in reversed(names)}
    obstacles = [each for each in facts.obstacles or () if each.distance_m <= reach_m]
    moving = {each.category.role for each in obstacles if is_moving(each.motion)}
    driving, rules = platform == "drive", []
    if "signal" in nearest:
        rules.append(f"check the {nearest['signal']} before {'passing it' if driving else 'crossing a road'}")
    if crosswalk := nearest.get("crosswalk"):
        rules.append(f"be ready to stop at the {crosswalk}" if driving else f"use the {crosswalk} if I cross the road")
    elif observation.tags.surface == "crosswalk":
        rules.append("be ready to stop at the crossing" if driving else "watch the traffic at the crossing")
    if PERSON in names and platform == "walk":
        rules.append("be ready to slow down in the crowd" if _is_crowd(obstacles) else "leave room when passing people")
    elif PERSON in names:
        rules.append("give way to people")
    if "vehicle" in nearest and driving:
        rules.append("keep a safe distance from other vehicles")
    elif "vehicle" in moving:
        rules.append("watch the moving traffic")
    if "two_wheeler" in moving:
        rules.append("leave room for riders")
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
    """It gives no bearing: the action goes by the direction of travel, and a bearing by the camera's."""
    opening = f"I will {_ACTIONS[action]}."
    if end is None:
        return opening if action == "wait" else f"{opening} In five seconds I will be about where I am now."
    remaining_m = abs(goal - end)
    progress = "at the goal" if remaining_m <= arrival_m else f"{_metres(remaining_m)} from the goal"
    return f"{opening} In five seconds I will be {_metres(abs(end))} from here and {progress}."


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


def _named(category: str, count: int = 1) -> str:
    """Such as "a bench", or "benches"."""
    if count == 1:
        return f"{'an' if category[0] in 'aeiou' else 'a'} {category}"
    return _PLURALS.get(category, category + ("es" if category.endswith(("s", "x", "ch", "sh")) else "s"))


def _listed(items: Sequence[str]) -> str:
    return f"{', '.join(items[:-1])} and {items[-1]}" if len(items) > 1 else items[0]


def _sentence(words: str) -> str:
    return f"{words[0].upper()}{words[1:]}."
