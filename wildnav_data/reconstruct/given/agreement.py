"""Compares given poses with the motion that the video shows. Each is in its own world and at its own scale."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation, Slerp

from wildnav_data.reconstruct.given.tum import GivenPoses
from wildnav_data.reconstruct.series import window_sum
from wildnav_data.reconstruct.smoothing import local_sum

REACH_S = 0.5
STANDING = 0.25
"""Travel counts as at least this share of the usual, as a standing camera's poses jitter."""
WALKING_MPS = 1.3
TURN_ALLOWANCE = 0.1
"""Of a turn. Both sides have only estimated the focal length."""
HARMLESS_LAGS_S = (-0.1, -0.05, 0, 0.05, 0.1)
FAINTEST_WOBBLE_RAD = np.radians(0.15)
OUT_OF_STEP = 0.4
"""On a scale from 0 for the same wobble to 1 for unrelated ones."""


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


@dataclass(frozen=True, slots=True)
class Agreement:
    """Per given pose."""

    scale: np.ndarray
    """Given units for one of the video's."""
    error: np.ndarray
    """As a share of the travel. It is 1 where the two are out of step."""


def nearest_poses(poses: GivenPoses, t: np.ndarray) -> Path3d | None:
    """The one nearest to each of these frames, if any lie among them."""
    rows = np.unique(np.interp(t, poses.t, np.arange(len(poses.t))).round().astype(int))
    rows = rows[(poses.t[rows] > t[0] - 0.02) & (poses.t[rows] < t[-1] + 0.02)]
    return (
        Path3d(poses.t[rows], Rotation.from_quat(poses.quaternions[rows]), poses.centres[rows])
        if len(rows) > 2
        else None
    )


def compare(given: Path3d, video: Path3d, still: np.ndarray, metric: bool) -> Agreement:
    """`still` is per frame of the video."""
    t, seen, index = given.t, video.at(given.t), np.arange(len(given.t))
    before = np.minimum(np.searchsorted(t, t - REACH_S - 0.01), np.maximum(index - 1, 0))
    after = np.maximum(np.searchsorted(t, t + REACH_S + 0.01) - 1, np.minimum(index + 1, index[-1]))
    claimed, shown, span_s = given.moves(before, after), seen.moves(before, after), t[after] - t[before]
    travel, moving = np.linalg.norm(claimed, axis=1), np.interp(t, video.t, still) < 0.5
    if moving.any():
        lengths = local_sum(t[moving], np.stack([travel, np.linalg.norm(shown, axis=1)], axis=1)[moving], REACH_S)
        scale = np.interp(t, t[moving], lengths[:, 0] / np.maximum(lengths[:, 1], 1e-30))
        usual = np.percentile((travel / span_s)[moving], 75)
    else:  # unscaled poses have no travel to be compared with, and their steps will be ignored
        scale, usual = np.ones(len(t)), 0 if metric else np.inf
    least = STANDING * max(usual, WALKING_MPS * metric) * span_s
    slip = np.linalg.norm(claimed - scale[:, None] * shown, axis=1) / np.maximum(np.maximum(travel, least), 1e-30)
    turn = seen.turns(before, after)
    swerve = np.linalg.norm(given.turns(before, after) - turn, axis=1) - TURN_ALLOWANCE * np.linalg.norm(turn, axis=1)
    # A steady walk looks the same at any time and any speed, but for the way the camera wobbles.
    wobbles = [[window_sum(t[1:], part, 1.5) for part in wobble_gap(given, video, lag)] for lag in HARMLESS_LAGS_S]
    out_of_step = np.min([gap / size for gap, size in wobbles], axis=0) > OUT_OF_STEP
    # A heading that drifts by an angle each second bends the next five seconds by about twice that.
    error = np.hypot(slip, 2 * np.maximum(swerve, 0) / span_s)
    frozen = moving & (travel == 0)
    return Agreement(scale, np.where(np.append(out_of_step[0], out_of_step) | frozen, 1, error))


def wobble_gap(given: Path3d, video: Path3d, lag_s: float) -> tuple[np.ndarray, np.ndarray]:
    """Per step, the squared difference of the two turns, and what it would be if they were unrelated."""
    a, b = (path.turns(slice(-1), slice(1, None)) for path in (given, video.at(given.t + lag_s)))
    return ((a - b) ** 2).sum(1), (a**2 + b**2).sum(1) + FAINTEST_WOBBLE_RAD**2
