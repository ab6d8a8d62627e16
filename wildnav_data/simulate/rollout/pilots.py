"""Who goes through a course: a served policy, and the two that it is shown beside."""

from functools import lru_cache
from typing import TYPE_CHECKING, Protocol

import numpy as np

from wildnav_data.simulate.carrier.steering import Carrier
from wildnav_data.simulate.render.view import View
from wildnav_data.simulate.rollout.courses import RUN_UP_S, Course
from wildnav_data.simulate.rollout.robot import Moment, Robot
from wildnav_data.video.pictures import encode_jpeg
from wildnav_data.video.settings import VideoSettings

if TYPE_CHECKING:
    from wildnav_data.policy_client import PolicyClient

WAYPOINT_S = np.arange(1, 6)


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


def served(course: Course, rate_hz: int, client: "PolicyClient") -> Robot:
    @lru_cache(maxsize=(RUN_UP_S + 1) * rate_hz)
    def jpeg(moment: Moment) -> bytes:
        return encode_jpeg(picture(course, moment), VideoSettings().jpeg_quality)

    def plan(past: list[Moment], goal: np.ndarray) -> np.ndarray:
        history = past[-1].seen(np.array([moment.point for moment in past]))
        return client.plan([jpeg(moment) for moment in past], history, goal, course.spec.platform).waypoints

    return Robot(course, plan, rate_hz)


def picture(course: Course, moment: Moment) -> np.ndarray:
    x, y, spec = moment.point.real, moment.point.imag, course.spec
    scenery = course.town.around(x, y, moment.t)
    return View(scenery, x, y, moment.heading, course.mount, spec.width, spec.height).picture()
