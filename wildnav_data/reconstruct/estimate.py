"""Estimate a clip's motion over the ground, wherever its poses come from."""

from collections.abc import Iterable
from dataclasses import fields, replace

import numpy as np

from wildnav_data.reconstruct.calibration import Calibration
from wildnav_data.reconstruct.gait import gait
from wildnav_data.reconstruct.ground_plane import find_ground, path_slope, unit
from wildnav_data.reconstruct.motion import Break, ClipMotion, Motion
from wildnav_data.reconstruct.refinement import PosedRun, odometry_runs
from wildnav_data.reconstruct.scale import find_scale_references
from wildnav_data.reconstruct.solution import ClipSolution
from wildnav_data.reconstruct.tracks import Tracks
from wildnav_data.video.clips import Clip
from wildnav_format.camera import Camera, Lens
from wildnav_format.objects import PERSON, Detections

LEVELLED_ERROR = 0.1


def estimate_motion(
    tracks: Tracks, solution: ClipSolution, calibration: Calibration, detections: Detections, clip: Clip
) -> ClipMotion:
    return motion_from_runs(tracks, solution.breaks, odometry_runs(tracks, solution, calibration), detections, clip)


def motion_from_runs(
    tracks: Tracks, breaks: np.ndarray, runs: Iterable[PosedRun], detections: Detections, clip: Clip
) -> ClipMotion:
    """The motion of these runs. A frame in none, for which `breaks` has no reason, counts as lost."""
    t = tracks.t
    motion = Motion(*(np.zeros((len(t), 4) if field.name == "lens" else len(t)) for field in fields(Motion)))
    motion.t[:], motion.breaks[:] = t, np.where(breaks, breaks, Break.LOST)
    for posed in runs:
        run = posed.frames
        motion.breaks[run.start + 1 : run.stop] = Break.NONE
        for name, values in _run_motion(tracks, posed).items():
            getattr(motion, name)[run.start : run.stop] = values
    references = []
    for second, found in detections.items():
        near = np.abs(t - second) <= 0.5
        boxes = [one.box for one in found if one.category == PERSON]
        motion.subject_share[near] = max(((r - left) * (b - top) for left, top, r, b in boxes), default=0)
        if near.any() and clip.start_s <= second < clip.end_s and motion.levelled[at := np.abs(t - second).argmin()]:
            lens = Lens.from_parameters(tracks.aspect, motion.lens[at])
            references += find_scale_references(
                second, found, Camera(lens, 1, motion.pitch_rad[at], motion.roll_rad[at])
            )
    motion = replace(
        motion, breaks=motion.breaks.astype(np.uint8), still=motion.still > 0, levelled=motion.levelled > 0
    )
    return ClipMotion(tracks.aspect, motion[(t >= clip.start_s) & (t < clip.end_s)], references)


def _run_motion(tracks: Tracks, posed: PosedRun) -> dict[str, np.ndarray | float]:
    run, scene, refined, shot = posed.frames, posed.scene, posed.refined, posed.shot
    t = tracks.t[run.start : run.stop]
    ground = find_ground(t, scene.world_from_camera, scene.centres, scene.still, refined.landmarks, refined.drift)
    right, down, ahead = (np.einsum("ni,ni->n", scene.world_from_camera[:, :, axis], ground.up) for axis in range(3))
    forward = unit(scene.world_from_camera[:, :, 2] - ahead[:, None] * ground.up)
    left = np.cross(ground.up, forward)
    given = posed.metres_from == "given"
    steps = np.diff(scene.centres, axis=0) / ground.height[1:, None] * (given | ~scene.still[1:, None])

    def along(axis: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        return np.append(0, np.einsum("ni,ni->n", axis[:-1], vectors))

    cadence_hz, bob = gait(t, steps, ground.up, ~scene.still)
    edges = tracks.edges[(tracks.edges[:, 0] >= run.start) & (tracks.edges[:, 0] < run.stop)]
    return {
        "step_s": np.diff(t, prepend=t[0]),
        "step_forward": along(forward, steps),
        "step_left": along(left, steps),
        "step_yaw_rad": np.arctan2(along(left, forward[1:]), along(forward, forward[1:])),
        "pitch_rad": -np.arcsin(np.clip(ahead, -1, 1)),
        "roll_rad": np.arctan2(-right, -down),
        "still": scene.still,
        "levelled": ground.height_error.min() < LEVELLED_ERROR,
        "lens": shot.lens.parameters,
        "focal_error": shot.focal_error,
        "ground_error": np.minimum(ground.height_error, 1),
        "tracking_error": refined.tracking_error,
        "depth_error": refined.landmarks.mean_depth_error(t),
        "flat_ahead": ground.flat_ahead,
        "rough_underfoot": ground.rough_underfoot,
        "slope_rad": path_slope(t, edges - [run.start, 0, 0, 0, 0], scene, ground),
        "cadence_hz": cadence_hz,
        "bob": bob,
        "height_m": ground.height if posed.metres_from else 0,
        "metres_given": given,
    }
