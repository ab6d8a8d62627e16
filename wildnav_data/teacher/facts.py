"""What the past shows of the camera's motion and of the objects around it.

Rules put these facts into words, the teacher is told them, and every rationale is checked against them.
"""

import math
from dataclasses import dataclass
from itertools import zip_longest
from typing import Literal, NamedTuple

from wildnav_data.episodes.episode import Observation
from wildnav_data.episodes.geometry import (
    FORWARD,
    STRAIGHT_HISTORY_DEG,
    THRESHOLDS,
    angle_deg,
    as_points,
    camera_faces,
    opening_direction,
    relative_to,
    speeds_mps,
    travel_direction,
)
from wildnav_data.episodes.meta_actions import speed_trend
from wildnav_data.episodes.object_motion import ObjectMotion, object_motion, own_velocity, velocity
from wildnav_data.perceive.vocabulary import Category
from wildnav_format.objects import EDGE, GroundedObject, ObjectTrack
from wildnav_format.vocabulary import FUTURE_STEPS, Platform, SpeedTrend

Side = Literal["ahead", "left", "right", "aside"]
"""`aside` is off the line of travel, but not on that side of the image, where `perception` would contradict it."""

LOOKS_ASIDE_DEG = 15
VEHICLE_HALF_WIDTH_M, VEHICLE_HALF_LENGTH_M = 0.9, 2.3
ALONG_LINE_DEG = 4
CROSSING_MARGIN_M = 1.0
"""Where something that crosses will be in a few seconds is no better known than this."""
KNOWN_SIZE_SPREAD = 0.2
AHEAD_DEG = 8
"""Without a sure distance, only its bearing can say that something is directly ahead."""
MOTION_RANGE_M, VEHICLE_MOTION_RANGE_M = 10, 20
"""Farther off, velocities are too often wrong to be stated."""


class Body(NamedTuple):
    half_width_m: float
    """Something as wide as a person is directly ahead if its centre is this near the line of travel."""
    close_m: float
    look_ahead_m: float
    """At least; farther where five seconds cover more."""


BODIES: dict[Platform, Body] = {"walk": Body(0.55, 3, 10), "robot": Body(0.55, 3, 10), "drive": Body(1.1, 6, 30)}


@dataclass(frozen=True, slots=True)
class Obstacle:
    """An object that stands on the ground."""

    category: Category
    distance_m: float
    is_distance_sure: bool
    """It is not where the image cuts off the foot of something that comes in many sizes."""
    side: Side
    """Of the line of travel."""
    motion: ObjectMotion
    meets_in_s: float | None
    """If both went on as they do. None where they would not, or its motion or distance is unknown."""


@dataclass(frozen=True, slots=True)
class Facts:
    speed_mps: float
    """Zero while standing."""
    trend: SpeedTrend
    looks: Side
    """Where the camera faces, from a straight line of travel."""
    reach_m: int
    """How far off an obstacle still matters."""
    obstacles: list[Obstacle] | None
    """Nearest first, those out of reach too. None where no detector ran."""


def facts_of(observation: Observation) -> Facts:
    limits, body = THRESHOLDS[observation.platform], BODIES[observation.platform]
    history, objects = as_points(observation.history), observation.history_objects[-1]
    speeds, travel = speeds_mps(history, limits), travel_direction(history, limits)
    speed_mps = speeds[-1] if speeds[-1] >= limits.standing_mps else 0.0
    is_straight = abs(angle_deg(opening_direction(history, limits), travel)) < STRAIGHT_HISTORY_DEG
    # Just after a corner, the direction of travel still points the old way.
    line = travel if is_straight or camera_faces(travel) else FORWARD
    look_deg = angle_deg(line, FORWARD) if is_straight else 0
    faces_line = abs(angle_deg(FORWARD, line)) < ALONG_LINE_DEG
    own_mps = own_velocity(observation.history, observation.platform)

    def obstacle(seen: GroundedObject, track: ObjectTrack | None) -> Obstacle:
        category = observation.vocabulary[seen.category]
        is_vehicle = category.role == "vehicle"
        track = track if seen.distance_m <= (VEHICLE_MOTION_RANGE_M if is_vehicle else MOTION_RANGE_M) else None
        motion = object_motion(seen, track, own_mps) if category.moves else "standing"
        point = relative_to(complex(seen.x_m, seen.y_m), line)
        left, _, right, bottom = seen.box
        # Seen from its side, a vehicle blocks the way although its centre is well off it.
        half_vehicle_m = VEHICLE_HALF_LENGTH_M if faces_line and left < 0.5 < right else VEHICLE_HALF_WIDTH_M
        half_width_m = max(body.half_width_m, half_vehicle_m if is_vehicle else 0)
        is_sure = bottom < 1 - EDGE or (category.height_spread <= KNOWN_SIZE_SPREAD and EDGE < left < right < 1 - EDGE)
        is_ahead = abs(point.imag) <= half_width_m and abs(angle_deg(FORWARD, point)) < (90 if is_sure else AHEAD_DEG)
        side = "ahead" if is_ahead else _side(point.imag)
        if side not in ("ahead", seen.position):
            side = "aside"
        closing_mps = speed_mps - (0 if motion == "standing" else relative_to(velocity(track) or 0j, line))
        error_mps = (track and track.velocity_error_mps) or 0
        meets_in_s = _meets_in_s(point, side, motion, closing_mps, error_mps, half_width_m) if is_sure else None
        return Obstacle(category, seen.distance_m, is_sure, side, motion, meets_in_s)

    obstacles = None
    if objects is not None:
        pairs = zip_longest(objects, observation.tracks or ())
        obstacles = [
            obstacle(seen, track)
            for seen, track in sorted(pairs, key=lambda pair: pair[0].distance_m)
            if observation.vocabulary[seen.category].placement == "standing"
        ]
    return Facts(
        speed_mps=speed_mps,
        trend=speed_trend(speeds[0], speeds[-1:], limits),
        looks=_side(look_deg) if abs(look_deg) > LOOKS_ASIDE_DEG else "ahead",
        reach_m=5 * math.ceil(max(body.look_ahead_m, FUTURE_STEPS * speed_mps) / 5),
        obstacles=obstacles,
    )


def _side(leftward: float) -> Side:
    return "left" if leftward > 0 else "right"


def _meets_in_s(
    point: complex, side: Side, motion: ObjectMotion, closing_mps: complex, error_mps: float, half_width_m: float
) -> float | None:
    if motion in ("crossing_left", "crossing_right") and closing_mps:
        nearest = relative_to(point, closing_mps)
        meets = nearest.real > 0 and abs(nearest.imag) <= half_width_m + CROSSING_MARGIN_M
        return nearest.real / abs(closing_mps) if meets else None
    # Along the line, an object's place says more of its course than the sideways part of its velocity does.
    closes = closing_mps.real > (2 * error_mps if motion == "same_way" else 0)
    if side == "ahead" and motion in ("standing", "oncoming", "same_way") and closes:
        return point.real / closing_mps.real
    return None
