"""One pilot's go at one course, and how it is judged."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from wildnav_sim.carrier.handling import STEP_S
from wildnav_sim.rollout.courses import Course
from wildnav_sim.rollout.ground import Hit, on_walkway, shortest_way_m, touched
from wildnav_sim.rollout.pilots import Pilot, walker
from wildnav_sim.rollout.robot import Moment

ARRIVAL_M = 1.0
TIME_FACTOR = 2
WALKER_PATIENCE_S = 60
Outcome = Hit | Literal["arrived", "late"]


@dataclass(frozen=True, slots=True)
class Trial:
    course: Course
    moments: list[Moment]
    outcome: Outcome

    @property
    def points(self) -> np.ndarray:
        return np.array([moment.point for moment in self.moments])

    @property
    def time_s(self) -> float:
        return self.moments[-1].t

    @property
    def path_m(self) -> float:
        return float(np.abs(np.diff(self.points)).sum())

    @property
    def off_walkway_s(self) -> float:
        return STEP_S * int((~on_walkway(self.course.town.street, self.points[1:])).sum())

    @property
    def spl(self) -> float:
        """Success weighted by path length (Anderson et al., 2018)."""
        if self.outcome != "arrived":
            return 0.0
        shortest_m = shortest_way_m(self.course.town.street, self.course.start, self.course.goal) - ARRIVAL_M
        return shortest_m / max(self.path_m, shortest_m)


def walker_trial(course: Course) -> tuple[Trial, float]:
    """With the time that the course allows. The walker is timed to its nearest approach, even if it touched someone."""
    moments = list(_moments(course, walker(course), WALKER_PATIENCE_S))
    allowed_s = TIME_FACTOR * min(moments, key=lambda moment: abs(moment.point - course.goal)).t
    return _judged(course, (moment for moment in moments if moment.t <= allowed_s)), allowed_s


def attempt(course: Course, pilot: Pilot, limit_s: float) -> Trial:
    return _judged(course, _moments(course, pilot, limit_s))


def _moments(course: Course, pilot: Pilot, limit_s: float) -> Iterator[Moment]:
    for step in range(round(limit_s / STEP_S) + 1):
        yield Moment(step * STEP_S, pilot.point, pilot.heading)
        if abs(pilot.point - course.goal) <= ARRIVAL_M:
            return
        pilot.advance(step)


def _judged(course: Course, moments: Iterable[Moment]) -> Trial:
    """A trial ends at the first touch, whoever walked into whom."""
    passed = []
    for moment in moments:
        passed.append(moment)
        if hit := touched(course.town, moment.point, moment.t):
            return Trial(course, passed, hit)
    return Trial(course, passed, "arrived" if abs(passed[-1].point - course.goal) <= ARRIVAL_M else "late")
