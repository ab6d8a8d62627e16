"""Fit pieces of the odometry's path to a GPS track, at every lag between their clocks.

A fit goes by displacements, so the jitter that lengthens a track does not lengthen the scale.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from wildnav_data.reconstruct.motion import Motion
from wildnav_data.reconstruct.series import stretches
from wildnav_data.telemetry.fixes import Fixes

PIECE_S = 60
"""Long enough for GPS to drift little beside the distance, and too short for the odometry's heading to drift much."""
MIN_PIECE_S = 6
MIN_RADIUS = 1.5
"""In camera heights. A receiver that stands still wanders, which must not pass for travel."""
MAX_GAP_S = 12
MIN_COVERED = 0.75
SMOOTHED_S = 5
DRIFT_M, DRIFT_S, USUAL_ERROR_M = 2.0, 30, 5.0
"""How far the positions of a receiver that states its usual error drift in that time. They stop after twice as long."""
DRIFT_PER_RESIDUAL = 3.0
"""Of a random walk in the plane: its drift along the path, over what a fitted line leaves of it."""


class Piece(NamedTuple):
    t: np.ndarray
    path: np.ndarray
    """Complex, in camera heights."""

    @property
    def bend(self) -> float:
        """How far turns and stops take it from a steady straight line, as a share of its radius."""
        line = np.polyval(np.polyfit(self.t - self.t[0], self.path, 1), self.t - self.t[0])
        return float(np.std(self.path - line) / np.std(self.path))


def pieces(motion: Motion, usable: np.ndarray) -> list[Piece]:
    """Of the steps that are `usable`."""
    found = []
    for run in stretches(usable):
        t, steps, yaw = motion.t[run], motion.steps[run], np.cumsum(motion.step_yaw_rad[run])
        path = np.append(0, np.cumsum(steps[1:] * np.exp(1j * yaw[:-1])))
        for part in np.array_split(np.arange(len(t)), max(1, round((t[-1] - t[0]) / PIECE_S))):
            if t[part[-1]] - t[part[0]] >= MIN_PIECE_S and np.std(path[part]) >= MIN_RADIUS:
                found.append(Piece(t[part], path[part]))
    return found


@dataclass(frozen=True, slots=True)
class GpsTrack:
    """At each whole second from 0."""

    position_m: np.ndarray
    is_known: np.ndarray
    error_m: np.ndarray
    jitter_m: float
    """The part of the positions' error that is new each second, and so averages away."""

    @classmethod
    def of(cls, fixes: Fixes) -> "GpsTrack":
        t = np.arange(max(math.floor(fixes.t[-1]), 0) + 1)
        position_m = np.interp(t, fixes.t, fixes.position_m)
        after = np.searchsorted(fixes.t, t).clip(1, len(fixes.t) - 1)
        is_known = (np.diff(fixes.t)[after - 1] <= MAX_GAP_S) & (t >= fixes.t[0] - 0.1)
        bends = np.abs(np.diff(position_m, 2))[is_known[1:-1]]
        jitter_m = float(np.median(bends)) / math.sqrt(6 * math.log(2)) if len(bends) else 0.0
        error_m = np.where(fixes.error_m > 0, np.fmax(fixes.error_m, USUAL_ERROR_M / 2), USUAL_ERROR_M)
        return cls(position_m, is_known, np.interp(t, fixes.t, error_m), jitter_m)


class Fit(NamedTuple):
    """One value for each lag. Where the track does not cover the piece, the errors are infinite."""

    height_m: np.ndarray
    misfit: np.ndarray
    """The error of the height that the difference in shape implies, as a share."""
    error: np.ndarray
    """The same, with the drift that leaves no trace in the shape."""


def fit(piece: Piece, track: GpsTrack, lags_s: range, rate: float = 1) -> Fit:
    """The track's time is the lag plus `rate` times the video's."""
    seconds = np.arange(math.ceil(piece.t[0] * rate), math.floor(piece.t[-1] * rate) + 1)
    if len(seconds) < MIN_PIECE_S:
        return Fit(np.ones(len(lags_s)), *np.full((2, len(lags_s)), np.inf))
    wanted = np.arange(lags_s.start + seconds[0], lags_s.stop + seconds[-1])
    at = wanted.clip(0, len(track.is_known) - 1)
    is_known = _smoothed(~track.is_known[at] | (at != wanted)) == 0
    path, position_m = _smoothed(np.interp(seconds / rate, piece.t, piece.path)), _smoothed(track.position_m[at])
    one = np.ones(len(path))
    count = np.correlate(is_known, one) + 1e-9

    def mean(of_track: np.ndarray | float, of_path: np.ndarray) -> np.ndarray:
        """Of their product, with the second conjugated."""
        return np.correlate(of_track * is_known, of_path) / count

    centre, centre_m = mean(1.0, path.conj()), mean(position_m, one)
    radius = np.sqrt(np.maximum(mean(1.0, np.abs(path) ** 2) - np.abs(centre) ** 2, 1e-9))
    radius_m = np.abs(mean(position_m, path) - centre_m * centre.conj()) / radius + 1e-9
    unexplained = mean(np.abs(position_m) ** 2, one) - np.abs(centre_m) ** 2 - radius_m**2
    length_m = math.sqrt(12) * radius_m
    misfit = DRIFT_PER_RESIDUAL * np.sqrt(np.maximum(unexplained - track.jitter_m**2 / SMOOTHED_S, 0)) / length_m
    drift_m = (
        DRIFT_M * np.sqrt(np.minimum(count / DRIFT_S, 2)) * mean(_smoothed(track.error_m[at]), one) / USUAL_ERROR_M
    )
    error = np.hypot(np.maximum(misfit, drift_m / length_m), track.jitter_m / np.sqrt(2 * count) / radius_m)
    is_covered = (count > MIN_COVERED * len(path)) & (np.minimum(radius, radius_m) > MIN_RADIUS)
    return Fit(radius_m / radius, *np.where(is_covered, (misfit, error), np.inf))


def _smoothed(values: np.ndarray) -> np.ndarray:
    return np.convolve(values, np.full(SMOOTHED_S, 1 / SMOOTHED_S), "valid")
