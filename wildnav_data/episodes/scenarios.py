"""CityWalker's evaluation scenarios in metres, and ours from how things move. An episode may have several or none.

Scenarios that came with a recording are stored in the `detail` of its kept spans, where relabelling finds them.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from wildnav_data.episodes.episode import PosedFrame
from wildnav_data.episodes.geometry import FORWARD, THRESHOLDS, angle_deg, as_points, heading, relative_to, speeds_mps
from wildnav_data.episodes.object_motion import ObjectMotion, is_moving, object_motion, own_velocity, velocity
from wildnav_data.perceive.vocabulary import Vocabulary
from wildnav_format.objects import PERSON
from wildnav_format.vocabulary import FUTURE_STEPS, SCENARIOS, Platform, Scenario

TURN_BEARING_DEG = 20
DETOUR_DEG = 45
CROWD_PEOPLE, CROWD_S = 6, 3
"""In any of so many seconds, since in a crowd one person close by hides the rest."""
CLOSE_PERSON_M = 3.0
HALF_WIDTH_M: dict[Platform, float] = {"walk": 1.5, "robot": 1.5, "drive": 2.5}
"""Of the way ahead. Whatever comes towards us counts within twice this."""
MIN_REACH_M: dict[Platform, float] = {"walk": 4, "robot": 4, "drive": 12}
"""The way ahead is as long as five seconds at the present speed, or this."""
FOLLOWED_SHARE = 0.6
"""Of our speed, and ours of theirs. Otherwise one overtakes the other."""
YIELDING_SHARE = 0.6
"""Of the recent speed."""
PREFIX = "recorded scenarios: "


class _Mover(NamedTuple):
    """Along the direction of travel (real) and to its left (imaginary)."""

    place_m: complex
    velocity_mps: complex
    motion: ObjectMotion
    is_vehicle: bool

    def enters(self, reach_m: float, half_width_m: float) -> bool:
        """Whether it is on the way ahead at any time in the next five seconds, if it keeps its velocity."""
        places = self.place_m + self.velocity_mps * np.linspace(0, FUTURE_STEPS, 51)
        return bool(((places.real > 0) & (places.real <= reach_m) & (np.abs(places.imag) <= half_width_m)).any())


def scenarios(
    history: ArrayLike, route: ArrayLike, frames: Sequence[PosedFrame], platform: Platform, vocabulary: Vocabulary
) -> tuple[Scenario, ...]:
    """`frames` are those of the history."""
    limits, now, route = THRESHOLDS[platform], frames[-1], np.asarray(route)
    past, future, (route_end,) = as_points(history), as_points(route[:FUTURE_STEPS]), as_points(route[-1])
    end = future[-1]
    # The bearing of a point close by is noise.
    goes_somewhere = abs(end) >= limits.baseline_m
    bearing_deg = angle_deg(heading(past, future, limits), end)
    people = [sum(seen.category == PERSON for seen in frame.objects or ()) for frame in frames[-CROWD_S:]]
    people_m = [seen.distance_m for seen in now.objects or () if seen.category == PERSON]
    signs_m = [seen.distance_m for seen in now.objects or () if vocabulary[seen.category].marks_crossing]

    own_mps = own_velocity(history, platform)
    speed_mps, movers = abs(own_mps), list(_movers(now, own_mps, vocabulary))
    reach_m, half_width_m = max(FUTURE_STEPS * speed_mps, MIN_REACH_M[platform]), HALF_WIDTH_M[platform]
    crossers = [one for one in movers if one.motion in ("crossing_left", "crossing_right")]
    oncoming = [one for one in movers if one.motion == "oncoming"]
    slowest_mps = min(speeds_mps([0j, *future], limits))
    gives_way = slowest_mps < max(YIELDING_SHARE * max(speeds_mps(past, limits)), limits.standing_mps)
    applies: dict[Scenario, bool] = {
        "turn": goes_somewhere and abs(bearing_deg) > TURN_BEARING_DEG,
        "crowd": max(people) >= CROWD_PEOPLE,
        "close_person": any(distance <= CLOSE_PERSON_M for distance in people_m),
        "crossing": now.tags.surface == "crosswalk"
        or any(distance <= limits.crossing_m for distance in signs_m)
        or any(one.is_vehicle and one.enters(limits.crossing_m / 2, half_width_m) for one in crossers),
        "detour": goes_somewhere
        and abs(route_end) >= limits.baseline_m
        and abs(angle_deg(end, route_end)) > DETOUR_DEG,
        "following": any(
            one.motion == "same_way"
            and 0 < one.place_m.real <= reach_m
            and abs(one.place_m.imag) <= half_width_m
            and FOLLOWED_SHARE <= speed_mps / abs(one.velocity_mps) <= 1 / FOLLOWED_SHARE
            for one in movers
        ),
        "oncoming": any(one.enters(reach_m, 2 * half_width_m) for one in oncoming),
        "yielding": gives_way
        and (
            any(one.enters(reach_m, half_width_m) for one in crossers)
            or (speed_mps > 0 and any(one.enters(reach_m, half_width_m / 2) for one in oncoming))
        ),
    }
    return tuple(scenario for scenario in SCENARIOS if applies[scenario])


def _movers(frame: PosedFrame, own_mps: complex, vocabulary: Vocabulary) -> Iterator[_Mover]:
    """Those that surely move."""
    for seen, track in zip(frame.objects or (), frame.tracks or (), strict=False):
        if is_moving(motion := object_motion(seen, track, own_mps)):
            place_m = relative_to(complex(seen.x_m, seen.y_m), own_mps or FORWARD)
            velocity_mps = relative_to(velocity(track) or 0j, own_mps or FORWARD)
            yield _Mover(place_m, velocity_mps, motion, vocabulary[seen.category].role == "vehicle")


def scenarios_detail(by_second: Mapping[int, Sequence[Scenario]]) -> str:
    """Formats consecutive seconds' scenarios, such as "recorded scenarios: 0-3 none, 4-9 turn+crowd"."""
    runs = ((names, list(seconds)) for names, seconds in groupby(by_second, by_second.__getitem__))
    return PREFIX + ", ".join(f"{seconds[0]}-{seconds[-1]} {'+'.join(names) or 'none'}" for names, seconds in runs)


def recorded_scenarios(detail: str | None) -> dict[int, tuple[Scenario, ...]]:
    """Parses `scenarios_detail` into scenarios by second. Empty for any other detail."""
    runs = re.findall(r"(\d+)-(\d+) ([a-z_+]+)", detail) if detail and detail.startswith(PREFIX) else []
    return {
        second: tuple(name for name in SCENARIOS if name in names.split("+"))
        for first, last, names in runs
        for second in range(int(first), int(last) + 1)
    }
