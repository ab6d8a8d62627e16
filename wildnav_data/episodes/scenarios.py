"""CityWalker's evaluation scenarios, in metres. An episode may have several or none.

Scenarios that came with a recording are stored in the `detail` of its kept spans, where relabelling finds them.
"""

import re
from collections.abc import Mapping, Sequence
from itertools import groupby

import numpy as np
from numpy.typing import ArrayLike

from wildnav_data.episodes.geometry import THRESHOLDS, angle_deg, as_points, heading
from wildnav_data.perceive.vocabulary import Vocabulary
from wildnav_format.objects import PERSON, GroundedObject
from wildnav_format.vocabulary import FUTURE_STEPS, SCENARIOS, Platform, Scenario

TURN_BEARING_DEG = 20
DETOUR_DEG = 45
CROWD_PEOPLE = 6
CLOSE_PERSON_M = 3.0
PREFIX = "recorded scenarios: "


def scenarios(
    history: ArrayLike,
    route: ArrayLike,
    objects: Sequence[GroundedObject] | None,
    platform: Platform,
    vocabulary: Vocabulary,
) -> tuple[Scenario, ...]:
    limits = THRESHOLDS[platform]
    route = np.asarray(route)
    future, (route_end,) = as_points(route[:FUTURE_STEPS]), as_points(route[-1])
    end = future[-1]
    # The bearing of a point close by is noise.
    goes_somewhere = abs(end) >= limits.baseline_m
    bearing_deg = angle_deg(heading(as_points(history), future, limits), end)
    people_m = [seen.distance_m for seen in objects or () if seen.category == PERSON]
    signs_m = [seen.distance_m for seen in objects or () if vocabulary[seen.category].marks_crossing]
    applies: dict[Scenario, bool] = {
        "turn": goes_somewhere and abs(bearing_deg) > TURN_BEARING_DEG,
        "crowd": len(people_m) >= CROWD_PEOPLE,
        "close_person": any(distance <= CLOSE_PERSON_M for distance in people_m),
        "crossing": any(distance <= limits.crossing_m for distance in signs_m),
        "detour": goes_somewhere
        and abs(route_end) >= limits.baseline_m
        and abs(angle_deg(end, route_end)) > DETOUR_DEG,
    }
    return tuple(scenario for scenario in SCENARIOS if applies.get(scenario))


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
