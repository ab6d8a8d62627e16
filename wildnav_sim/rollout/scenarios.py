"""The scenarios on which policies are evaluated. They are sampled by layout alone, never by any agent's results."""

import cmath
import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count, pairwise
from typing import Literal, get_args

import numpy as np
from scipy.sparse.csgraph import dijkstra

from wildnav_format.camera import Camera
from wildnav_format.objects import PERSON
from wildnav_format.vocabulary import Platform
from wildnav_sim.agent import BODY_RADIUS_M, clearance_m, within
from wildnav_sim.route import Leg
from wildnav_sim.shapes import MODEL_INDEX, concat_props
from wildnav_sim.spec import WalkSpec, random_stream
from wildnav_sim.town import CROSSING_HALF_WIDTH_M, FACADE_M, KERB_M, WALKWAY_M, Street, Town, indices_around, inset
from wildnav_sim.walk import Scene

ScenarioKind = Literal["forward", "left", "right", "crowd", "detour"]
SCENARIO_KINDS: tuple[ScenarioKind, ...] = get_args(ScenarioKind)

LENGTH_M = (20.0, 30.0)
START_OFFSET_M, START_YAW_DEG, GOAL_OFFSET_M = 1.2, 10.0, 0.3
RUN_UP_S = 4
"""The time walked straight on before the start, so that there are five images and a history."""
FAIR_START_S, FAIR_MARGIN_M = 2, 0.1
"""Going straight on touches nothing for this long."""
GOAL_CLEARANCE_M = 2.5
BEND_DEG, TURN_DEG = 30, (60, 120)
MIN_LEG_M = 7.0
"""Before a turn, and after it."""
CROWD_PER_100M = (35, 50)
MAX_START_M = 150
DRAWS_PER_TOWN = 40

Collision = Literal["person", "obstacle", "wall"]
REACH_M = 3.0
"""No prop whose middle is farther away can touch a body."""
SIGHT_LINE_STEP_M = 0.1


@dataclass(frozen=True, slots=True)
class Scenario:
    name: str
    kind: ScenarioKind
    spec: WalkSpec
    town: Town
    legs: list[Leg]
    """The route, from the leg that holds the start. Only the walker knows it."""
    mount: Camera
    cruise_mps: float
    start: complex
    heading: float
    goal: complex

    def run_up(self, t: float) -> complex:
        """Where the robot was before time 0."""
        return self.start + cmath.rect(self.cruise_mps * t, self.heading)


def sample_scenario(seed: int, number: int, platform: Platform = "walk") -> Scenario:
    """Sample one scenario; the kinds alternate. `wildnav simulate` uses other streams, and never shows these towns."""
    kind = SCENARIO_KINDS[number % len(SCENARIO_KINDS)]
    rng = random_stream(seed, "courses", (number, 0))
    name = f"{number:03}-{kind}"
    return next(scenario for _ in count() for scenario in _in_one_town(rng, name, kind, platform))


def _in_one_town(rng: np.random.Generator, name: str, kind: ScenarioKind, platform: Platform) -> Iterator[Scenario]:
    people = rng.uniform(*CROWD_PER_100M) if kind == "crowd" else None
    spec = WalkSpec(int(rng.integers(2**62)), 120, platform, people_per_100m=people, stops=False, tidy=True)
    town, legs, mount, cruise_mps = Scene.generate(spec)
    ends_m = np.cumsum([0, *(leg.length_m for leg in legs)])

    def place(along_m: float) -> tuple[int, complex]:
        index = int(np.searchsorted(ends_m, along_m, side="right")) - 1
        return index, legs[index].start + legs[index].direction * (along_m - ends_m[index])

    for _ in range(DRAWS_PER_TOWN):
        from_m = rng.uniform(0, MAX_START_M)
        to_m = from_m + rng.uniform(*LENGTH_M)
        (first, start), (last, goal) = place(from_m), place(to_m)
        start += 1j * legs[first].direction * rng.uniform(-1, 1) * START_OFFSET_M
        goal += 1j * legs[last].direction * rng.uniform(-1, 1) * GOAL_OFFSET_M
        heading = cmath.phase(legs[first].direction) + math.radians(rng.uniform(-1, 1) * START_YAW_DEG)
        corners_m = ends_m[first + 1 : last + 1]
        if any(min(at_m - from_m, to_m - at_m) < MIN_LEG_M for at_m in corners_m):
            continue
        scenario = Scenario(name, kind, spec, town, legs[first:], mount, cruise_mps, start, heading, goal)
        if _matches_kind(scenario, legs[first : last + 1]) and _is_fair(scenario):
            yield scenario


def _matches_kind(scenario: Scenario, legs: list[Leg]) -> bool:
    street, kind = scenario.town.street, scenario.kind
    turns_deg = [turn for one, other in pairwise(legs) if abs(turn := math.degrees(one.turn_to(other))) > BEND_DEG]
    direct_line = np.linspace(scenario.start, scenario.goal, 100)
    if kind in ("left", "right"):
        side = 1 if kind == "left" else -1
        if len(turns_deg) != 1 or not TURN_DEG[0] < side * turns_deg[0] < TURN_DEG[1]:
            return False
        # Over an open square there is no need to turn.
        start, goal = scenario.start, scenario.goal
        round_a_building = shortest_path_m(street, start, goal) > abs(goal - start) + 1e-6
        return round_a_building or not on_walkway(street, direct_line).all()
    if turns_deg:
        return False
    if kind == "crowd":
        return not any(leg.crosses_road for leg in legs)
    is_blocked = bool((clearance_m(direct_line[:, None], _fixed_props(scenario)) < 0).any())
    return is_blocked == (kind == "detour")


def _is_fair(scenario: Scenario) -> bool:
    if clearance_m(np.array(scenario.goal), _fixed_props(scenario)).min() < GOAL_CLEARANCE_M:
        return False
    times = np.arange(-RUN_UP_S, FAIR_START_S + 0.1, 0.2)
    return not any(collision(scenario.town, scenario.run_up(t), t, FAIR_MARGIN_M) for t in times)


def _fixed_props(scenario: Scenario) -> np.ndarray:
    return scenario.town.street.scenery(indices_around(scenario.goal, 1)).props


def collision(town: Town, point: complex, t: float, margin_m: float = 0) -> Collision | None:
    """What a body at a point and time collides with, if anything."""
    blocks = indices_around(point, 1)
    scenery = town.street.scenery(blocks)
    groups = town.crowd.people(blocks, t), scenery.props
    props = concat_props([group[within(group, point, REACH_M)] for group in groups])
    if len(models := props["model"][clearance_m(np.array(point), props) < margin_m]):
        return "person" if models[0] == MODEL_INDEX[PERSON] else "obstacle"
    start, edge = scenery.walls["start"], scenery.walls["end"] - scenery.walls["start"]
    nearest = start + edge * np.clip(((point - start) / edge).real, 0, 1)
    return "wall" if (np.abs(point - nearest) < BODY_RADIUS_M + margin_m).any() else None


def on_walkway(street: Street, points: np.ndarray) -> np.ndarray:
    """Which points are on a pavement, a square or a crossing."""
    on = np.zeros(len(points), bool)
    for block in {index for point in points[:: len(points) // 50 + 1] for index in indices_around(point, 1)}:
        nearest_m, second_m = np.sort(_setbacks_m(street.corners(block), points))[:, :2].T
        on |= (nearest_m >= KERB_M) | (nearest_m >= 0) & (np.abs(second_m - WALKWAY_M) <= CROSSING_HALF_WIDTH_M)
    return on


def shortest_path_m(street: Street, start: complex, goal: complex) -> float:
    """A lower bound on any path's length: round buildings, but over roads and through furniture and people."""
    blocks = [block for block in indices_around((start + goal) / 2, 1) if not street.is_square(block)]
    buildings = [inset(street.corners(block), FACADE_M) for block in blocks]
    nodes = np.concatenate([[start, goal], *buildings])
    lengths_m = np.abs(nodes[:, None] - nodes)
    near = np.flatnonzero(lengths_m[0] + lengths_m[1] < 2 * lengths_m[0, 1] + 1)
    nodes, lengths_m = nodes[near], lengths_m[np.ix_(near, near)]
    shares = np.linspace(0, 1, int(lengths_m.max() / SIGHT_LINE_STEP_M) + 2)[:, None, None]
    lines = nodes[:, None] + shares * (nodes - nodes[:, None])
    for outline in buildings:
        lengths_m[(_setbacks_m(outline, lines).min(axis=-1) > 1e-6).any(axis=0)] = np.inf
    return float(dijkstra(lengths_m, indices=0)[1])


def _setbacks_m(corners: np.ndarray, points: np.ndarray) -> np.ndarray:
    """(..., 4): how far inside each side of an anticlockwise polygon."""
    return ((points[..., None] - corners) / np.sign(np.roll(corners, -1) - corners)).imag
