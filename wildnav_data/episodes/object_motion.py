"""Say how an object moves, as far as its velocity's error allows. Rationales state these answers as facts."""

import math
from typing import Literal

from numpy.typing import ArrayLike

from wildnav_data.episodes.geometry import FORWARD, THRESHOLDS, angle_deg, as_points, travel_direction
from wildnav_format.objects import PERSON, GroundedObject, ObjectTrack
from wildnav_format.vocabulary import Platform

ObjectMotion = Literal["unknown", "standing", "moving", "same_way", "oncoming", "crossing_left", "crossing_right"]
"""`moving` goes in no sure direction. `crossing_left` goes towards our left, wherever it is now."""

MAX_STANDING_PERSON_MPS, MAX_STANDING_MPS = 0.5, 0.8
MIN_MOVING_MPS = 0.3
MAX_OFF_COURSE_DEG, MAX_DOUBTFUL_OFF_COURSE_DEG = 35, 60
"""How far the velocity may point from a named direction, and how far any velocity within its error may."""
_COURSES: dict[ObjectMotion, complex] = {"same_way": 1, "oncoming": -1, "crossing_left": 1j, "crossing_right": -1j}


def own_velocity(history: ArrayLike, platform: Platform) -> complex:
    """The camera's, in m/s as x + iy, along its direction of travel. Zero while it stands."""
    points, limits = as_points(history), THRESHOLDS[platform]
    speed_mps, direction = abs(points[-1] - points[-2]), travel_direction(points, limits)
    return direction / abs(direction) * speed_mps if speed_mps >= limits.standing_mps else 0j


def velocity(track: ObjectTrack | None) -> complex | None:
    if track is None or track.velocity_x_mps is None or track.velocity_y_mps is None:
        return None
    return complex(track.velocity_x_mps, track.velocity_y_mps)


def object_motion(seen: GroundedObject, track: ObjectTrack | None, own_mps: complex) -> ObjectMotion:
    """Directions are relative to `own_mps`, or to where a standing camera faces."""
    velocity_mps = velocity(track)
    if track is None or velocity_mps is None or track.velocity_error_mps is None:
        return "unknown"
    speed_mps, error_mps = abs(velocity_mps), track.velocity_error_mps
    if speed_mps + error_mps <= (MAX_STANDING_PERSON_MPS if seen.category == PERSON else MAX_STANDING_MPS):
        return "standing"
    if speed_mps - error_mps < MIN_MOVING_MPS:
        return "unknown"
    doubt_deg = math.degrees(math.asin(error_mps / speed_mps))
    for motion, course in _COURSES.items():
        off_deg = abs(angle_deg(course * (own_mps or FORWARD), velocity_mps))
        if off_deg <= min(MAX_OFF_COURSE_DEG, MAX_DOUBTFUL_OFF_COURSE_DEG - doubt_deg):
            return motion
    return "moving"


def is_moving(motion: ObjectMotion) -> bool:
    return motion not in ("unknown", "standing")
