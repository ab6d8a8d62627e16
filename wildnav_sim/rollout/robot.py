"""A robot that asks for a plan every so often, and follows the latest."""

import cmath
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.interpolate import CubicSpline

from wildnav_sim.carrier.handling import HANDLING, STEP_S
from wildnav_sim.rollout.courses import RUN_UP_S, Course

LOOK_AHEAD_S = 1.0
STANDING_M = 0.1
FARTHEST_M = 1000
"""A policy may answer any number."""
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

    def placed(self, seen_m: np.ndarray) -> np.ndarray:
        return self.point + seen_m @ [1, 1j] * cmath.rect(1, self.heading)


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
        self.plans: list[tuple[Moment, np.ndarray]] = []
        """Where each was made, and its waypoints as seen from there."""

    def advance(self, step: int) -> None:
        t = step * STEP_S
        if step % self._steps_a_plan == 0:
            self._ask(Moment(t, self.point, self.heading))
        wanted_mps, wanted_rad_s = self._pursuit(t)
        self.speed_mps = self._handling.next_speed(self.speed_mps, min(wanted_mps, TOP_PACE * self._course.cruise_mps))
        self._turn_rate = self._handling.next_turn_rate(self._turn_rate, wanted_rad_s)
        self.heading += self._turn_rate * STEP_S
        self.point += cmath.rect(self.speed_mps * STEP_S, self.heading)

    def _pursuit(self, t: float) -> tuple[float, float]:
        """The speed and turn rate of the arc that gets to where the plan is a second later."""
        planned_now, planned_later = self._path([t, t + LOOK_AHEAD_S]).tolist()
        if abs(planned_later - planned_now) < STANDING_M:
            return 0, 0
        aim = (planned_later - self.point) * cmath.rect(1, -self.heading)
        bearing = cmath.phase(aim)
        arc_m = abs(aim) / np.sinc(bearing / math.pi) if aim.real > 0 else 0
        return arc_m / LOOK_AHEAD_S, 2 * bearing / LOOK_AHEAD_S

    def _ask(self, now: Moment) -> None:
        self._moments.append(now)
        past = self._moments[-1 - RUN_UP_S * self._rate_hz :: self._rate_hz]
        planned = self._planner(past, now.seen(self._course.goal)).clip(-FARTHEST_M, FARTHEST_M)
        self.plans.append((now, planned))
        self._path = CubicSpline(now.t + np.arange(len(planned) + 1), [now.point, *now.placed(planned)])
