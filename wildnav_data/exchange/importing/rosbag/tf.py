"""A bag's TF tree: each frame's pose in its parent over time, and so in any other frame."""

from array import array
from collections import defaultdict
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation, Slerp

from wildnav_data.exchange.importing.rosbag.messages import in_order, stamp_ns
from wildnav_data.exchange.importing.screening import longest_gap_s
from wildnav_data.exchange.importing.transforms import matrices
from wildnav_format.errors import SourceError

MIN_SAMPLE_GAP_S = 0.045
"""Closer samples add nothing to labels at 1 Hz, and an hour of TF would fill the memory."""


def frame_name(name: str) -> str:
    """A frame's name without the leading slash that ROS 1 sometimes wrote."""
    return name.lstrip("/")


class Link:
    """A frame's poses in its parent."""

    def __init__(self) -> None:
        self.is_static = False
        self._values = array("d")

    def add(self, header: Any, arrival_ns: int, position: Any, turn: Any) -> None:
        t = stamp_ns(header) / 1e9
        if self.is_static:  # the last word counts
            del self._values[:]
        if not self._values or not 0 <= t - self._values[-9] < MIN_SAMPLE_GAP_S:
            place = position.x, position.y, position.z
            self._values.extend((t, arrival_ns / 1e9, *place, turn.x, turn.y, turn.z, turn.w))

    @property
    def is_fixed(self) -> bool:
        """Whether it never moves. ROS 1 often repeats a fixed transform on /tf."""
        return bool((self._rows[:, 2:] == self._rows[0, 2:]).all())

    def clock_at(self, arrival_s: np.ndarray) -> np.ndarray:
        """The stamps that its messages bore when they arrived at these times."""
        stamps_s, arrivals_s = self._rows[:, :2].T
        return arrival_s + np.interp(arrival_s, arrivals_s, stamps_s - arrivals_s)

    @property
    def times(self) -> np.ndarray:
        return self._samples()[:, 0]

    def at(self, t: np.ndarray) -> np.ndarray:
        """4x4 matrices, NaN before and after its poses and in their gaps."""
        result = np.full((len(t), 4, 4), np.nan)
        if self.is_fixed and len(rows := _valid(self._rows[:1])):
            result[:] = matrices(rows[0, 2:5], Rotation.from_quat(rows[0, 5:]))
        elif len(rows := self._samples()) > 1:
            times = rows[:, 0]
            inside = np.clip(t, times[0], times[-1])
            gap_s = times[np.searchsorted(times, inside)] - times[np.searchsorted(times, inside, "right") - 1]
            known = (t == inside) & (gap_s <= longest_gap_s(times))
            positions = np.column_stack([np.interp(inside, times, values) for values in rows[:, 2:5].T])
            result[known] = matrices(positions, Slerp(times, Rotation.from_quat(rows[:, 5:]))(inside))[known]
        return result

    @property
    def _rows(self) -> np.ndarray:
        return np.frombuffer(self._values).reshape(-1, 9)

    def _samples(self) -> np.ndarray:
        return _valid(self._rows[in_order(self._rows[:, 0])])


def _valid(rows: np.ndarray) -> np.ndarray:
    """Drops what a lost tracker sends: NaN, or a quaternion of zeros."""
    return rows[np.isfinite(rows).all(axis=1) & (np.abs(np.linalg.norm(rows[:, 5:], axis=1) - 1) < 0.1)]


class Tree:
    def __init__(self) -> None:
        self._parents: dict[str, dict[str, Link]] = defaultdict(lambda: defaultdict(Link))

    def add(self, message: Any, arrival_ns: int, is_static: bool) -> None:
        for one in message.transforms:
            link = self._parents[frame_name(one.child_frame_id)][frame_name(one.header.frame_id)]
            link.is_static = is_static
            link.add(one.header, arrival_ns, one.transform.translation, one.transform.rotation)

    @property
    def names(self) -> list[str]:
        return sorted({*self._parents, *(parent for parents in self._parents.values() for parent in parents)})

    def ancestors(self, frame: str, up_to: str | None = None) -> list[str]:
        """The frame, its parent, and so on to the root."""
        line = [frame]
        while line[-1] != up_to and (parents := self._parents.get(line[-1])):
            if len(parents) > 1 or parents.keys() & line:
                raise SourceError(
                    f"its TF is no tree: {line[-1]} hangs from {' and '.join(parents)}; "
                    "give an odometry topic as --pose-topic, and the mount as --camera-forward"
                )
            line += parents
        return line

    def route(self, target: str, source: str) -> tuple[list[Link], list[Link]] | None:
        """The links from each frame up to where the two meet."""
        from_source = self.ancestors(source, target)
        from_target = [target] if target in from_source else self.ancestors(target)
        meeting = next((frame for frame in from_source if frame in from_target), None)
        if meeting is None:
            return None
        up_target, up_source = (
            [link for frame in line[: line.index(meeting)] for link in self._parents[frame].values()]
            for line in (from_target, from_source)
        )
        return up_target, up_source

    def lookup(self, target: str, source: str, t: np.ndarray) -> np.ndarray | None:
        """target_from_source at each time, or None if nothing joins the two."""
        if (route := self.route(target, source)) is None:
            return None
        meeting_from_target, meeting_from_source = (_chained(links, t) for links in route)
        return np.linalg.inv(meeting_from_target) @ meeting_from_source


def _chained(links: list[Link], t: np.ndarray) -> np.ndarray:
    result = np.tile(np.eye(4), (len(t), 1, 1))
    for link in links:
        result = link.at(t) @ result
    return result
