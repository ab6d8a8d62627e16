"""Refuses a pose file that is wrong about most of its video, as the rest may agree only by chance."""

import numpy as np
from scipy.spatial.transform import Rotation

from wildnav_data.reconstruct.given.agreement import Path3d, nearest_poses, wobble_gaps
from wildnav_data.reconstruct.given.tum import GivenPoses
from wildnav_data.reconstruct.motion import Break, Motion
from wildnav_data.reconstruct.odometry.shots import runs_between
from wildnav_data.reconstruct.odometry.solution import ClipSolution

LAGS_S = np.arange(-10, 10.01, 0.05)
IN_STEP = 0.15


def mostly_mismatched(motion: Motion) -> bool:
    return bool(np.sum(motion.breaks == Break.MISMATCH) > np.sum((motion.breaks == Break.NONE) & ~motion.still))


def explain_mismatch(
    poses: GivenPoses, offset_s: float, duration_s: float, t: np.ndarray, solution: ClipSolution
) -> str:
    """`t` and `solution` are one clip's."""
    lag_s = _best_lag_s(poses, t, solution)
    if lag_s is None:
        return (
            f"its poses do not match the video's motion. They run from {poses.t[0]:.1f} to {poses.t[-1]:.1f} s, and "
            f"the video from 0 to {duration_s:.1f} s. Check that they are this video's, poses_rate_hz and "
            "poses_offset_s, and that they are camera to world, with x right, y down, z forward, and qw last"
        )
    if abs(lag_s) > 0.07:
        return f"its poses are out of step with the video; set poses_offset_s to {offset_s + lag_s:.2f}"
    return (
        "its poses turn with the video at first, but do not travel with it. Check poses_rate_hz, and that "
        "tx ty tz is the camera's position in the world"
    )


def _best_lag_s(poses: GivenPoses, t: np.ndarray, solution: ClipSolution) -> float | None:
    runs = zip(runs_between(solution.breaks), solution.scenes, strict=True)
    longest = max(runs, key=lambda pair: len(pair[0]), default=None)
    if longest is None:
        return None
    run, scene = longest
    video = Path3d(t[run.start : run.stop], Rotation.from_matrix(scene.world_from_camera), scene.centres)
    given = nearest_poses(poses, np.arange(video.t[0] + LAGS_S[0], video.t[-1] + LAGS_S[-1], 0.1))
    if given is None:
        return None
    shifted = given.t[1:] + LAGS_S[:, None]
    shared = (shifted > video.t[0]) & (shifted < video.t[-1])
    # The added ones keep a lag at which the two barely overlap from winning by chance.
    gaps = ((wobble_gaps(given, video, LAGS_S) * shared).sum(1) + 2) / (shared.sum(1) + 2)
    return float(LAGS_S[gaps.argmin()]) if gaps.min() < IN_STEP else None
