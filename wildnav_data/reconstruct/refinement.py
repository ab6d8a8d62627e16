"""The last bundle adjustment of a run, under the video's lens, and how far its result can be trusted."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from wildnav_data.reconstruct.bundle import adjust
from wildnav_data.reconstruct.calibration import Calibration, ShotLens
from wildnav_data.reconstruct.ground_plane import Landmarks
from wildnav_data.reconstruct.points import Points, cut_points
from wildnav_data.reconstruct.shots import runs_between
from wildnav_data.reconstruct.solution import ClipSolution, LensBelief, Scene
from wildnav_data.reconstruct.tracks import Tracks
from wildnav_format.camera import Lens

DRIFT_PER_ROOT_S = 0.007
SPEED_CHANGE_PER_ROOT_S = 0.15
DEPTH_OVERCONFIDENCE = 3.0**2
ERROR_TIMES_SUPPORT = 3.0
"""A path's error is about this many over the number of observations a frame that agree with it."""
MAX_LANDMARK_ERROR = 16.0
"""The mean squared error above which a point is not a landmark."""


@dataclass(frozen=True, slots=True)
class Refinement:
    landmarks: Landmarks
    drift: np.ndarray
    """Per step: the variance that it adds to the logarithm of the scale."""
    tracking_error: np.ndarray


@dataclass(frozen=True, slots=True)
class PosedRun:
    """Consecutive tracked frames of a clip, with their poses and landmarks in one world.

    Every source of poses hands these to the ground plane: the odometry, a model, or a pose file.
    """

    frames: range
    scene: Scene
    refined: Refinement
    shot: ShotLens
    metres_from: Literal["model", "given"] | None = None
    """Who says that the world is in metres, if anyone does."""


def odometry_runs(tracks: Tracks, solution: ClipSolution, calibration: Calibration) -> Iterator[PosedRun]:
    for run, solved in zip(runs_between(solution.breaks), solution.scenes, strict=True):
        t, scene = tracks.t[run.start : run.stop], solved.copy()
        shot = calibration.at(t[len(t) // 2])
        yield PosedRun(run, scene, refine(scene, cut_points(tracks, solution.track_weights, run), t, shot.lens), shot)


def refine(scene: Scene, points: Points, t: np.ndarray, lens: Lens) -> Refinement:
    # Pulling the lens to its value, rather than setting it, carries the poses along.
    known = LensBelief(lens.parameters, np.eye(4) * 1e11)
    far_off = np.abs(lens.parameters - scene.lens.parameters).sum()
    fit = adjust(scene, points, range(1, len(t)), 1 + min(round(far_off / 0.04), 8), lens_prior=known)
    points = points.discounted(fit.point_errors)
    fit = adjust(scene, points, range(1, len(t)), 3, lens_prior=known)
    anchor, length = points.spans[:, 0], points.spans[:, 2]
    errors, inverse_depth = fit.point_errors, np.maximum(scene.inverse_depth, 1e-12)
    depth_error = np.sqrt(np.maximum(errors, 1) / np.maximum(fit.depth_information, 1e-12)) / inverse_depth
    sound = (errors < MAX_LANDMARK_ERROR) & (length > 2)
    # Scale passes from one step to the next through the points whose depth both of them see.
    passing = np.where(sound, 1 / (depth_error**2 + 0.01**2), 0)
    link = np.cumsum(np.bincount(anchor + 1, passing, len(t)) - np.bincount(anchor + length - 1, passing, len(t)))
    # Where none does, the adjustment held the speed. Across a stop there is no speed to hold.
    most = np.where(scene.still[1:], 0.1**2, SPEED_CHANGE_PER_ROOT_S**2 * np.diff(t))
    drift = DRIFT_PER_ROOT_S**2 * np.diff(t) + np.minimum(DEPTH_OVERCONFIDENCE / np.maximum(link[:-1], 1), most)
    good = np.flatnonzero(sound & (depth_error < 0.15))
    positions = scene.centres[anchor[good]] + points.world_rays(scene, good, anchor[good]) / inverse_depth[good, None]
    landmarks = Landmarks(positions, (anchor + length // 2)[good], depth_error[good])
    # Points that outlast a single bad frame still tie its neighbours together.
    support = np.median(sliding_window_view(np.pad(points.support(fit.errors, len(t)), 1, "edge"), 3), axis=1)
    return Refinement(landmarks, drift, ERROR_TIMES_SUPPORT / (support + 1))
