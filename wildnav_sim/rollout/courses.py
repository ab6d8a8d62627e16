"""The streets on which policies are tried. They are drawn by their layout alone, never by how anyone fares."""

import cmath
import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count, pairwise
from typing import Literal, get_args

import numpy as np

from wildnav_format.camera import Camera
from wildnav_format.platforms import Platform
from wildnav_sim.carrier.dodging import clearance_m
from wildnav_sim.carrier.route import Leg
from wildnav_sim.rollout.ground import on_walkway, shortest_way_m, touched
from wildnav_sim.scene import Scene
from wildnav_sim.spec import WalkSpec
from wildnav_sim.world.street import indices_around, random_stream
from wildnav_sim.world.town import Town

Scenario = Literal["forward", "left", "right", "crowd", "detour"]
SCENARIOS: tuple[Scenario, ...] = get_args(Scenario)

LENGTH_M = (20.0, 30.0)
START_ASIDE_M, START_ASKEW_DEG, GOAL_ASIDE_M = 1.2, 10.0, 0.3
RUN_UP_S = 4
"""Walked straight on before the start, so that there are five pictures and a history."""
FAIR_START_S, FAIR_MARGIN_M = 2, 0.1
"""Going straight on touches nothing for this long."""
FREE_ROUND_GOAL_M = 2.5
BEND_DEG, TURN_DEG = 30, (60, 120)
LEAST_LEG_M = 7.0
"""Before a turn, and after it."""
CROWD_PER_100M = (35, 50)
FARTHEST_START_M = 150
DRAWS_IN_A_TOWN = 40


@dataclass(frozen=True, slots=True)
class Course:
    name: str
    scenario: Scenario
    spec: WalkSpec
    town: Town
    legs: list[Leg]
    """From the one that it starts on. Only the walker knows them."""
    mount: Camera
    cruise_mps: float
    start: complex
    heading: float
    goal: complex

    def run_up(self, t: float) -> complex:
        """Where the robot was before time 0."""
        return self.start + cmath.rect(self.cruise_mps * t, self.heading)


def draw_course(seed: int, number: int, platform: Platform = "walk") -> Course:
    """The scenarios take turns. `wildnav simulate` draws its towns from other streams, so it never shows these."""
    scenario = SCENARIOS[number % len(SCENARIOS)]
    rng = random_stream(seed, "courses", (number, 0))
    name = f"{number:03}-{scenario}"
    return next(course for _ in count() for course in _in_one_town(rng, name, scenario, platform))


def _in_one_town(rng: np.random.Generator, name: str, scenario: Scenario, platform: Platform) -> Iterator[Course]:
    people = rng.uniform(*CROWD_PER_100M) if scenario == "crowd" else None
    spec = WalkSpec(int(rng.integers(2**62)), 120, platform, people_per_100m=people, stops=False, tidy=True)
    town, legs, mount, cruise_mps = Scene.generate(spec)
    ends_m = np.cumsum([0, *(leg.length_m for leg in legs)])

    def place(along_m: float) -> tuple[int, complex]:
        index = int(np.searchsorted(ends_m, along_m, side="right")) - 1
        return index, legs[index].start + legs[index].direction * (along_m - ends_m[index])

    for _ in range(DRAWS_IN_A_TOWN):
        from_m = rng.uniform(0, FARTHEST_START_M)
        to_m = from_m + rng.uniform(*LENGTH_M)
        (first, start), (last, goal) = place(from_m), place(to_m)
        start += 1j * legs[first].direction * rng.uniform(-1, 1) * START_ASIDE_M
        goal += 1j * legs[last].direction * rng.uniform(-1, 1) * GOAL_ASIDE_M
        heading = cmath.phase(legs[first].direction) + math.radians(rng.uniform(-1, 1) * START_ASKEW_DEG)
        corners_m = ends_m[first + 1 : last + 1]
        if any(min(at_m - from_m, to_m - at_m) < LEAST_LEG_M for at_m in corners_m):
            continue
        course = Course(name, scenario, spec, town, legs[first:], mount, cruise_mps, start, heading, goal)
        if _shows_its_scenario(course, legs[first : last + 1]) and _is_fair(course):
            yield course


def _shows_its_scenario(course: Course, legs: list[Leg]) -> bool:
    street, scenario = course.town.street, course.scenario
    turns_deg = [turn for one, other in pairwise(legs) if abs(turn := math.degrees(one.turn_to(other))) > BEND_DEG]
    beeline = np.linspace(course.start, course.goal, 100)
    if scenario in ("left", "right"):
        side = 1 if scenario == "left" else -1
        if len(turns_deg) != 1 or not TURN_DEG[0] < side * turns_deg[0] < TURN_DEG[1]:
            return False
        # Over an open square there is no need to turn.
        round_a_building = shortest_way_m(street, course.start, course.goal) > abs(course.goal - course.start) + 1e-6
        return round_a_building or not on_walkway(street, beeline).all()
    if turns_deg:
        return False
    if scenario == "crowd":
        return not any(leg.crosses_road for leg in legs)
    is_blocked = bool((clearance_m(beeline[:, None], _fixed_props(course)) < 0).any())
    return is_blocked == (scenario == "detour")


def _is_fair(course: Course) -> bool:
    if clearance_m(np.array(course.goal), _fixed_props(course)).min() < FREE_ROUND_GOAL_M:
        return False
    times = np.arange(-RUN_UP_S, FAIR_START_S + 0.1, 0.2)
    return not any(touched(course.town, course.run_up(t), t, FAIR_MARGIN_M) for t in times)


def _fixed_props(course: Course) -> np.ndarray:
    return course.town.street.scenery(indices_around(course.goal, 1)).props
