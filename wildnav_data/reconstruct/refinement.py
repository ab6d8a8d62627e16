"""The last adjustment of a run, under the video's lens, and how far its result can be trusted."""

import math
from dataclasses import dataclass

import numpy as np

from wildnav_data.reconstruct.bundle import Fit, adjust
from wildnav_data.reconstruct.camera import Lens
from wildnav_data.reconstruct.ground import Landmarks
from wildnav_data.reconstruct.normal_equations import MAX_LENGTH
from wildnav_data.reconstruct.points import Points
from wildnav_data.reconstruct.solution import LensBelief, Scene

DRIFT = [0.007, 3.0]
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
    known = LensBelief(np.array([math.log(lens.focal), lens.distortion]), np.eye(2) * 1e11)
    far_off = abs(math.log(lens.focal / scene.lens.focal)) + abs(lens.distortion - scene.lens.distortion)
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
    drift = DRIFT[0] ** 2 * np.diff(t) + np.minimum(DRIFT[1] ** 2 / np.maximum(link[:-1], 1), 0.1**2)
    good = np.flatnonzero(sound & (depth_error < 0.15))
    rays = np.einsum(
        "nij,nj->ni", scene.world_from_camera[anchor[good]], lens.centred_rays(points.at(good, anchor[good]))
    )
    positions = scene.centres[anchor[good]] + rays / nearness[good, None]
    landmarks = Landmarks(positions, (anchor + length // 2)[good], depth_error[good])
    return Refinement(landmarks, drift, _tracking_error(points, fit, len(t)))


def _tracking_error(points: Points, fit: Fit, frames: int) -> np.ndarray:
    """Grows with the errors of a frame's sightings, and as fewer of them agree."""
    seen = ~np.isnan(fit.errors)
    frame = (points.spans[:, :1] + np.arange(MAX_LENGTH))[seen]
    weights = np.broadcast_to(points.weights[:, None], seen.shape)[seen]
    support = np.bincount(frame, weights / (1 + fit.errors[seen]), frames)
    support[0] = support[1]
    return 3 / (support + 1)
