"""Runs a served policy and the baselines through the scenarios, and writes their scores."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Self

import msgspec
import numpy as np

from wildnav_format.vocabulary import Platform
from wildnav_sim.policy_client import PolicyClient
from wildnav_sim.rollout import agents
from wildnav_sim.rollout.scenarios import SCENARIO_KINDS, ScenarioKind, sample_scenario
from wildnav_sim.rollout.trials import Outcome, Trial, run_trial, walker_trial
from wildnav_sim.rollout.video import write_trial_video

RESULTS, FAILURES = "results.json", "failures"

POLICY, STRAIGHT, WALKER = AGENTS = "policy", "straight-to-goal", "walker"
ALL = "all"


@dataclass(frozen=True, slots=True)
class RolloutOptions:
    streets: int
    seed: int
    platform: Platform
    rate_hz: int
    workers: int
    videos: bool


class Result(msgspec.Struct, frozen=True):
    """One trial in results.json, whose keys name the scenario `street`, its kind `scenario` and the agent `pilot`."""

    street: str
    scenario: ScenarioKind
    pilot: str
    outcome: Outcome
    time_s: float
    allowed_s: float
    path_m: float
    off_walkway_s: float
    spl: float

    @classmethod
    def of(cls, agent: str, trial: Trial, allowed_s: float) -> Self:
        measures = trial.time_s, allowed_s, trial.path_m, trial.off_walkway_s, trial.spl
        return cls(trial.scenario.name, trial.scenario.kind, agent, trial.outcome, *(round(m, 3) for m in measures))


class Score(msgspec.Struct, frozen=True):
    """One agent's means over the scenarios of one kind."""

    scenario: str
    pilot: str
    streets: int
    success: float
    collisions: float
    off_walkway_s: float
    spl: float


class Rollouts(msgspec.Struct, frozen=True):
    """results.json."""

    policy: str
    seed: int
    platform: str
    rate_hz: int
    scores: list[Score]
    trials: list[Result]


def scores(results: Sequence[Result]) -> list[Score]:
    groups = {
        (kind, agent): [result for result in results if result.pilot == agent and kind in (ALL, result.scenario)]
        for kind in (ALL, *SCENARIO_KINDS)
        for agent in AGENTS
    }
    return [
        Score(
            kind,
            agent,
            len(own),
            fmean(result.outcome == "arrived" for result in own),
            fmean(result.outcome not in ("arrived", "late") for result in own),
            fmean(result.off_walkway_s for result in own),
            fmean(result.spl for result in own),
        )
        for (kind, agent), own in groups.items()
        if own
    ]


def roll_out(
    client: PolicyClient, options: RolloutOptions, folder: Path, on_scenario: Callable[[], object]
) -> Rollouts:
    """Run every trial and write the results. Simulated time stops while the policy plans, so latency has no effect."""
    cancelled = threading.Event()

    def policy(jpegs: Sequence[bytes], history: np.ndarray, goal: np.ndarray) -> np.ndarray:
        if cancelled.is_set():
            raise CancelledError
        return client.plan(jpegs, history, goal, options.platform).waypoints

    # Threads suffice: the time goes into the renderer, the encoder and the server.
    with ThreadPoolExecutor(options.workers) as threads:
        try:
            runs = [threads.submit(_run_scenario, number, policy, options, folder) for number in range(options.streets)]
            for run in as_completed(runs):
                run.result()
                on_scenario()
        finally:
            cancelled.set()
            threads.shutdown(cancel_futures=True)
    results = [result for run in runs for result in run.result()]
    rollouts = Rollouts(client.url, options.seed, options.platform, options.rate_hz, scores(results), results)
    (folder / RESULTS).write_bytes(msgspec.json.format(msgspec.json.encode(rollouts)))
    return rollouts


def _run_scenario(number: int, policy: agents.Policy, options: RolloutOptions, folder: Path) -> list[Result]:
    scenario = sample_scenario(options.seed, number, options.platform)
    walked, allowed_s = walker_trial(scenario)
    robot = agents.policy_robot(scenario, options.rate_hz, policy)
    trials = {
        POLICY: run_trial(scenario, robot, allowed_s),
        STRAIGHT: run_trial(scenario, agents.straight_to_goal(scenario, options.rate_hz), allowed_s),
        WALKER: walked,
    }
    if options.videos and (outcome := trials[POLICY].outcome) != "arrived":
        (folder / FAILURES).mkdir(exist_ok=True)
        write_trial_video(folder / FAILURES / f"{scenario.name}-{outcome}.mp4", trials[POLICY], robot.plans, walked)
    return [Result.of(agent, trial, allowed_s) for agent, trial in trials.items()]
