"""Estimate a clip's motion over the ground, wherever its poses come from."""

from collections.abc import Iterable
from dataclasses import fields, replace

import numpy as np

from wildnav_data.reconstruct.calibration import Calibration
from wildnav_data.reconstruct.gait import gait
from wildnav_data.reconstruct.ground_plane import find_ground, path_slope, unit
from wildnav_data.reconstruct.hidden_ground import carry_height, walking_cadence
from wildnav_data.reconstruct.motion import Break, ClipMotion, Motion, ScaleReference
from wildnav_data.reconstruct.refinement import PosedRun, odometry_runs
from wildnav_data.reconstruct.scale import find_scale_references, height_from_people
from wildnav_data.reconstruct.series import window_mean
from wildnav_data.reconstruct.solution import ClipSolution
from wildnav_data.reconstruct.tracks import Tracks
from wildnav_data.reconstruct.trajectory import Height
from wildnav_data.reconstruct.upright import quarter_turns
from wildnav_data.video.clips import Clip
from wildnav_format.camera import Camera
from wildnav_format.objects import PERSON, Detections

LEVELLED_ERROR = 0.1
STEPS_VOUCH = 0.75
"""A path that shows the centimetres of a walker's bob is being followed, by however few points."""


def estimate_motion(
    tracks: Tracks,
    solution: ClipSolution,
    calibration: Calibration,
    detections: Detections,
    clip: Clip,
    walker: Height | None = None,
) -> ClipMotion:
    runs = odometry_runs(tracks, solution, calibration)
    return motion_from_runs(tracks, solution.breaks, runs, detections, clip, walker)


def motion_from_runs(
    tracks: Tracks,
    breaks: np.ndarray,
    runs: Iterable[PosedRun],
    detections: Detections,
    clip: Clip,
    walker: Height | None = None,
) -> ClipMotion:
    """The motion of these runs. A frame in none, for which `breaks` has no reason, counts as lost.

    `walker` is the given or usual height of a camera on foot, whose steps then carry the scale over hidden ground.
    """
    t = tracks.t
    motion = _blank_motion(t)
    motion.breaks[:] = np.where(breaks, breaks, Break.LOST)
    references = []
    for posed in runs:
        run, (own, seen) = posed.frames, run_motion(tracks, posed, detections, walker)
        own.breaks[:] = Break.STRETCHED if posed.shot.is_stretched else Break.NONE
        own.breaks[0] = motion.breaks[run.start]
        for field in fields(Motion):
            getattr(motion, field.name)[run.start : run.stop] = getattr(own, field.name)
        references += [reference for reference in seen if clip.start_s <= reference.t < clip.end_s]
    for second, found in detections.items():
        boxes = [one.box for one in found if one.category == PERSON]
        motion.subject_share[np.abs(t - second) <= 0.5] = max(
            ((r - left) * (b - top) for left, top, r, b in boxes), default=0
        )
    return ClipMotion(tracks.aspect, motion[(t >= clip.start_s) & (t < clip.end_s)], references)


def _blank_motion(t: np.ndarray) -> Motion:
    motion = Motion(*(np.zeros(len(t)) for _ in fields(Motion)))
    still, levelled = np.zeros((2, len(t)), bool)
    return replace(
        motion,
        t=t.copy(),
        breaks=np.zeros(len(t), np.uint8),
        still=still,
        levelled=levelled,
        lens=np.zeros((len(t), 4)),
    )


def run_motion(
    tracks: Tracks, posed: PosedRun, detections: Detections, walker: Height | None = None
) -> tuple[Motion, list[ScaleReference]]:
    """The motion of one run, and the scale references seen in it."""
    run, scene, refined, shot = posed.frames, posed.scene, posed.refined, posed.shot
    t = tracks.t[run.start : run.stop]
    ground = find_ground(t, scene.world_from_camera, scene.centres, scene.still, refined.landmarks, refined.drift)
    right, down, ahead = (np.einsum("ni,ni->n", scene.world_from_camera[:, :, axis], ground.up) for axis in range(3))
    forward = unit(scene.world_from_camera[:, :, 2] - ahead[:, None] * ground.up)
    left = np.cross(ground.up, forward)
    pitch_rad, roll_rad = -np.arcsin(np.clip(ahead, -1, 1)), np.arctan2(-right, -down)
    roll_rad += quarter_turns(tracks, posed, ground) * np.pi / 2
    walking_hz = walking_cadence(t, scene, ground) if walker else None
    levelled, references = walking_hz is not None or ground.height_error.min() < LEVELLED_ERROR, []
    for second, found in detections.items() if levelled else ():
        if (at := np.abs(tracks.t - second).argmin() - run.start) in range(len(t)) and abs(t[at] - second) <= 0.5:
            references += find_scale_references(second, found, Camera(shot.lens, 1, pitch_rad[at], roll_rad[at]))
    step_length_error = np.zeros(len(t))
    if walker and walking_hz is not None:
        camera = walker if walker.source == "given" else height_from_people(references) or walker
        ground, step_length_error = carry_height(t, scene, refined, ground, walking_hz, camera)
    given = posed.metres_from == "given"
    steps = np.diff(scene.centres, axis=0) / ground.height[1:, None] * (given | ~scene.still[1:, None])

    def along(axis: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        return np.append(0, np.einsum("ni,ni->n", axis[:-1], vectors))

    cadence_hz, bob = gait(t, steps, ground.up, ~scene.still)
    edges = tracks.edges[(tracks.edges[:, 0] >= run.start) & (tracks.edges[:, 0] < run.stop)]
    values = {
        "step_s": np.diff(t, prepend=t[0]),
        "step_forward": along(forward, steps),
        "step_left": along(left, steps),
        "step_yaw_rad": np.arctan2(along(left, forward[1:]), along(forward, forward[1:])),
        "pitch_rad": pitch_rad,
        "roll_rad": roll_rad,
        "still": scene.still,
        "levelled": levelled,
        "lens": shot.lens.parameters,
        "focal_error": shot.focal_error,
        "zoom_error": shot.zoom_error(t),
        "ground_error": np.minimum(ground.height_error, 1),
        "step_length_error": step_length_error,
        "tracking_error": refined.tracking_error
        * (1 - STEPS_VOUCH * np.clip(2 * window_mean(t, cadence_hz > 0, 2) - 0.4, 0, 1)),
        "depth_error": refined.landmarks.mean_depth_error(t),
        "flat_ahead": ground.flat_ahead,
        "rough_underfoot": ground.rough_underfoot,
        "slope_rad": path_slope(t, edges - [run.start, 0, 0, 0, 0], scene, ground),
        "cadence_hz": cadence_hz,
        "bob": bob,
        "height_m": ground.height if posed.metres_from else 0,
        "metres_given": given,
    }
    motion = _blank_motion(t)
    for name, value in values.items():
        getattr(motion, name)[:] = value
    return motion, references
