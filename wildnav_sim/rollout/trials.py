"""One agent's run through one scenario, and its metrics."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from wildnav_sim.agent import STEP_S
from wildnav_sim.rollout.agents import Agent, State, walker
from wildnav_sim.rollout.scenarios import Collision, Scenario, collision, on_walkway, shortest_path_m

ARRIVAL_M = 1.0
TIME_FACTOR = 2
WALKER_TIMEOUT_S = 60
Outcome = Collision | Literal["arrived", "late"]


@dataclass(frozen=True, slots=True)
class Trial:
    scenario: Scenario
    states: list[State]
    outcome: Outcome

    @property
    def points(self) -> np.ndarray:
        return np.array([state.point for state in self.states])

    @property
    def time_s(self) -> float:
        return self.states[-1].t

    @property
    def path_m(self) -> float:
        return float(np.abs(np.diff(self.points)).sum())

    @property
    def off_walkway_s(self) -> float:
        return STEP_S * int((~on_walkway(self.scenario.town.street, self.points[1:])).sum())

    @property
    def spl(self) -> float:
        """Success weighted by path length (Anderson et al., 2018)."""
        if self.outcome != "arrived":
            return 0.0
        shortest_m = shortest_path_m(self.scenario.town.street, self.scenario.start, self.scenario.goal) - ARRIVAL_M
        return shortest_m / max(self.path_m, shortest_m)


def walker_trial(scenario: Scenario) -> tuple[Trial, float]:
    """The walker's trial and the time limit. The walker is timed to its nearest approach, even past a collision."""
    states = list(_states(scenario, walker(scenario), WALKER_TIMEOUT_S))
    allowed_s = TIME_FACTOR * min(states, key=lambda state: abs(state.point - scenario.goal)).t
    return _scored(scenario, (state for state in states if state.t <= allowed_s)), allowed_s


def run_trial(scenario: Scenario, agent: Agent, limit_s: float) -> Trial:
    return _scored(scenario, _states(scenario, agent, limit_s))


def _states(scenario: Scenario, agent: Agent, limit_s: float) -> Iterator[State]:
    for step in range(round(limit_s / STEP_S) + 1):
        yield State(step * STEP_S, agent.point, agent.heading)
        if abs(agent.point - scenario.goal) <= ARRIVAL_M:
            return
        agent.advance(step)


def _scored(scenario: Scenario, states: Iterable[State]) -> Trial:
    """A trial ends at the first collision, whoever walked into whom."""
    passed = []
    for state in states:
        passed.append(state)
        if hit := collision(scenario.town, state.point, state.t):
            return Trial(scenario, passed, hit)
    return Trial(scenario, passed, "arrived" if abs(passed[-1].point - scenario.goal) <= ARRIVAL_M else "late")
