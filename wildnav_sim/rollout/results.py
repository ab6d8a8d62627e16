"""Trials as numbers."""

from collections.abc import Sequence
from statistics import fmean
from typing import Self

import msgspec

from wildnav_sim.rollout.courses import SCENARIOS, Scenario
from wildnav_sim.rollout.trials import Outcome, Trial

POLICY, STRAIGHT, WALKER = PILOTS = "policy", "straight-to-goal", "walker"
ALL = "all"


class Result(msgspec.Struct, frozen=True):
    street: str
    scenario: Scenario
    pilot: str
    outcome: Outcome
    time_s: float
    allowed_s: float
    path_m: float
    off_walkway_s: float
    spl: float

    @classmethod
    def of(cls, pilot: str, trial: Trial, allowed_s: float) -> Self:
        measures = trial.time_s, allowed_s, trial.path_m, trial.off_walkway_s, trial.spl
        return cls(trial.course.name, trial.course.scenario, pilot, trial.outcome, *(round(m, 3) for m in measures))


class Score(msgspec.Struct, frozen=True):
    """Means over streets."""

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
        (scenario, pilot): [
            result for result in results if result.pilot == pilot and scenario in (ALL, result.scenario)
        ]
        for scenario in (ALL, *SCENARIOS)
        for pilot in PILOTS
    }
    return [
        Score(
            scenario,
            pilot,
            len(own),
            fmean(result.outcome == "arrived" for result in own),
            fmean(result.outcome not in ("arrived", "late") for result in own),
            fmean(result.off_walkway_s for result in own),
            fmean(result.spl for result in own),
        )
        for (scenario, pilot), own in groups.items()
        if own
    ]
