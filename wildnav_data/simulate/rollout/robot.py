"""A robot that asks for a plan every so often, and follows the latest."""

import cmath
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.interpolate import CubicSpline

from wildnav_data.simulate.carrier.handling import HANDLING, STEP_S
from wildnav_data.simulate.rollout.courses import RUN_UP_S, Course

LOOK_AHEAD_S = 1.0
TOP_PACE = 1.5
"""Of the walker's cruising speed, so that no plan can outrun the crowd."""


class Moment(NamedTuple):
    t: float
    point: complex
    heading: float

    def seen(self, points: np.ndarray | complex) -> np.ndarray:
        """Points of the town as (..., 2): x forward and y left."""
        local = (np.asarray(points) - self.point) * cmath.rect(1, -self.heading)
        return np.stack([local.real, local.imag], axis=-1)


Planner = Callable[[list[Moment], np.ndarray], np.ndarray]
"""From the last five seconds, the oldest first, and the goal as seen from the last, to five waypoints."""


class Robot:
    """It has the walker's limits of acceleration and turning, and its camera is on a gimbal."""

    def __init__(self, course: Course, planner: Planner, rate_hz: int) -> None:
        self._course, self._planner, self._handling = course, planner, HANDLING[course.spec.platform]
        self._rate_hz, self._steps_a_plan = rate_hz, round(1 / rate_hz / STEP_S)
        run_up = np.arange(-RUN_UP_S * rate_hz, 0) / rate_hz
        self._moments = [Moment(t, course.run_up(t), course.heading) for t in run_up.tolist()]
        self.point, self.heading, self.speed_mps, self._turn_rate = course.start, course.heading, course.cruise_mps, 0.0
        self.plans: list[tuple[float, np.ndarray]] = []
        """When each was made, and its waypoints in the town."""

    def advance(self, step: int) -> None:
        t = step * STEP_S
        if step % self._steps_a_plan == 0:
            self._ask(Moment(t, self.point, self.heading))
        aim = (complex(self._path(t + LOOK_AHEAD_S)) - self.point) * cmath.rect(1, -self.heading)
        # Pure pursuit: the arc that gets to the aim in time. Beyond a right angle it pivots.
        bearing = min(max(cmath.phase(aim), -math.pi / 2), math.pi / 2)
        wanted_mps = abs(aim) / np.sinc(bearing / math.pi) / LOOK_AHEAD_S if aim.real > 0 else 0.0
        self.speed_mps = self._handling.next_speed(self.speed_mps, min(wanted_mps, TOP_PACE * self._course.cruise_mps))
        self._turn_rate = self._handling.next_turn_rate(self._turn_rate, 2 * bearing / LOOK_AHEAD_S)
        self.heading += self._turn_rate * STEP_S
        self.point += cmath.rect(self.speed_mps * STEP_S, self.heading)

    def _ask(self, now: Moment) -> None:
        self._moments.append(now)
        past = self._moments[-1 - RUN_UP_S * self._rate_hz :: self._rate_hz]
        waypoints = now.point + self._planner(past, now.seen(self._course.goal)) @ [1, 1j] * cmath.rect(1, now.heading)
        self.plans.append((now.t, waypoints))
        self._path = CubicSpline(now.t + np.arange(len(waypoints) + 1), [now.point, *waypoints])
