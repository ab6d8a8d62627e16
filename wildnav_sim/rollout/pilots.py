"""Who goes through a course: a served policy, and the two that it is shown beside."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Protocol

import numpy as np

from wildnav_data.video.jpeg import encode_jpeg
from wildnav_data.video.settings import VideoSettings
from wildnav_format.vocabulary import FUTURE_STEPS
from wildnav_sim.carrier.steering import Carrier
from wildnav_sim.render.view import View
from wildnav_sim.rollout.courses import RUN_UP_S, Course
from wildnav_sim.rollout.robot import Moment, Robot

Ask = Callable[[Sequence[bytes], np.ndarray, np.ndarray], np.ndarray]
"""From five JPEGs, the history and the goal to waypoints."""
WAYPOINT_S = np.arange(1, FUTURE_STEPS + 1)


class Pilot(Protocol):
    point: complex
    heading: float

    def advance(self, step: int) -> None: ...


def walker(course: Course) -> Pilot:
    """The one whom policies learn from, without lapses. Here nobody is taken out of its way."""
    carrier = Carrier(course.legs, course.town, course.spec, course.cruise_mps, is_spared=False)
    carrier.point, carrier.heading = course.start, course.heading
    return carrier


def straight_to_goal(course: Course, rate_hz: int) -> Robot:
    def plan(past: list[Moment], goal: np.ndarray) -> np.ndarray:
        return np.minimum(WAYPOINT_S * course.cruise_mps / np.hypot(*goal), 1)[:, None] * goal

    return Robot(course, plan, rate_hz)


def served(course: Course, rate_hz: int, ask: Ask) -> Robot:
    @lru_cache(maxsize=(RUN_UP_S + 1) * rate_hz)
    def jpeg(moment: Moment) -> bytes:
        return encode_jpeg(picture(course, moment), VideoSettings().jpeg_quality)

    def plan(past: list[Moment], goal: np.ndarray) -> np.ndarray:
        history = past[-1].seen(np.array([moment.point for moment in past]))
        return ask([jpeg(moment) for moment in past], history, goal)

    return Robot(course, plan, rate_hz)


def picture(course: Course, moment: Moment) -> np.ndarray:
    x, y, spec = moment.point.real, moment.point.imag, course.spec
    scenery = course.town.around(x, y, moment.t)
    return View(scenery, x, y, moment.heading, course.mount, spec.width, spec.height).picture()
