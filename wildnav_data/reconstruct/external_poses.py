"""Put a pose file's poses in the place of the odometry's, wherever the video bears them out.

The two are in different worlds, so they are compared by their relative motion.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation, Slerp

from wildnav_data.reconstruct.ground_plane import Landmarks
from wildnav_data.reconstruct.motion import Break, Motion
from wildnav_data.reconstruct.numerics import local_sum
from wildnav_data.reconstruct.refinement import PosedRun, Refinement
from wildnav_data.reconstruct.series import window_sum
from wildnav_data.reconstruct.shots import runs_between
from wildnav_data.reconstruct.solution import ClipSolution, Scene
from wildnav_data.reconstruct.tum import MAX_PERIOD_S, ExternalPoses

MAX_DISAGREEMENT = 0.2
SURE = 0.05
"""The odometry's tracking error below which a disagreement is held against the poses."""

REACH_S = 0.5
STANDING = 0.25
"""Travel counts as at least this share of the usual, as a standing camera's poses jitter."""
FROZEN = 0.03
WALKING_MPS = 1.3
TURN_ALLOWANCE = 0.1
"""Of a turn. Both sides have only estimated the focal length."""
HARMLESS_LAGS_S = np.linspace(-0.1, 0.1, 5)
MIN_WOBBLE_RAD = np.radians(0.15)
OUT_OF_STEP = 0.4

LAGS_S = np.arange(-10, 10.01, 0.05)
IN_STEP = 0.15


@dataclass(frozen=True, slots=True)
class Path3d:
    t: np.ndarray
    rotations: Rotation
    centres: np.ndarray

    def at(self, times: np.ndarray) -> "Path3d":
        """It stands still beyond its ends."""
        centres = np.stack([np.interp(times, self.t, axis) for axis in self.centres.T], axis=1)
        return Path3d(times, Slerp(self.t, self.rotations)(np.clip(times, self.t[0], self.t[-1])), centres)

    def moves(self, before: np.ndarray, after: np.ndarray) -> np.ndarray:
        """In the axes of the camera between the two."""
        return self.rotations.apply(self.centres[after] - self.centres[before], inverse=True)

    def turns(self, before: np.ndarray | slice, after: np.ndarray | slice) -> np.ndarray:
        return (self.rotations[before].inv() * self.rotations[after]).as_rotvec()


def external_runs(
    poses: ExternalPoses, metric: bool, t: np.ndarray, breaks: np.ndarray, own_runs: Iterable[PosedRun]
) -> tuple[np.ndarray, list[PosedRun]]:
    """The clip's breaks, with those that the poses add, and the runs between them."""
    breaks, runs = breaks.copy(), []
    for own in own_runs:
        times, faults = t[own.frames.start : own.frames.stop], breaks[own.frames.start : own.frames.stop]
        external, covered = nearest_poses(poses, times), _covered(poses, times)
        if external is None:
            faults[1:] = Break.UNPOSED
            continue
        video = Path3d(times, Rotation.from_matrix(own.scene.world_from_camera), own.scene.centres)
        scale = local_scale(external, video, own.scene.still)
        steps = scale[:, None] * np.diff(video.centres, axis=0, prepend=video.centres[:1])
        video = Path3d(times, video.rotations, np.cumsum(steps, axis=0))
        error = np.interp(times, external.t, disagreement(external, video, own.scene.still, metric))
        blame = np.where(own.refined.tracking_error < SURE, Break.MISMATCH, Break.LOST)
        fault = np.where(covered, np.where(error < MAX_DISAGREEMENT, Break.NONE, blame), Break.UNPOSED)
        faults[1:] = np.where(fault[1:], fault[1:], fault[:-1])
        filled = _fill_in(external, video)
        runs += [_part(own, part, filled, scale, error, metric) for part in runs_between(faults)]
    return breaks, runs


def _covered(poses: ExternalPoses, t: np.ndarray) -> np.ndarray:
    """Our tracks may stand in for a single missing pose, or for a moment."""
    longest_s = np.clip(2.5 * poses.period_s, 0.25, MAX_PERIOD_S)
    timestamps = np.concatenate([[poses.t[0] - longest_s / 2], poses.t, [poses.t[-1] + longest_s / 2]])
    following = np.clip(np.searchsorted(timestamps, t), 1, len(timestamps) - 1)
    return (np.diff(timestamps)[following - 1] <= longest_s) & (t >= timestamps[0]) & (t <= timestamps[-1])


def _fill_in(external: Path3d, video: Path3d) -> Path3d:
    """A pose per frame: the external ones, and between them the video's own bob and wobble."""
    seen = video.at(external.t)
    onto = Path3d(external.t, external.rotations * seen.rotations.inv(), external.centres).at(video.t)
    detail = onto.rotations.apply(video.centres - seen.at(video.t).centres)
    return Path3d(video.t, onto.rotations * video.rotations, onto.centres + detail)


def _part(own: PosedRun, part: range, path: Path3d, scale: np.ndarray, error: np.ndarray, metric: bool) -> PosedRun:
    """Each landmark keeps its place in front of the camera that measured it."""
    frames, marks, rotations = slice(part.start, part.stop), own.refined.landmarks, path.rotations.as_matrix()
    inside = (marks.frame >= part.start) & (marks.frame < part.stop)
    at = marks.frame[inside]
    ahead = np.einsum("nji,nj->ni", own.scene.world_from_camera[at], marks.position[inside] - own.scene.centres[at])
    centres = path.centres - path.centres[part.start]
    positions = centres[at] + scale[at, None] * np.einsum("nij,nj->ni", rotations[at], ahead)
    # Either scale may be the one that changes. The ground has to tell, so it must be free to follow.
    rescaling = np.minimum(np.diff(np.log(scale + 1e-30)) ** 2, 0.1**2)
    refined = Refinement(
        Landmarks(positions, at - part.start, marks.depth_error[inside]),
        (own.refined.drift + rescaling)[part.start : part.stop - 1],
        np.hypot(own.refined.tracking_error, error)[frames],
    )
    scene = Scene(own.scene.lens, rotations[frames], centres[frames], np.zeros(0), own.scene.still[frames])
    return PosedRun(own.frames[frames], scene, refined, own.shot, "given" if metric else None)


def nearest_poses(poses: ExternalPoses, t: np.ndarray) -> Path3d | None:
    """The one nearest to each of these frames, if any lie among them."""
    rows = np.unique(np.interp(t, poses.t, np.arange(len(poses.t))).round().astype(int))
    rows = rows[(poses.t[rows] > t[0] - 0.02) & (poses.t[rows] < t[-1] + 0.02)]
    return (
        Path3d(poses.t[rows], Rotation.from_quat(poses.quaternions[rows]), poses.centres[rows])
        if len(rows) > 2
        else None
    )


def local_scale(external: Path3d, video: Path3d, still: np.ndarray) -> np.ndarray:
    """Per frame of the video, the external units in one of its own. It is 0 if the camera never moves."""
    # The video's scale starts afresh after each stop, so this clock puts the legs of a walk far apart.
    clock = video.t + 1e6 * np.cumsum(~still & np.append(False, still[:-1]))
    ends = np.minimum(np.searchsorted(video.t, external.t), len(video.t) - 1)
    moving = np.diff(np.cumsum(~still)[ends]) > 0
    if not moving.any():
        return np.zeros(len(video.t))
    a, b = (
        path.rotations[1:].apply(np.diff(path.centres, axis=0), inverse=True)
        for path in (external, video.at(external.t))
    )
    times = clock[ends[1:][moving]]
    sums = local_sum(times, np.stack([(a * b).sum(1), (b * b).sum(1)], axis=1)[moving], REACH_S)
    return np.interp(clock, times, np.abs(sums[:, 0]) / np.maximum(sums[:, 1], 1e-30))


def disagreement(external: Path3d, video: Path3d, still: np.ndarray, metric: bool) -> np.ndarray:
    """Per external pose, as a share of the travel, or 1 where they are out of step. `video` is in their units."""
    t, seen, index = external.t, video.at(external.t), np.arange(len(external.t))
    before = np.minimum(np.searchsorted(t, t - REACH_S - 0.01), np.maximum(index - 1, 0))
    after = np.maximum(np.searchsorted(t, t + REACH_S + 0.01) - 1, np.minimum(index + 1, index[-1]))
    claimed, span_s = external.moves(before, after), t[after] - t[before]
    speed = np.linalg.norm(claimed, axis=1) / span_s
    moving = np.interp(t, video.t, window_sum(video.t, still, REACH_S)) == 0
    # Unscaled poses that only stand have no travel to be compared with, and their steps will be ignored.
    usual = np.percentile(speed[moving], 75) if moving.any() else 0 if metric else np.inf
    travel = np.maximum(speed, STANDING * max(usual, WALKING_MPS * metric)) * span_s
    slip = np.linalg.norm(claimed - seen.moves(before, after), axis=1) / np.maximum(travel, 1e-30)
    turn = seen.turns(before, after)
    swerve = np.linalg.norm(external.turns(before, after) - turn, axis=1) - TURN_ALLOWANCE * np.linalg.norm(
        turn, axis=1
    )
    # A steady walk looks the same at any time and any speed, but for the way the camera wobbles.
    out_of_step = wobble_gaps(external, video, HARMLESS_LAGS_S).min(axis=0) > OUT_OF_STEP
    frozen = moving & (speed <= FROZEN * usual)
    # A heading that drifts by an angle each second bends the next five seconds by about twice that.
    error = np.hypot(slip, 2 * np.maximum(swerve, 0) / span_s)
    return np.where(np.append(out_of_step[0], out_of_step) | frozen, 1, error)


def wobble_gaps(external: Path3d, video: Path3d, lags_s: np.ndarray) -> np.ndarray:
    """By lag and external step, how unlike the turns around it are: 0 for the same, and 1 for unrelated ones."""
    a, own = (path.turns(slice(-1), slice(1, None)) for path in (external, video))
    wound, gaps = np.cumsum(np.vstack([np.zeros(3), own]), axis=0), []
    for lag_s in lags_s:
        b = np.diff([np.interp(external.t + lag_s, video.t, axis) for axis in wound.T]).T
        gap, size = ((a - b) ** 2).sum(1), (a**2 + b**2).sum(1) + MIN_WOBBLE_RAD**2
        gaps.append(window_sum(external.t[1:], gap, 1.5) / window_sum(external.t[1:], size, 1.5))
    return np.array(gaps)


def mostly_mismatched(motion: Motion) -> bool:
    """Whether the pose file is wrong about most of its video, in which case the rest may agree only by chance."""
    return bool(np.sum(motion.breaks == Break.MISMATCH) > np.sum((motion.breaks == Break.NONE) & ~motion.still))


def explain_mismatch(
    poses: ExternalPoses, offset_s: float, duration_s: float, t: np.ndarray, solution: ClipSolution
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


def _best_lag_s(poses: ExternalPoses, t: np.ndarray, solution: ClipSolution) -> float | None:
    runs = zip(runs_between(solution.breaks), solution.scenes, strict=True)
    longest = max(runs, key=lambda pair: len(pair[0]), default=None)
    if longest is None:
        return None
    run, scene = longest
    video = Path3d(t[run.start : run.stop], Rotation.from_matrix(scene.world_from_camera), scene.centres)
    external = nearest_poses(poses, np.arange(video.t[0] + LAGS_S[0], video.t[-1] + LAGS_S[-1], 0.1))
    if external is None:
        return None
    shifted = external.t[1:] + LAGS_S[:, None]
    shared = (shifted > video.t[0]) & (shifted < video.t[-1])
    # The added ones keep a lag at which the two barely overlap from winning by chance.
    gaps = ((wobble_gaps(external, video, LAGS_S) * shared).sum(1) + 2) / (shared.sum(1) + 2)
    return float(LAGS_S[gaps.argmin()]) if gaps.min() < IN_STEP else None
