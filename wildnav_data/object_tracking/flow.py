"""Measure how objects move from the odometry's feature tracks inside their boxes, over the last second at most.

A point's rays at two times give its motion relative to the camera, in units of its distance. That is far more exact
than two boxes are, above all for a vehicle, whose box changes as it is passed.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from wildnav_data.perceive.vocabulary import Vocabulary
from wildnav_data.reconstruct.tracks import Tracks
from wildnav_data.reconstruct.trajectory import Segment
from wildnav_format.objects import PERSON, GroundedObject

SPANS_S = (1.0, 0.6, 0.3)
"""The longest is taken that enough points last."""
MIN_POINTS, ENOUGH_POINTS = 3, 6
PERSON_CORE, CORE = (0.22, 0.08, 0.78, 0.6), (0.1, 0.12, 0.9, 0.85)
"""The part of a box that is seldom background, or a swinging limb."""
RAY_ERROR_RAD, TURN_ERROR_RAD = 0.0015, 0.003
BOB_M, GRADE_ERROR = 0.04, 0.03
PERSON_WOBBLE_M, PERSON_SWAY_M = 0.012, 0.06
VEHICLE_DEPTH_M, DEPTH_M = 0.8, 0.15
"""How far its points lie behind a thing's nearest part, and how much that varies."""
MIN_AGREEING = 0.6
ANNEALING = (1e4, 100.0, 20.0, 6.0, 6.0)


class Flow(NamedTuple):
    relative_mps: np.ndarray
    """The velocity relative to the camera in the segment's axes, if the object is as far away as it was placed."""
    covariance: np.ndarray
    camera_mps: np.ndarray
    points: int


class _Step(NamedTuple):
    """The points that were seen both now and some time ago."""

    span_s: float
    camera_m: np.ndarray
    points: np.ndarray
    """A mask of those seen now."""
    rays: np.ndarray
    """Then, for all that are seen now; those of the others mean nothing."""
    positions: np.ndarray


class Features:
    """The feature tracks that are seen in the image of one second, with their past."""

    def __init__(self, tracks: Tracks, segment: Segment, t: int) -> None:
        self._tracks, self._segment = tracks, segment
        now = int(np.abs(tracks.t - t).argmin())
        self._seen = tracks.spanning(now, now)
        camera_m, self._rays, self._positions = self._view(now)
        self._steps = []
        for span_s in SPANS_S:
            then = int(np.abs(tracks.t - (tracks.t[now] - span_s)).argmin())
            if then < now and tracks.t[then] >= segment.t[0]:
                before_m, rays, positions = self._view(then)
                lasting = tracks.first_frame[self._seen] <= then
                self._steps.append(_Step(tracks.t[now] - tracks.t[then], camera_m - before_m, lasting, rays, positions))

    def _view(self, frame: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The camera's place, the points' rays in the segment's axes with a horizontal length of 1, and positions."""
        pose = self._segment.pose_at(self._tracks.t[frame])
        xy = self._tracks.at(self._seen, np.maximum(frame, self._tracks.first_frame[self._seen]))
        positions = xy / pose.camera.lens.extent + 0.5
        cos, sin = math.cos(pose.yaw), math.sin(pose.yaw)
        rays = pose.camera.directions(positions) @ np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]])
        reach = np.maximum(np.hypot(rays[:, :1], rays[:, 1:2]), 1e-6)
        return np.array([pose.x, pose.y]), rays / reach, positions

    def owners(self, objects: Sequence[GroundedObject]) -> np.ndarray:
        """A mask (objects, points): in the object's core, and in the box of nothing nearer. Objects are in order."""
        boxes = np.array([seen.box for seen in objects]).reshape(-1, 4)
        cores = np.array([PERSON_CORE if seen.category == PERSON else CORE for seen in objects]).reshape(-1, 4)
        corner, size = np.tile(boxes[:, :2], 2), np.tile(boxes[:, 2:] - boxes[:, :2], 2)
        inside = _inside(boxes, self._positions)
        return _inside(corner + cores * size, self._positions) & (np.cumsum(inside, axis=0) == 1)

    def came_from(self, owners: np.ndarray, boxes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """How many of each object's points lay in each of the last second's boxes, and how many are that old."""
        if not self._steps or abs(self._steps[0].span_s - 1) > 0.25:
            return np.zeros((len(boxes), len(owners))), np.zeros(len(owners))
        lasting = owners & self._steps[0].points
        return _inside(boxes, self._steps[0].positions).astype(float) @ lasting.T, lasting.sum(axis=1)

    def flow(self, seen: GroundedObject, own: np.ndarray, vocabulary: Vocabulary) -> Flow | None:
        """`own` is the object's row of `owners`. None if its points are too few, or do not move as one."""
        counts = [min(int((own & step.points).sum()), ENOUGH_POINTS) for step in self._steps]
        if max(counts, default=0) < MIN_POINTS:
            return None
        step = self._steps[counts.index(max(counts))]
        points, is_person = own & step.points, seen.category == PERSON
        depth_m = VEHICLE_DEPTH_M if vocabulary[seen.category].role == "vehicle" else DEPTH_M
        distance_m = seen.distance_m + depth_m
        fit = _displacement(
            step.rays[points],
            self._rays[points],
            math.hypot(RAY_ERROR_RAD, is_person * PERSON_WOBBLE_M / distance_m),
            min(1.5 * depth_m / distance_m, 0.3),
            math.hypot(TURN_ERROR_RAD, math.hypot(BOB_M, GRADE_ERROR * math.hypot(*step.camera_m)) / distance_m),
        )
        if fit is None:
            return None
        shift, covariance = fit[0] * distance_m, fit[1] * distance_m**2
        covariance += np.outer(shift, shift) * (0.03**2 + (0.6 * depth_m / distance_m) ** 2)
        covariance += np.eye(2) * ((TURN_ERROR_RAD * distance_m) ** 2 + is_person * PERSON_SWAY_M**2)
        return Flow(shift / step.span_s, covariance / step.span_s**2, step.camera_m / step.span_s, int(points.sum()))


def _inside(boxes: np.ndarray, positions: np.ndarray) -> np.ndarray:
    (left, top, right, bottom), (x, y) = boxes.T[..., None], positions.T
    return (left <= x) & (x <= right) & (top <= y) & (y <= bottom)


def _displacement(
    before: np.ndarray, now: np.ndarray, ray_error: float, depth_spread: float, rise_error: float
) -> tuple[np.ndarray, np.ndarray] | None:
    """The horizontal shift q of points at a distance of about 1, such that `now - q` lies along `before`."""
    x, y, slope = before.T
    design = np.zeros((len(x), 2, 3))
    design[:, 0, 0], design[:, 0, 1] = -y, x
    design[:, 1, 0], design[:, 1, 1], design[:, 1, 2] = -slope * x, -slope * y, 1
    observed = design @ now[..., None]
    rows, predicted, misfit = design.reshape(-1, 3), observed, np.zeros(len(x))
    prior = np.diag([1e-2, 1e-2, rise_error**-2])
    for tolerance in ANNEALING:
        # A point that is nearer than the others moves in the same direction, only faster.
        along = depth_spread * predicted
        weights = np.eye(2) - along * along.transpose(0, 2, 1) / (ray_error**2 + (along**2).sum(1, keepdims=True))
        weights /= ray_error**2
        if predicted is not observed:
            misfit = ((observed - predicted) * (weights @ (observed - predicted))).sum(axis=(1, 2))
        weighted = (weights @ design / (1 + misfit / tolerance)[:, None, None]).reshape(-1, 3)
        covariance = np.linalg.inv(rows.T @ weighted + prior)
        shift = covariance @ (weighted.T @ observed.ravel())
        predicted = design @ shift[:, None]
    if np.count_nonzero(misfit < 9) < max(MIN_AGREEING * len(x), MIN_POINTS):
        return None
    return shift[:2], covariance[:2, :2]
