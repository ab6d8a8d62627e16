"""An endless seeded town: four-sided blocks, the props that stand in them, and pedestrians.

Each block is generated from the seed and its index, only when it is needed. Points on the ground are complex numbers,
x + iy, in metres. A block reaches to the centre lines of the four streets around it, and everything in it is laid out
by its setback: the distance from those lines.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from numba import njit

from wildnav_format.objects import PERSON
from wildnav_sim.shapes import MODEL_INDEX, MODEL_STATURE_M, concat_props, new_props
from wildnav_sim.spec import random_stream

BLOCK_PITCH_M = 52.0
PARKING_M = 4.0
KERB_M = 5.0
FURNITURE_M = 5.5
WALKWAY_M = 8.0
"""The middle of the pavement, and of the crossings."""
CROSSING_HALF_WIDTH_M = 1.6
FACADE_M = 10.4
SHOPFRONT_HEIGHT_M = 3.8
SQUARE_SHARE = 0.16

Index = tuple[int, int]
CORNERS = ((0, 0), (1, 0), (1, 1), (0, 1))

WALL = np.dtype(
    [
        ("start", "c16"),  # its left end, seen from outside
        ("end", "c16"),
        ("bottom_m", "f8"),
        ("top_m", "f8"),
        ("colour", "f8", (3,)),
        ("style", "f8"),
    ]
)
GROUND = np.dtype([("corners", "c16", (4,)), ("colour", "f8", (3,)), ("style", "f8")])

_WALL_COLOURS = np.array(
    [[176, 98, 76], [222, 204, 170], [190, 188, 182], [206, 164, 112], [142, 96, 80], [226, 220, 208], [156, 172, 178]]
)
_KERBSIDE = [MODEL_INDEX[name] for name in ("lamp", "lamp", "tree", "tree", "hydrant", "bin", "bench", "bollard")]
_OBSTACLES = [MODEL_INDEX[name] for name in ("planter", "planter", "bin", "bollard", "bench", "hydrant")]

STATURE_M, STATURE_SPREAD_M = 1.70, 0.09
LANES_M = WALKWAY_M + np.array([-1.6, -0.9, 0.9, 1.6])
"""Setbacks. The middle is left to obstacles, so that people never walk through one."""
HEADWAY_M = 1.6
DRIFT_M = 0.45
"""Each person drifts this far ahead of and behind their place, or a lane would move as one rigid body."""
CORNER_M = 1.0
STRIDE_M = 1.4

TRACK = np.dtype(
    [("name", "i8", (3,)), ("loop", "c16", (4,)), ("start_m", "f8"), ("speed_mps", "f8"), ("drift_rad_s", "f8")]
)


def offset_polyline(line: np.ndarray, left_m: float) -> np.ndarray:
    """The inner vertices of a polyline whose segments are offset to their left, with offset_polyline joints."""
    directions = np.sign(np.diff(line))
    arriving, leaving = directions[:-1], directions[1:]
    return line[1:-1] + left_m * 1j * (leaving + arriving) / (1 + (leaving * arriving.conj()).real)


def inset(corners: np.ndarray, setback_m: float) -> np.ndarray:
    """The corners of an anticlockwise polygon whose sides have moved inwards."""
    return offset_polyline(np.concatenate([corners[-1:], corners, corners[:1]]), setback_m)


def indices_around(point: complex, reach: int) -> tuple[Index, ...]:
    column, row = int(point.real // BLOCK_PITCH_M), int(point.imag // BLOCK_PITCH_M)
    return tuple((column + i, row + j) for i in range(-reach, reach + 1) for j in range(-reach, reach + 1))


@dataclass(frozen=True, slots=True)
class Scenery:
    """The ground, walls and props of one block or several."""

    grounds: np.ndarray
    walls: np.ndarray
    props: np.ndarray


class Street:
    """The static part of the town."""

    def __init__(self, seed: int, jitter_m: float, obstacles_per_100m: float) -> None:
        """`jitter_m` is how far junctions stray from a square grid, which bends streets and skews corners."""
        self.seed = seed
        self.jitter_m = jitter_m
        self.obstacles_per_100m = obstacles_per_100m
        self.junction = lru_cache(256)(self._place_junction)
        self._block = lru_cache(128)(self._build_block)
        self.scenery = lru_cache(4)(self._join_blocks)

    def _place_junction(self, index: Index) -> complex:
        stray = random_stream(self.seed, "junction", index).uniform(-1, 1, 2)
        return complex(*index) * BLOCK_PITCH_M + complex(*stray) * self.jitter_m

    def corners(self, index: Index) -> np.ndarray:
        return np.array([self.junction((index[0] + i, index[1] + j)) for i, j in CORNERS])

    def is_square(self, index: Index) -> bool:
        """Whether the block is paved over, so that it can be crossed."""
        return random_stream(self.seed, "square", index).random() < SQUARE_SHARE

    def _join_blocks(self, indices: tuple[Index, ...]) -> Scenery:
        blocks = [self._block(index) for index in indices]
        return Scenery(
            np.concatenate([block.grounds for block in blocks]),
            np.concatenate([block.walls for block in blocks]),
            np.concatenate([block.props for block in blocks]),
        )

    def _build_block(self, index: Index) -> Scenery:
        rng = random_stream(self.seed, "block", index)
        corners = self.corners(index)
        paving = rng.uniform(140, 175) * (1 + rng.uniform(-0.01, 0.09) * np.array([1, 0, -1]))
        ground = np.array([(corners, paving, rng.random())], GROUND)
        walls = [] if self.is_square(index) else _walls(rng, inset(corners, FACADE_M))
        props = [
            _row(rng, inset(corners, FURNITURE_M), _KERBSIDE, per_100m=13, slot_m=3.5, margin_m=7),
            _row(rng, inset(corners, PARKING_M), [MODEL_INDEX["car"]], per_100m=4, slot_m=5.5, margin_m=9),
            _row(rng, inset(corners, WALKWAY_M), _OBSTACLES, self.obstacles_per_100m, slot_m=6, margin_m=5),
        ]
        return Scenery(ground, np.array(walls, WALL), np.concatenate(props))


def _walls(rng: np.random.Generator, outline: np.ndarray) -> list[tuple]:
    """Three by three buildings. Of a wall that two share, only the part above the lower roof is kept."""
    across, up = (np.array([0, rng.uniform(0.25, 0.4), rng.uniform(0.6, 0.75), 1]) for _ in range(2))
    near, far = outline[0] + across * (outline[1] - outline[0]), outline[3] + across * (outline[2] - outline[3])
    grid = near[:, None] + up * (far - near)[:, None]
    heights_m = np.pad(SHOPFRONT_HEIGHT_M + 0.4 + 3 * rng.integers(1, 6, (3, 3)), 1)
    walls: list[tuple] = []
    for i, j in np.ndindex(3, 3):
        colour, style = rng.choice(_WALL_COLOURS) * rng.uniform(0.85, 1.08), rng.random()
        lot = [grid[i + di, j + dj] for di, dj in CORNERS]
        top_m = heights_m[i + 1, j + 1]
        for side, (di, dj) in enumerate(((0, -1), (1, 0), (0, 1), (-1, 0))):
            ends, bottom_m = (lot[side], lot[(side + 1) % 4]), heights_m[i + 1 + di, j + 1 + dj]
            if bottom_m == 0:
                walls.append((*ends, 0, SHOPFRONT_HEIGHT_M, colour, rng.random()))
            if bottom_m < top_m:
                walls.append((*ends, max(bottom_m, SHOPFRONT_HEIGHT_M), top_m, colour, style))
    return walls


def _row(
    rng: np.random.Generator, outline: np.ndarray, models: list[int], per_100m: float, slot_m: float, margin_m: float
) -> np.ndarray:
    """Props along an outline, at most one to a slot, and none within `margin_m` of a corner."""
    sides = np.roll(outline, -1) - outline
    slots = [
        (start + np.sign(side) * along_m, np.angle(side))
        for start, side in zip(outline, sides, strict=True)
        for along_m in np.arange(margin_m + rng.uniform(0, slot_m / 2), abs(side) - margin_m, slot_m)
    ]
    count = min(len(slots), rng.poisson(per_100m * np.abs(sides).sum() / 100))
    places, yaws = rng.permutation(np.array(slots))[:count].T
    props = new_props(rng, count)
    props["model"], props["x"], props["y"] = rng.choice(models, count), places.real, places.imag
    props["yaw"] = yaws.real + np.pi * (props["model"] == MODEL_INDEX["car"])  # traffic keeps right
    return props


class Crowd:
    """Pedestrians. They circle their block in four lanes, so each one's position is a function of time alone."""

    def __init__(
        self, street: Street, people_per_100m: float, along_share: float, flow: Mapping[Index, int], pace_mps: float
    ) -> None:
        """`along_share` of the people circle a block at about `pace_mps` in the sense of `flow` (1: anticlockwise)."""
        self.street = street
        self.people_per_100m = people_per_100m
        self.along_share = along_share
        self.flow = flow
        self.pace_mps = pace_mps
        self.absent: set[tuple[int, ...]] = set()
        self._block = lru_cache(128)(self._populate)
        self._blocks = lru_cache(4)(self._join_blocks)

    def people(self, indices: tuple[Index, ...], t: float) -> np.ndarray:
        """The people in the given blocks, as props, in an order that does not depend on the time."""
        tracks, people = self._blocks(indices)
        placed = concat_props([people])
        _place(tracks, t, placed)
        return placed

    def velocities(self, indices: tuple[Index, ...], people: np.ndarray) -> np.ndarray:
        """The approximate velocities of `people(indices, t)`, as an onlooker would judge them."""
        return self._blocks(indices)[0]["speed_mps"] * np.exp(1j * people["yaw"])

    def remove(self, indices: tuple[Index, ...], chosen: np.ndarray) -> None:
        """Remove, for all time, those whom a mask picks from `people(indices, t)`."""
        self.absent.update(map(tuple, self._blocks(indices)[0]["name"][chosen]))
        self._blocks.cache_clear()

    def _join_blocks(self, indices: tuple[Index, ...]) -> tuple[np.ndarray, np.ndarray]:
        tracks, people = (np.concatenate(arrays) for arrays in zip(*map(self._block, indices), strict=True))
        present = np.array([tuple(name) not in self.absent for name in tracks["name"].tolist()], bool)
        return tracks[present], people[present]

    def _populate(self, index: Index) -> tuple[np.ndarray, np.ndarray]:
        rng = random_stream(self.street.seed, "crowd", index)
        corners = self.street.corners(index)
        goes_along = (rng.permutation(len(LANES_M)) + rng.random()) / len(LANES_M) < self.along_share
        tracks: list[tuple] = []
        for setback_m, along in zip(LANES_M, goes_along, strict=True):
            loop = inset(corners, setback_m)[:: self.flow.get(index, 1) * (1 if along else -1)]
            length_m = np.abs(loop - np.roll(loop, 1)).sum()
            speed_mps = self.pace_mps * rng.uniform(0.88, 1.12) if along else rng.uniform(1.0, 1.55)
            places = np.arange(0, length_m - HEADWAY_M, HEADWAY_M)
            taken = rng.random(len(places)) < self.people_per_100m / 100 / len(LANES_M) * HEADWAY_M
            for start_m in places[taken]:
                tracks.append(((*index, len(tracks)), loop, start_m, speed_mps, rng.uniform(0.15, 0.45)))
        people = new_props(rng, len(tracks))
        people["model"] = MODEL_INDEX[PERSON]
        people["scale"] = rng.normal(STATURE_M, STATURE_SPREAD_M, len(tracks)) / MODEL_STATURE_M
        return np.array(tracks, TRACK), people


@njit(cache=True, nogil=True)
def _place(tracks: np.ndarray, t: float, people: np.ndarray) -> None:
    for i in range(len(tracks)):
        track, person = tracks[i], people[i]
        walked_m = track.start_m + track.speed_mps * t + DRIFT_M * np.sin(track.drift_rad_s * t + track.start_m)
        point, direction = _on_loop(track.loop, walked_m)
        person.x, person.y, person.yaw = point.real, point.imag, np.angle(direction)
        person.stride_phase = 2 * np.pi * walked_m / (STRIDE_M * person.scale)


@njit(cache=True, nogil=True)
def _on_loop(loop: np.ndarray, along_m: float) -> tuple[complex, complex]:
    """The point and direction on a polygon whose corners are rounded by parabolas."""
    length_m = 0.0
    for side in range(4):
        length_m += abs(loop[side] - loop[side - 1])
    along_m %= length_m
    side = 0
    while side < 3 and along_m > abs(loop[side] - loop[side - 1]):
        along_m -= abs(loop[side] - loop[side - 1])
        side += 1
    edge = loop[side] - loop[side - 1]
    straight = edge / abs(edge)
    point, direction = loop[side - 1] + straight * along_m, straight
    before, after = loop[side - 1] - loop[side - 2], loop[(side + 1) % 4] - loop[side]
    for neighbour, sense, from_corner_m in ((before, -1, along_m), (after, 1, abs(edge) - along_m)):
        into_bend = max(0.0, CORNER_M - from_corner_m) / (2 * CORNER_M)
        bend = neighbour / abs(neighbour) - straight
        point += sense * bend * CORNER_M * into_bend**2
        direction += bend * into_bend
    return point, direction


@dataclass(frozen=True, slots=True)
class Town:
    street: Street
    crowd: Crowd

    def around(self, x: float, y: float, t: float) -> Scenery:
        """All that can be seen from a place at a time, with people as props."""
        scenery = self.street.scenery(indices_around(complex(x, y), 3))
        people = self.crowd.people(indices_around(complex(x, y), 2), t)
        return replace(scenery, props=concat_props([scenery.props, people]))
