"""An endless town of four-sided blocks. Each is made from the seed and its index, only when it is needed.

Points on the ground are complex numbers, x + iy, in metres. A block reaches to the centre lines of the four streets
around it, and everything in it is laid out by its setback: the distance from those lines.
"""

import zlib
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from wildnav_sim.world.models import MODEL_INDEX, new_props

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


def random_stream(seed: int, purpose: str, index: Index = (0, 0)) -> np.random.Generator:
    """Each purpose and place has its own stream, so that changing one thing changes no other."""
    return np.random.default_rng([zlib.crc32(purpose.encode()), index[0] % 2**32, index[1] % 2**32, seed])


def mitred(line: np.ndarray, left_m: float) -> np.ndarray:
    """The inner points of a polyline whose pieces have moved to their left."""
    directions = np.sign(np.diff(line))
    arriving, leaving = directions[:-1], directions[1:]
    return line[1:-1] + left_m * 1j * (leaving + arriving) / (1 + (leaving * arriving.conj()).real)


def inset(corners: np.ndarray, setback_m: float) -> np.ndarray:
    """The corners of an anticlockwise polygon whose sides have moved inwards."""
    return mitred(np.concatenate([corners[-1:], corners, corners[:1]]), setback_m)


def indices_around(point: complex, reach: int) -> tuple[Index, ...]:
    column, row = int(point.real // BLOCK_PITCH_M), int(point.imag // BLOCK_PITCH_M)
    return tuple((column + i, row + j) for i in range(-reach, reach + 1) for j in range(-reach, reach + 1))


@dataclass(frozen=True, slots=True)
class Scenery:
    """What stands still, in one block or several."""

    grounds: np.ndarray
    walls: np.ndarray
    props: np.ndarray


class Street:
    def __init__(self, seed: int, crookedness_m: float, obstacles_per_100m: float) -> None:
        """`crookedness_m` is how far junctions stray from a square grid, which bends streets and skews corners."""
        self.seed = seed
        self.crookedness_m = crookedness_m
        self.obstacles_per_100m = obstacles_per_100m
        self.junction = lru_cache(256)(self._place_junction)
        self._block = lru_cache(128)(self._build_block)
        self.scenery = lru_cache(4)(self._join_blocks)

    def _place_junction(self, index: Index) -> complex:
        stray = random_stream(self.seed, "junction", index).uniform(-1, 1, 2)
        return complex(*index) * BLOCK_PITCH_M + complex(*stray) * self.crookedness_m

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
