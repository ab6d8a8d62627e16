"""Puts given poses in the place of the odometry's, wherever the video bears them out."""

from collections.abc import Iterable

import numpy as np
from scipy.spatial.transform import Rotation

from wildnav_data.reconstruct.given.agreement import Path3d, disagreement, local_scale, nearest_poses
from wildnav_data.reconstruct.given.tum import LONGEST_PERIOD_S, GivenPoses
from wildnav_data.reconstruct.ground.plane import Landmarks
from wildnav_data.reconstruct.motion import Break
from wildnav_data.reconstruct.odometry.refinement import Refinement
from wildnav_data.reconstruct.odometry.shots import runs_between
from wildnav_data.reconstruct.odometry.solution import Scene
from wildnav_data.reconstruct.posed import PosedRun

MAX_DISAGREEMENT = 0.2
SURE = 0.05
"""The odometry's tracking error below which a disagreement is held against the poses."""


def given_runs(
    poses: GivenPoses, metric: bool, t: np.ndarray, breaks: np.ndarray, own_runs: Iterable[PosedRun]
) -> tuple[np.ndarray, list[PosedRun]]:
    """The clip's breaks, with those that the poses add, and the runs between them."""
    breaks, runs = breaks.copy(), []
    for own in own_runs:
        times, faults = t[own.frames.start : own.frames.stop], breaks[own.frames.start : own.frames.stop]
        given, covered = nearest_poses(poses, times), _covered(poses, times)
        if given is None:
            faults[1:] = Break.UNPOSED
            continue
        video = Path3d(times, Rotation.from_matrix(own.scene.world_from_camera), own.scene.centres)
        scale = local_scale(given, video, own.scene.still)
        steps = scale[:, None] * np.diff(video.centres, axis=0, prepend=video.centres[:1])
        video = Path3d(times, video.turned, np.cumsum(steps, axis=0))
        error = np.interp(times, given.t, disagreement(given, video, own.scene.still, metric))
        blame = np.where(own.refined.tracking_error < SURE, Break.MISMATCH, Break.LOST)
        fault = np.where(covered, np.where(error < MAX_DISAGREEMENT, Break.NONE, blame), Break.UNPOSED)
        faults[1:] = np.where(fault[1:], fault[1:], fault[:-1])
        filled = _fill_in(given, video)
        runs += [_part(own, part, filled, scale, error, metric) for part in runs_between(faults)]
    return breaks, runs


def _covered(poses: GivenPoses, t: np.ndarray) -> np.ndarray:
    """Our tracks may stand in for a single missing pose, or for a moment."""
    longest_s = np.clip(2.5 * poses.period_s, 0.25, LONGEST_PERIOD_S)
    stamps = np.concatenate([[poses.t[0] - longest_s / 2], poses.t, [poses.t[-1] + longest_s / 2]])
    following = np.clip(np.searchsorted(stamps, t), 1, len(stamps) - 1)
    return (np.diff(stamps)[following - 1] <= longest_s) & (t >= stamps[0]) & (t <= stamps[-1])


def _fill_in(given: Path3d, video: Path3d) -> Path3d:
    """A pose per frame: the given ones, and between them the video's own bob and wobble."""
    seen = video.at(given.t)
    onto = Path3d(given.t, given.turned * seen.turned.inv(), given.centres).at(video.t)
    detail = onto.turned.apply(video.centres - seen.at(video.t).centres)
    return Path3d(video.t, onto.turned * video.turned, onto.centres + detail)


def _part(own: PosedRun, part: range, path: Path3d, scale: np.ndarray, error: np.ndarray, metric: bool) -> PosedRun:
    """Each landmark keeps its place in front of the camera that measured it."""
    frames, marks, turned = slice(part.start, part.stop), own.refined.landmarks, path.turned.as_matrix()
    inside = (marks.frame >= part.start) & (marks.frame < part.stop)
    at = marks.frame[inside]
    ahead = np.einsum("nji,nj->ni", own.scene.world_from_camera[at], marks.position[inside] - own.scene.centres[at])
    centres = path.centres - path.centres[part.start]
    positions = centres[at] + scale[at, None] * np.einsum("nij,nj->ni", turned[at], ahead)
    # Either scale may be the one that changes. The ground has to tell, so it must be free to follow.
    rescaling = np.minimum(np.diff(np.log(scale + 1e-30)) ** 2, 0.1**2)
    refined = Refinement(
        Landmarks(positions, at - part.start, marks.depth_error[inside]),
        (own.refined.drift + rescaling)[part.start : part.stop - 1],
        np.hypot(own.refined.tracking_error, error)[frames],
    )
    scene = Scene(own.scene.lens, turned[frames], centres[frames], np.zeros(0), own.scene.still[frames])
    return PosedRun(own.frames[frames], scene, refined, own.shot, "given" if metric else None)
