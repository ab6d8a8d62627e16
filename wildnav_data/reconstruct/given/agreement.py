"""Compares given poses with the motion that the video shows. Each is in a world of its own."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation, Slerp

from wildnav_data.reconstruct.given.tum import GivenPoses
from wildnav_data.reconstruct.numerics.series import window_sum
from wildnav_data.reconstruct.numerics.smoothing import local_sum

REACH_S = 0.5
STANDING = 0.25
"""Travel counts as at least this share of the usual, as a standing camera's poses jitter."""
FROZEN = 0.03
WALKING_MPS = 1.3
TURN_ALLOWANCE = 0.1
"""Of a turn. Both sides have only estimated the focal length."""
HARMLESS_LAGS_S = np.linspace(-0.1, 0.1, 5)
FAINTEST_WOBBLE_RAD = np.radians(0.15)
OUT_OF_STEP = 0.4


@dataclass(frozen=True, slots=True)
class Path3d:
    t: np.ndarray
    turned: Rotation
    centres: np.ndarray

    def at(self, times: np.ndarray) -> "Path3d":
        """It stands still beyond its ends."""
        centres = np.stack([np.interp(times, self.t, axis) for axis in self.centres.T], axis=1)
        return Path3d(times, Slerp(self.t, self.turned)(np.clip(times, self.t[0], self.t[-1])), centres)

    def moves(self, before: np.ndarray, after: np.ndarray) -> np.ndarray:
        """In the axes of the camera between the two."""
        return self.turned.apply(self.centres[after] - self.centres[before], inverse=True)

    def turns(self, before: np.ndarray | slice, after: np.ndarray | slice) -> np.ndarray:
        return (self.turned[before].inv() * self.turned[after]).as_rotvec()


def nearest_poses(poses: GivenPoses, t: np.ndarray) -> Path3d | None:
    """The one nearest to each of these frames, if any lie among them."""
    rows = np.unique(np.interp(t, poses.t, np.arange(len(poses.t))).round().astype(int))
    rows = rows[(poses.t[rows] > t[0] - 0.02) & (poses.t[rows] < t[-1] + 0.02)]
    return (
        Path3d(poses.t[rows], Rotation.from_quat(poses.quaternions[rows]), poses.centres[rows])
        if len(rows) > 2
        else None
    )


def local_scale(given: Path3d, video: Path3d, still: np.ndarray) -> np.ndarray:
    """Per frame of the video, the given units in one of its own. It is 0 if the camera never moves."""
    # The video's scale starts afresh after each stop, so this clock puts the legs of a walk far apart.
    clock = video.t + 1e6 * np.cumsum(~still & np.append(False, still[:-1]))
    ends = np.minimum(np.searchsorted(video.t, given.t), len(video.t) - 1)
    moving = np.diff(np.cumsum(~still)[ends]) > 0
    if not moving.any():
        return np.zeros(len(video.t))
    a, b = (path.turned[1:].apply(np.diff(path.centres, axis=0), inverse=True) for path in (given, video.at(given.t)))
    times = clock[ends[1:][moving]]
    sums = local_sum(times, np.stack([(a * b).sum(1), (b * b).sum(1)], axis=1)[moving], REACH_S)
    return np.interp(clock, times, np.abs(sums[:, 0]) / np.maximum(sums[:, 1], 1e-30))


def disagreement(given: Path3d, video: Path3d, still: np.ndarray, metric: bool) -> np.ndarray:
    """Per given pose, as a share of the travel, or 1 where they are out of step. `video` is in the given units."""
    t, seen, index = given.t, video.at(given.t), np.arange(len(given.t))
    before = np.minimum(np.searchsorted(t, t - REACH_S - 0.01), np.maximum(index - 1, 0))
    after = np.maximum(np.searchsorted(t, t + REACH_S + 0.01) - 1, np.minimum(index + 1, index[-1]))
    claimed, span_s = given.moves(before, after), t[after] - t[before]
    speed = np.linalg.norm(claimed, axis=1) / span_s
    moving = np.interp(t, video.t, window_sum(video.t, still, REACH_S)) == 0
    # Unscaled poses that only stand have no travel to be compared with, and their steps will be ignored.
    usual = np.percentile(speed[moving], 75) if moving.any() else 0 if metric else np.inf
    travel = np.maximum(speed, STANDING * max(usual, WALKING_MPS * metric)) * span_s
    slip = np.linalg.norm(claimed - seen.moves(before, after), axis=1) / np.maximum(travel, 1e-30)
    turn = seen.turns(before, after)
    swerve = np.linalg.norm(given.turns(before, after) - turn, axis=1) - TURN_ALLOWANCE * np.linalg.norm(turn, axis=1)
    # A steady walk looks the same at any time and any speed, but for the way the camera wobbles.
    out_of_step = wobble_gaps(given, video, HARMLESS_LAGS_S).min(axis=0) > OUT_OF_STEP
    frozen = moving & (speed <= FROZEN * usual)
    # A heading that drifts by an angle each second bends the next five seconds by about twice that.
    error = np.hypot(slip, 2 * np.maximum(swerve, 0) / span_s)
    return np.where(np.append(out_of_step[0], out_of_step) | frozen, 1, error)


def wobble_gaps(given: Path3d, video: Path3d, lags_s: np.ndarray) -> np.ndarray:
    """By lag and given step, how unlike the turns around it are: 0 for the same, and 1 for unrelated ones."""
    a, own = (path.turns(slice(-1), slice(1, None)) for path in (given, video))
    wound, gaps = np.cumsum(np.vstack([np.zeros(3), own]), axis=0), []
    for lag_s in lags_s:
        b = np.diff([np.interp(given.t + lag_s, video.t, axis) for axis in wound.T]).T
        gap, size = ((a - b) ** 2).sum(1), (a**2 + b**2).sum(1) + FAINTEST_WOBBLE_RAD**2
        gaps.append(window_sum(given.t[1:], gap, 1.5) / window_sum(given.t[1:], size, 1.5))
    return np.array(gaps)
