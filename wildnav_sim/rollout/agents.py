"""The agents of a rollout: a robot that follows a planner's waypoints, and the two baselines."""

import cmath
import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple, Protocol

import numpy as np
from scipy.interpolate import CubicSpline

from wildnav_format.images import encode_jpeg
from wildnav_format.vocabulary import DEFAULT_JPEG_QUALITY, FUTURE_STEPS
from wildnav_sim.agent import DYNAMICS, STEP_S, ScriptedAgent
from wildnav_sim.render.raster import View
from wildnav_sim.rollout.scenarios import RUN_UP_S, Scenario

LOOK_AHEAD_S = 1.0
STANDING_M = 0.1
MAX_WAYPOINT_M = 1000
"""A policy may answer any number."""
MAX_PACE = 1.5
"""A multiple of the walker's cruising speed, so that no plan can outrun the crowd."""

Policy = Callable[[Sequence[bytes], np.ndarray, np.ndarray], np.ndarray]
"""From five JPEGs, the history and the goal to waypoints."""
WAYPOINT_S = np.arange(1, FUTURE_STEPS + 1)


class State(NamedTuple):
    t: float
    point: complex
    heading: float

    def to_local(self, points: np.ndarray | complex) -> np.ndarray:
        """World points in the robot's frame, as (..., 2): x forward and y left."""
        local = (np.asarray(points) - self.point) * cmath.rect(1, -self.heading)
        return np.stack([local.real, local.imag], axis=-1)

    def to_world(self, local_m: np.ndarray) -> np.ndarray:
        return self.point + local_m @ [1, 1j] * cmath.rect(1, self.heading)


Planner = Callable[[list[State], np.ndarray], np.ndarray]
"""From the last five seconds' states, oldest first, and the goal in the robot's frame, to five waypoints."""


class Agent(Protocol):
    point: complex
    heading: float

    def advance(self, step: int) -> None: ...


class Robot:
    """Replans at a fixed rate and follows the latest plan, with the walker's dynamics and a camera on a gimbal."""

    def __init__(self, scenario: Scenario, planner: Planner, rate_hz: int) -> None:
        self._scenario, self._planner, self._dynamics = scenario, planner, DYNAMICS[scenario.spec.platform]
        self._rate_hz, self._steps_per_plan = rate_hz, round(1 / rate_hz / STEP_S)
        run_up = np.arange(-RUN_UP_S * rate_hz, 0) / rate_hz
        self._states = [State(t, scenario.run_up(t), scenario.heading) for t in run_up.tolist()]
        self.point, self.heading = scenario.start, scenario.heading
        self.speed_mps, self._turn_rate = scenario.cruise_mps, 0.0
        self.plans: list[tuple[State, np.ndarray]] = []
        """The state at each plan, and its waypoints in that frame."""

    def advance(self, step: int) -> None:
        t = step * STEP_S
        if step % self._steps_per_plan == 0:
            self._replan(State(t, self.point, self.heading))
        target_mps, target_rad_s = self._pure_pursuit(t)
        target_mps = min(target_mps, MAX_PACE * self._scenario.cruise_mps)
        self.speed_mps = self._dynamics.next_speed(self.speed_mps, target_mps)
        self._turn_rate = self._dynamics.next_turn_rate(self._turn_rate, target_rad_s)
        self.heading += self._turn_rate * STEP_S
        self.point += cmath.rect(self.speed_mps * STEP_S, self.heading)

    def _pure_pursuit(self, t: float) -> tuple[float, float]:
        """The speed and turn rate of the arc that gets to where the plan is a second later."""
        planned_now, planned_later = self._path([t, t + LOOK_AHEAD_S]).tolist()
        if abs(planned_later - planned_now) < STANDING_M:
            return 0, 0
        aim = (planned_later - self.point) * cmath.rect(1, -self.heading)
        bearing = cmath.phase(aim)
        arc_m = abs(aim) / np.sinc(bearing / math.pi) if aim.real > 0 else 0
        return arc_m / LOOK_AHEAD_S, 2 * bearing / LOOK_AHEAD_S

    def _replan(self, now: State) -> None:
        self._states.append(now)
        past = self._states[-1 - RUN_UP_S * self._rate_hz :: self._rate_hz]
        planned = self._planner(past, now.to_local(self._scenario.goal)).clip(-MAX_WAYPOINT_M, MAX_WAYPOINT_M)
        self.plans.append((now, planned))
        self._path = CubicSpline(now.t + np.arange(len(planned) + 1), [now.point, *now.to_world(planned)])


def walker(scenario: Scenario) -> Agent:
    """The scripted expert that policies imitate, without perturbations. No pedestrian is removed from its way."""
    agent = ScriptedAgent(scenario.legs, scenario.town, scenario.spec, scenario.cruise_mps, removes_colliders=False)
    agent.point, agent.heading = scenario.start, scenario.heading
    return agent


def straight_to_goal(scenario: Scenario, rate_hz: int) -> Robot:
    def plan(past: list[State], goal: np.ndarray) -> np.ndarray:
        return np.minimum(WAYPOINT_S * scenario.cruise_mps / np.hypot(*goal), 1)[:, None] * goal

    return Robot(scenario, plan, rate_hz)


def policy_robot(scenario: Scenario, rate_hz: int, policy: Policy) -> Robot:
    @lru_cache(maxsize=(RUN_UP_S + 1) * rate_hz)
    def jpeg(state: State) -> bytes:
        return encode_jpeg(render(scenario, state), DEFAULT_JPEG_QUALITY)

    def plan(past: list[State], goal: np.ndarray) -> np.ndarray:
        history = past[-1].to_local(np.array([state.point for state in past]))
        return policy([jpeg(state) for state in past], history, goal)

    return Robot(scenario, plan, rate_hz)


def render(scenario: Scenario, state: State) -> np.ndarray:
    x, y, spec = state.point.real, state.point.imag, scenario.spec
    scenery = scenario.town.around(x, y, state.t)
    return View(scenery, x, y, state.heading, scenario.mount, spec.width, spec.height).picture()
