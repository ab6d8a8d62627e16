"""Random routes along pavements and crossings, or along roads."""

import cmath
import math
from dataclasses import dataclass

import numpy as np

from wildnav_sim.spec import random_stream
from wildnav_sim.town import CORNERS, WALKWAY_M, Index, Street, inset, offset_polyline

DRIVING_LANE_M = 1.5
TURN_BACK_SHARE = 0.15
STEPS = ((1, 0), (0, 1), (-1, 0), (0, -1))


@dataclass(frozen=True, slots=True)
class Leg:
    start: complex
    end: complex
    crosses_road: bool = False

    @property
    def length_m(self) -> float:
        return abs(self.end - self.start)

    @property
    def direction(self) -> complex:
        return (self.end - self.start) / self.length_m

    def turn_to(self, other: "Leg") -> float:
        return cmath.phase(other.direction / self.direction)


@dataclass(frozen=True, slots=True)
class Route:
    legs: list[Leg]
    flow: dict[Index, int]
    """The sense in which the route first goes round each block that it follows (1: anticlockwise)."""


def pavement_route(street: Street, length_m: float, turns: bool, turns_back: bool) -> Route:
    """The corners of all pavements form a grid, two nodes to a block each way. The route wanders over it."""
    rng = random_stream(street.seed, "route")
    node = (0, int(rng.integers(2)))
    legs: list[Leg] = []
    flow: dict[Index, int] = {}
    next_turn_back = 1
    while length_m > 0:
        block, corner = _block_corner(node)
        targets = [(node[0] + i, node[1] + j) for i, j in STEPS]
        if street.is_square(block):
            targets.append((node[0] ^ 1, node[1] ^ 1))
        here = _position(street, node)
        options = [Leg(here, _position(street, target), _block_corner(target)[0] != block) for target in targets]
        choice = _choose(rng, legs[-1], options) if turns and legs else 0
        leg = options[choice]
        along_block = choice < len(STEPS) and not leg.crosses_road
        if along_block:
            flow.setdefault(block, 1 if (_block_corner(targets[choice])[1] - corner) % 4 == 1 else -1)
        if along_block and turns_back and len(legs) >= next_turn_back and rng.random() < TURN_BACK_SHARE:
            farthest = leg.start + (leg.end - leg.start) * rng.uniform(0.4, 0.7)
            added = [Leg(leg.start, farthest), Leg(farthest, leg.start)]
            next_turn_back = len(legs) + 7
        else:
            added, node = [leg], targets[choice]
        legs += added
        length_m -= sum(leg.length_m for leg in added)
    return Route(legs, flow)


def road_route(street: Street, length_m: float, turns: bool) -> Route:
    """From junction to junction, in the right-hand lane."""
    rng = random_stream(street.seed, "route")
    node, step = (0, 0), 0
    junctions = [street.junction((-1, 0)), street.junction(node)]
    while length_m > 0:
        node = (node[0] + STEPS[step][0], node[1] + STEPS[step][1])
        junctions.append(street.junction(node))
        length_m -= abs(junctions[-1] - junctions[-2])
        step = (step + int(rng.choice([-1, 0, 1], p=[0.15, 0.7, 0.15])) * turns) % len(STEPS)
    centres = np.array([*junctions, 2 * junctions[-1] - junctions[-2]])
    lane = offset_polyline(centres, -DRIVING_LANE_M).tolist()
    return Route([Leg(lane[i], lane[i + 1]) for i in range(len(lane) - 1)], {})


def _block_corner(node: Index) -> tuple[Index, int]:
    return (node[0] // 2, node[1] // 2), CORNERS.index((node[0] % 2, node[1] % 2))


def _position(street: Street, node: Index) -> complex:
    block, corner = _block_corner(node)
    return complex(inset(street.corners(block), WALKWAY_M)[corner])


def _choose(rng: np.random.Generator, last: Leg, options: list[Leg]) -> int:
    # People seldom cross two roads in a row, and do not double back at a corner.
    weights = np.array(
        [
            (abs(last.turn_to(leg)) < math.radians(125)) * (0.3 if leg.crosses_road and last.crosses_road else 1)
            for leg in options
        ]
    )
    return int(rng.choice(len(options), p=weights / weights.sum()))
