"""Place detections on the ground, in metres from the camera.

Each cue that a box offers (its feet, height, top or width) gives a distance and says how far it can be trusted.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from wildnav_data.perceive.vocabulary import Category, Vocabulary
from wildnav_format.camera import Camera
from wildnav_format.objects import EDGE, Box, Depth, Detection, GroundedObject, Position

NEAREST_M, FARTHEST_M = 0.3, 100.0
NEAR_M, FAR_M = 5.0, 15.0
CENTER_HALF_WIDTH_M = 0.75
CENTER_HALF_ANGLE_RAD = math.radians(10)
SLOPE_ERROR = 0.02
"""How wrong a ray's slope may be: pitch, uneven ground and the box's edge together."""
WIDTH_SPREAD = 0.3
VARIED_SPREAD = 0.5
"""Things whose heights vary so much, as plants' do, may well be twice the typical height."""


class _Cue(NamedTuple):
    distance_m: float
    spread: float
    """The standard deviation of the distance's logarithm."""


class Outline(NamedTuple):
    """A box as seen from the camera. Slopes are rise over distance."""

    bearing_rad: float
    foot_slope: float
    top_slope: float
    width_rad: float
    feet_seen: bool
    top_seen: bool
    sides_seen: bool


def outlines(
    detections: Sequence[Detection], others: Sequence[Detection], camera: Camera, vocabulary: Vocabulary
) -> list[Outline]:
    """`others` may hide their feet."""
    # Someone on a crosswalk has their feet inside its box, and in plain view.
    upright = [one for one in others if vocabulary[one.category].placement != "flat"]
    left, top, right, bottom = np.array([one.box for one in detections]).reshape(-1, 4).T
    column, row = (left + right) / 2, (top + bottom) / 2
    edges = np.array([[column, bottom], [column, top], [left, row], [right, row]]).transpose(0, 2, 1)
    rays = camera.directions(edges)
    reach = np.maximum(np.hypot(rays[..., 0], rays[..., 1]), 1e-6)
    columns = (
        np.arctan2(rays[0, :, 1], rays[0, :, 0]),
        *rays[:2, :, 2] / reach[:2],
        # A box is drawn in the image's plane, so off-centre things look wider by the same factor as their rays.
        np.linalg.norm(rays[2] - rays[3], axis=1) / reach[2:].mean(axis=0) ** 2,
        (bottom < 1 - EDGE) & ~np.array([_feet_hidden(one.box, upright) for one in detections], bool),
        top > EDGE,
        (left > EDGE) & (right < 1 - EDGE),
    )
    return [Outline(*values) for values in zip(*(values.tolist() for values in columns), strict=True)]


def place(detection: Detection, outline: Outline, category: Category, camera_height_m: float) -> GroundedObject:
    distance_m, bearing_rad = _distance_m(category, outline, camera_height_m), outline.bearing_rad
    distance_m = min(max(distance_m, NEAREST_M), FARTHEST_M)
    x_m, y_m = distance_m * math.cos(bearing_rad), distance_m * math.sin(bearing_rad)
    position: Position = "left" if y_m > 0 else "right"
    if abs(y_m) <= CENTER_HALF_WIDTH_M or abs(bearing_rad) <= CENTER_HALF_ANGLE_RAD:
        position = "center"
    depth: Depth = "near" if distance_m < NEAR_M else "mid" if distance_m < FAR_M else "far"
    return GroundedObject(detection.category, detection.score, detection.box, x_m, y_m, distance_m, position, depth)


def _distance_m(category: Category, outline: Outline, camera_height_m: float) -> float:
    _, foot_slope, top_slope, width_rad, feet_seen, top_seen, sides_seen = outline
    if category.placement == "flat":
        # To its near edge, or to where the image cuts it off.
        return camera_height_m / -foot_slope if foot_slope < 0 else FARTHEST_M
    by_height = _Cue(category.typical_height_m / max(abs(top_slope - foot_slope), 1e-6), category.height_spread)
    by_feet = _level_cue(-camera_height_m, 0.0, foot_slope) if category.placement == "standing" else []

    if feet_seen and top_seen:
        return _agreed_m([by_height, *by_feet])
    # The unseen part can only make the thing larger and its feet lower, so these two are upper limits.
    leeway = math.exp(1.3 * by_height.spread) if by_height.spread >= VARIED_SPREAD else 1
    limit_m = min([leeway * by_height.distance_m, *(cue.distance_m for cue in by_feet)])
    if feet_seen:
        return _agreed_m([_Cue(limit_m, 0.3), *by_feet])
    cues = [_Cue(0.8 * limit_m, 0.8)]
    if top_seen and category.placement == "standing":
        height_error_m = category.typical_height_m * category.height_spread
        cues += _level_cue(category.typical_height_m - camera_height_m, height_error_m, top_slope)
    if category.typical_width_m and sides_seen:
        cues.append(_Cue(category.typical_width_m / max(width_rad, 1e-6), WIDTH_SPREAD))
    return min(_agreed_m(cues), limit_m)


def _level_cue(rise_m: float, rise_error_m: float, slope: float) -> list[_Cue]:
    """Where a ray meets a level `rise_m` above the camera; nothing if it never does."""
    if rise_m * slope <= 0:
        return []
    return [_Cue(rise_m / slope, math.hypot(rise_error_m / rise_m, SLOPE_ERROR / slope, 0.03))]


def _agreed_m(cues: list[_Cue]) -> float:
    """The weighted mean of the best cue and those that do not contradict it, as a child's height does its feet."""
    best = min(cues, key=lambda cue: cue.spread)
    agreeing = [
        cue
        for cue in cues
        if abs(math.log(cue.distance_m / best.distance_m)) <= 3 * math.hypot(cue.spread, best.spread)
    ]
    weighted = sum(math.log(cue.distance_m) / cue.spread**2 for cue in agreeing)
    return math.exp(weighted / sum(cue.spread**-2 for cue in agreeing))


def _feet_hidden(box: Box, detections: Sequence[Detection]) -> bool:
    """Whether most of the box's bottom edge lies inside the box of something nearer."""
    left, top, right, bottom = box
    return any(
        other_top < bottom < other_bottom - 0.1 * (bottom - top)
        and min(right, other_right) - max(left, other_left) > 0.7 * (right - left)
        for other_left, other_top, other_right, other_bottom in (other.box for other in detections)
    )
