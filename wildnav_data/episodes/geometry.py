"""Speeds and directions along a path sampled once a second.

A point is the complex number x + iy. On ten points that is many times quicker than NumPy, and mirroring is
conjugation, which floating point carries through every operation here exactly.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from wildnav_format.vocabulary import Platform

FORWARD = 1 + 0j
STRAIGHT_HISTORY_DEG = 15
CAMERA_ASIDE_DEG = 25


@dataclass(frozen=True, slots=True)
class Thresholds:
    """The speeds and lengths at which a platform's labels change."""

    standing_mps: float
    """Slower than this over two seconds is standing."""
    speed_change_mps: float
    """The least change that counts as slowing down or speeding up."""
    in_place_m: float
    """Staying this close to a spot is not going anywhere."""
    baseline_m: float
    """The length of path that it takes to tell a direction from sway."""
    sidestep_m: float
    arrival_m: float
    crossing_m: float
    """A signal or sign farther off than this belongs to a later crossing."""


THRESHOLDS: dict[Platform, Thresholds] = {
    "walk": Thresholds(
        standing_mps=0.25,
        speed_change_mps=0.35,
        in_place_m=0.75,
        baseline_m=1.5,
        sidestep_m=0.6,
        arrival_m=1.0,
        crossing_m=30.0,
    ),
    "robot": Thresholds(
        standing_mps=0.15,
        speed_change_mps=0.25,
        in_place_m=0.5,
        baseline_m=1.2,
        sidestep_m=0.5,
        arrival_m=1.0,
        crossing_m=30.0,
    ),
    "drive": Thresholds(
        standing_mps=0.5,
        speed_change_mps=1.5,
        in_place_m=1.5,
        baseline_m=3.0,
        sidestep_m=2.0,
        arrival_m=3.0,
        crossing_m=60.0,
    ),
}


def to_millimetre(positions_m: ArrayLike) -> np.ndarray:
    # Adding zero turns -0.0 into 0.0.
    return np.asarray(positions_m, dtype=np.float64).round(3) + 0.0


def as_points(positions_m: ArrayLike) -> list[complex]:
    """Positions as points. Rounding again undoes float32 storage, so a borderline label recomputes the same."""
    return [complex(x, y) for x, y in to_millimetre(positions_m).reshape(-1, 2).tolist()]


def angle_deg(start: complex, end: complex) -> float:
    """The angle from one direction to another; positive is to the left."""
    turned = end * start.conjugate()
    # For a direction of no length, atan2 would answer 0 or 180 by the sign of a zero.
    return math.degrees(math.atan2(turned.imag, turned.real)) if turned else 0.0


def relative_to(point: complex, direction: complex) -> complex:
    """Metres along a direction (real) and to its left (imaginary)."""
    return point * direction.conjugate() / abs(direction)


def speeds_mps(path: Sequence[complex], limits: Thresholds) -> list[float]:
    """The speed over every two seconds of the path."""
    speeds = []
    for first, middle, last in zip(path, path[1:], path[2:], strict=False):
        out, on = abs(middle - first), abs(last - middle)
        spread = max(out, on, abs(last - first))
        # Summed steps are right round a corner, but on the spot they would add jitter up into a speed.
        speeds.append((spread if spread < 2 * limits.standing_mps else out + on) / 2)
    return speeds


def opening_direction(path: Sequence[complex], limits: Thresholds) -> complex:
    """The chord over a path's first two seconds, or over as many as it takes to cover the baseline."""
    length_m = 0.0
    for seconds, (previous, point) in enumerate(pairwise(path), start=1):
        length_m += abs(point - previous)
        if seconds >= 2 and length_m >= limits.baseline_m:
            break
    chord, step = point - path[0], path[1] - path[0]
    # Across a hairpin the chord is next to nothing, and points anywhere.
    return step if abs(step) > max(abs(chord), limits.in_place_m) else chord


def closing_direction(path: Sequence[complex], limits: Thresholds) -> complex:
    return -opening_direction(path[::-1], limits)


def travel_direction(history: Sequence[complex], limits: Thresholds) -> complex:
    """The recent direction of travel; where the camera faces if there was too little of it, or it was backward."""
    direction = closing_direction(history, limits)
    standing = speeds_mps(history[-3:], limits)[0] < limits.standing_mps
    return FORWARD if standing or abs(direction) < limits.in_place_m or direction.real <= 0 else direction


def heading(history: Sequence[complex], future: Sequence[complex], limits: Thresholds) -> complex:
    """The direction that turns are measured from.

    A straight history settles it. Otherwise it is the middle one of three that each mislead alone: the camera may
    look aside, the way in lags behind a corner just taken, and the way out holds part of a turn that begins now.
    """
    way_in = travel_direction(history, limits)
    straight = abs(angle_deg(opening_direction(history, limits), way_in)) < STRAIGHT_HISTORY_DEG
    if straight and camera_faces(way_in):
        return way_in
    way_out = opening_direction([0j, *future], limits)
    if way_in.imag * way_out.imag <= 0:
        return FORWARD
    return min(way_in, way_out, key=lambda direction: abs(angle_deg(FORWARD, direction)))


def camera_faces(direction: complex) -> bool:
    """Whether the camera is as near to a direction as it stays when someone just walks that way."""
    return abs(angle_deg(FORWARD, direction)) <= CAMERA_ASIDE_DEG
