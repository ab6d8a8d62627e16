"""Pedestrians. They circle their block in four lanes, so where each one is follows from the time alone."""

from collections.abc import Mapping
from functools import lru_cache

import numpy as np
from numba import njit

from wildnav_data.perceive.vocabulary import PERSON
from wildnav_sim.world.models import MODEL_INDEX, MODEL_STATURE_M, joined, new_props
from wildnav_sim.world.street import WALKWAY_M, Index, Street, inset, random_stream

STATURE_M, STATURE_SPREAD_M = 1.70, 0.09
LANES_M = WALKWAY_M + np.array([-1.6, -0.9, 0.9, 1.6])
"""Setbacks. The middle is left to obstacles, so that people never walk through one."""
HEADWAY_M = 1.6
DAWDLE_M = 0.45
"""Each person drifts this far ahead of and behind their place, or a lane would move as one rigid body."""
CORNER_M = 1.0
STRIDE_M = 1.4

TRACK = np.dtype(
    [("name", "i8", (3,)), ("loop", "c16", (4,)), ("start_m", "f8"), ("speed_mps", "f8"), ("dawdle_rad_s", "f8")]
)


class Crowd:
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
        """Those in the given blocks, as props, in an order that does not depend on the time."""
        tracks, people = self._blocks(indices)
        placed = joined([people])
        _place(tracks, t, placed)
        return placed

    def velocities(self, indices: tuple[Index, ...], people: np.ndarray) -> np.ndarray:
        """Roughly, as an onlooker would judge them, for the result of `people(indices, t)`."""
        return self._blocks(indices)[0]["speed_mps"] * np.exp(1j * people["yaw"])

    def send_home(self, indices: tuple[Index, ...], chosen: np.ndarray) -> None:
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
        walked_m = track.start_m + track.speed_mps * t + DAWDLE_M * np.sin(track.dawdle_rad_s * t + track.start_m)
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
