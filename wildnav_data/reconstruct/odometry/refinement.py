"""The last adjustment of a run, under the video's lens, and how far its result can be trusted."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from wildnav_data.reconstruct.ground.plane import Landmarks
from wildnav_data.reconstruct.odometry.bundle import adjust
from wildnav_data.reconstruct.odometry.points import Points
from wildnav_data.reconstruct.odometry.solution import LensBelief, Scene
from wildnav_format.camera import Lens

DRIFT_PER_ROOT_S = 0.007
DEPTH_OVERCONFIDENCE = 3.0**2
ERROR_TIMES_SUPPORT = 3.0
"""A path's error is about this many over the number of sightings a frame that agree with it."""
STRAY = 16.0
"""The mean squared error above which a point is not a landmark."""


@dataclass(frozen=True, slots=True)
class Refinement:
    landmarks: Landmarks
    drift: np.ndarray
    """Per step: the variance that it adds to the logarithm of the scale."""
    tracking_error: np.ndarray


def refine(scene: Scene, points: Points, t: np.ndarray, lens: Lens) -> Refinement:
    # Pulling the lens to its value, rather than setting it, carries the poses along.
    known = LensBelief(lens.parameters, np.eye(4) * 1e11)
    far_off = np.abs(lens.parameters - scene.lens.parameters).sum()
    fit = adjust(scene, points, range(1, len(t)), 1 + min(round(far_off / 0.04), 8), lens_prior=known)
    points = points.discounted(fit.point_errors)
    fit = adjust(scene, points, range(1, len(t)), 3, lens_prior=known)
    anchor, length = points.spans[:, 0], points.spans[:, 2]
    errors, nearness = fit.point_errors, np.maximum(scene.nearness, 1e-12)
    depth_error = np.sqrt(np.maximum(errors, 1) / np.maximum(fit.nearness_information, 1e-12)) / nearness
    sound = (errors < STRAY) & (length > 2)
    # Scale passes from one step to the next through the points whose depth both of them see.
    passing = np.where(sound, 1 / (depth_error**2 + 0.01**2), 0)
    link = np.cumsum(np.bincount(anchor + 1, passing, len(t)) - np.bincount(anchor + length - 1, passing, len(t)))
    drift = DRIFT_PER_ROOT_S**2 * np.diff(t) + np.minimum(DEPTH_OVERCONFIDENCE / np.maximum(link[:-1], 1), 0.1**2)
    good = np.flatnonzero(sound & (depth_error < 0.15))
    positions = scene.centres[anchor[good]] + points.world_rays(scene, good, anchor[good]) / nearness[good, None]
    landmarks = Landmarks(positions, (anchor + length // 2)[good], depth_error[good])
    # Points that outlast a single bad frame still tie its neighbours together.
    support = np.median(sliding_window_view(np.pad(points.support(fit.errors, len(t)), 1, "edge"), 3), axis=1)
    return Refinement(landmarks, drift, ERROR_TIMES_SUPPORT / (support + 1))
