"""Planning from a camera that runs at any rate, encoding no frame twice."""

import threading
from collections import deque
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from torch import Tensor

from wildnav_format.vocabulary import HISTORY_STEPS
from wildnav_model.serving.frames import Frame
from wildnav_model.serving.inputs import InputError, numbers
from wildnav_model.serving.policy import Plan, Policy

OFFSETS_S = np.arange(1.0 - HISTORY_STEPS, 1)
MEMORY_S = HISTORY_STEPS
MIN_SPACING_S = 0.015
"""Of the frames that are kept: all of them up to 60 Hz, and no more than 335 at any rate."""
REUSE_S = 0.06
"""A frame that is already encoded and this near a wanted moment is taken rather than a nearer one."""
WARM_S = 0.5
MIN_PACE_S = 0.2
"""A pace taken over less time would be mostly the odometry's noise."""
LATEST_S = 1e11
"""No clock in seconds is past this, and Unix time in any smaller unit is."""


@dataclass(slots=True)
class _Moment:
    t_s: float
    position: complex
    """x + iy in the odometry's axes."""
    yaw_rad: float
    picture: np.ndarray | None
    """Until it is encoded."""
    features: Tensor | None = None


class Stream:
    """One robot's last seconds. A camera's thread may add while another thread plans."""

    def __init__(self, policy: Policy, platform: str) -> None:
        self._policy, self._platform = policy, platform
        self._moments: deque[_Moment] = deque()
        self._adding, self._planning = threading.Lock(), threading.Lock()

    def add(self, frame: Frame, t_s: float, pose: ArrayLike) -> None:
        """`pose` is the camera's x, y and yaw in the odometry's fixed axes: metres, and radians counter-clockwise."""
        t_s = float(numbers(t_s, (), "t_s", "a time in seconds"))
        if abs(t_s) > LATEST_S:
            raise InputError(f"t_s is {t_s:g}, which looks like a smaller unit. Give seconds.")
        x, y, yaw_rad = numbers(pose, (3,), "pose", "[x, y, yaw] in metres and radians")
        moment = _Moment(t_s, complex(x, y), yaw_rad, self._policy.picture(frame))
        with self._adding:
            kept = self._moments
            if kept and t_s <= kept[-1].t_s:
                raise InputError(
                    f"t_s is {t_s}, but the frame before had {kept[-1].t_s}. Add frames in order, and start a new "
                    "stream when the clock or the odometry is reset."
                )
            if len(kept) > 1 and kept[-1].t_s - kept[-2].t_s < MIN_SPACING_S:
                kept.pop()
            kept.append(moment)
            while kept[0].t_s < t_s - MEMORY_S:
                kept.popleft()

    def plan(self, *, goal_odom: ArrayLike) -> Plan:
        """The goal is in the odometry's axes. The waypoints are in the camera's, at the newest frame."""
        goal = complex(*numbers(goal_odom, (2,), "goal_odom", "one position [x, y] in metres"))
        if not (moments := self._kept()):
            raise InputError("The stream has no frame yet. Add one first.")
        now = moments[-1]
        points = (np.append(_positions(moments), goal) - now.position) * np.exp(-1j * now.yaw_rad)
        *history, ahead = np.stack([points.real, points.imag], axis=1)
        seen = self._policy.observe(history, ahead, self._platform)
        with self._planning:
            shown = [*(_nearest(moments, now.t_s + offset) for offset in OFFSETS_S[:-1]), now]
            for moment in shown:
                if moment.picture is not None:
                    moment.features, moment.picture = self._policy.encode(moment.picture), None
            return self._policy.decide(seen, [moment.features for moment in shown])

    @property
    def is_warm(self) -> bool:
        """Whether each of the five seconds has a frame. If not, a plan rests on a past that is partly filled in."""
        times = np.array([moment.t_s for moment in self._kept()])
        return len(times) > 0 and all(np.abs(times - wanted).min() <= WARM_S for wanted in times[-1] + OFFSETS_S)

    def _kept(self) -> list[_Moment]:
        with self._adding:
            return list(self._moments)


def _positions(moments: list[_Moment]) -> np.ndarray:
    """At the five seconds. A gap is crossed in a straight line, and before the first pose its pace is assumed."""
    times, positions = np.array([m.t_s for m in moments]), np.array([m.position for m in moments])
    times -= times[-1]
    span_s = min(-times[0], 1)
    velocity = (np.interp(times[0] + span_s, times, positions) - positions[0]) / max(span_s, MIN_PACE_S)
    return np.interp(OFFSETS_S, times, positions) + velocity * np.minimum(OFFSETS_S - times[0], 0)


def _nearest(moments: list[_Moment], t_s: float) -> _Moment:
    encoded = [moment for moment in moments if moment.picture is None and abs(moment.t_s - t_s) <= REUSE_S]
    return min(encoded or moments, key=lambda moment: abs(moment.t_s - t_s))
