"""Every pilot through every course, into a folder."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np

from wildnav_format.platforms import Platform
from wildnav_sim.policy_client import PolicyClient
from wildnav_sim.rollout import pilots
from wildnav_sim.rollout.courses import draw_course
from wildnav_sim.rollout.film import write_film
from wildnav_sim.rollout.results import POLICY, STRAIGHT, WALKER, Result, Rollouts, scores
from wildnav_sim.rollout.trials import attempt, walker_trial

RESULTS, FAILURES = "results.json", "failures"


@dataclass(frozen=True, slots=True)
class Request:
    streets: int
    seed: int
    platform: Platform
    rate_hz: int
    workers: int
    videos: bool


def roll_out(client: PolicyClient, request: Request, folder: Path, on_street: Callable[[], object]) -> Rollouts:
    """The town's clock stands still while the policy thinks, so the results do not depend on any machine's speed."""
    cancelled = threading.Event()

    def ask(jpegs: Sequence[bytes], history: np.ndarray, goal: np.ndarray) -> np.ndarray:
        if cancelled.is_set():
            raise CancelledError
        return client.plan(jpegs, history, goal, request.platform).waypoints

    # Threads suffice: the time goes into the renderer, the encoder and the server.
    with ThreadPoolExecutor(request.workers) as threads:
        try:
            streets = [threads.submit(_street, number, ask, request, folder) for number in range(request.streets)]
            for street in as_completed(streets):
                street.result()
                on_street()
        finally:
            cancelled.set()
            threads.shutdown(cancel_futures=True)
    results = [result for street in streets for result in street.result()]
    rollouts = Rollouts(client.url, request.seed, request.platform, request.rate_hz, scores(results), results)
    (folder / RESULTS).write_bytes(msgspec.json.format(msgspec.json.encode(rollouts)))
    return rollouts


def _street(number: int, ask: pilots.Ask, request: Request, folder: Path) -> list[Result]:
    course = draw_course(request.seed, number, request.platform)
    walked, allowed_s = walker_trial(course)
    robot = pilots.served(course, request.rate_hz, ask)
    trials = {
        POLICY: attempt(course, robot, allowed_s),
        STRAIGHT: attempt(course, pilots.straight_to_goal(course, request.rate_hz), allowed_s),
        WALKER: walked,
    }
    if request.videos and (outcome := trials[POLICY].outcome) != "arrived":
        (folder / FAILURES).mkdir(exist_ok=True)
        write_film(folder / FAILURES / f"{course.name}-{outcome}.mp4", trials[POLICY], robot.plans, walked)
    return [Result.of(pilot, trial, allowed_s) for pilot, trial in trials.items()]
