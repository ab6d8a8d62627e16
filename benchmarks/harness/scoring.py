"""Scores a trajectory by the labels it would give: the five 1 Hz waypoints after each whole second."""

import math
from dataclasses import astuple, dataclass

import numpy as np

from wildnav_data.episodes.cutting import cut_episodes
from wildnav_data.episodes.episode import Episode, PosedFrame
from wildnav_data.episodes.settings import EpisodeSettings

STEPS = np.arange(6)
SLACK_S = 0.25


@dataclass(frozen=True)
class Path:
    t: np.ndarray
    x: np.ndarray
    y: np.ndarray
    yaw: np.ndarray


@dataclass(frozen=True)
class Score:
    coverage: float = 0.0
    metric: float = math.nan
    shape: float = math.nan
    scale: float = math.nan
    turn_deg: float = math.nan

    HEADER = "coverage | metric | shape | scale | turn°"

    def __str__(self):
        text = f"{self.coverage:.2f} | {self.metric:.1%} | {self.shape:.1%} | {self.scale:.3f} | {self.turn_deg:.2f}"
        return text.replace("nan%", "").replace("nan", "")


def read_paths(file) -> list[Path]:
    """One for each segment of a t,x,y,yaw[,segment] file."""
    rows = np.atleast_1d(np.genfromtxt(file, delimiter=",", names=True))
    labels = rows["segment"] if "segment" in rows.dtype.names else np.zeros(len(rows))
    return [Path(*(rows[labels == label][name] for name in ("t", "x", "y", "yaw"))) for label in np.unique(labels)]


def window(path, second, steps=STEPS):
    """Positions (x + iy) in the axes of `second`, and the turn by the last. None if the path does not cover them."""
    times = second + steps
    if path.t[0] > times[0] + SLACK_S or path.t[-1] < times[-1] - SLACK_S:
        return None
    positions, yaw = path.x + 1j * path.y, np.unwrap(path.yaw)
    origin, facing = np.interp(second, path.t, positions), np.interp(second, path.t, yaw)
    turn = np.interp(times[-1], path.t, yaw) - facing
    return (np.interp(times, path.t, positions) - origin) * np.exp(-1j * facing), turn


def score(truth, segments, seconds=None) -> Score:
    """`metric` is the waypoints' error over their distance; `shape` is the same after one scale per segment."""
    wanted = {s: expected for s in seconds or range(int(truth.t[-1])) if (expected := window(truth, s))}
    true, found, rescaled, turns = [], [], [], []
    for segment in segments:
        pairs = [(expected, own) for s, expected in wanted.items() if (own := window(segment, s))]
        if pairs:
            true.append(np.array([expected[0] for expected, _ in pairs]))
            found.append(np.array([own[0] for _, own in pairs]))
            rescaled.append(found[-1] * abs(true[-1]).sum() / max(abs(found[-1]).sum(), 1e-9))
            turns += [abs(expected[1] - own[1]) for expected, own in pairs]
    if not true:
        return Score()
    true, found, rescaled = map(np.concatenate, (true, found, rescaled))
    sums = np.array([abs(values).sum() for values in (true - found, true - rescaled, found)]) / abs(true).sum()
    return Score(len(true) / len(wanted), *sums, math.degrees(np.mean(turns)))


def episodes_of(segments, platform="walk") -> list[Episode]:
    """Those that a dataset would get, without their objects."""
    frames = [
        PosedFrame(t, pose.x, pose.y, pose.yaw, index, pose.confidence, segment.scale_source, None)
        for index, segment in enumerate(segments)
        for t in range(math.ceil(segment.t[0]), math.floor(segment.t[-1]) + 1)
        if (pose := segment.pose_at(t))
    ]
    return list(cut_episodes(frames, "video", "city", platform, None, EpisodeSettings(split_by="video")))


@dataclass(frozen=True)
class Checked:
    """Episodes against the truth, with one value for each."""

    error_m: np.ndarray
    distance_m: np.ndarray
    """Both are means over the five waypoints."""
    expected_error_m: np.ndarray
    confidence: np.ndarray

    @property
    def is_covered(self) -> np.ndarray:
        return self.error_m <= self.expected_error_m

    @property
    def relative_error(self) -> np.ndarray:
        """Of half a metre at least, or any error of a standstill would be an infinite one."""
        return self.error_m / np.maximum(self.distance_m, 0.5)

    @property
    def is_misleading(self) -> np.ndarray:
        return (self.confidence >= 0.5) & (self.relative_error > 0.2)

    @classmethod
    def join(cls, parts) -> "Checked":
        return cls(*np.hstack([astuple(part) for part in parts]))


def check(truth, episodes, true_time=lambda t: t) -> Checked:
    """`true_time` gives the truth's time for one of the video's, where that is played at another speed."""
    rows = []
    for episode in episodes:
        if seen := window(truth, true_time(episode.t)):
            true, found = seen[0][1:], np.asarray(episode.future) @ [1, 1j]
            rows.append((abs(true - found).mean(), abs(true).mean(), episode.expected_error_m, episode.pose_confidence))
    return Checked(*np.reshape(rows, (-1, 4)).T)
