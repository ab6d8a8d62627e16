"""What lies at a place in the town, and the shortest way between two."""

from typing import Literal

import numpy as np
from scipy.sparse.csgraph import dijkstra

from wildnav_sim.carrier.dodging import BODY_RADIUS_M, clearance_m, within
from wildnav_sim.world.models import MODEL_INDEX, joined
from wildnav_sim.world.street import (
    CROSSING_HALF_WIDTH_M,
    FACADE_M,
    KERB_M,
    WALKWAY_M,
    Street,
    indices_around,
    inset,
)
from wildnav_sim.world.town import Town

Hit = Literal["person", "obstacle", "wall"]
REACH_M = 3.0
"""No prop whose middle is farther away can touch a body."""
SIGHT_LINE_STEP_M = 0.1


def touched(town: Town, point: complex, t: float, margin_m: float = 0) -> Hit | None:
    blocks = indices_around(point, 1)
    scenery = town.street.scenery(blocks)
    props = joined([group[within(group, point, REACH_M)] for group in (town.crowd.people(blocks, t), scenery.props)])
    if len(models := props["model"][clearance_m(np.array(point), props) < margin_m]):
        return "person" if models[0] == MODEL_INDEX["person"] else "obstacle"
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


def shortest_way_m(street: Street, start: complex, goal: complex) -> float:
    """Round the buildings, but over roads and through furniture and people, so that no way is shorter."""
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
