"""Mean errors by group, with confidence intervals."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from wildnav_model.evaluation.metrics import errors, macro_f1
from wildnav_model.evaluation.predictions import Predictions
from wildnav_model.evaluation.truth import Truth

RESAMPLES = 1000
INTERVAL_PERCENTILES = (2.5, 97.5)

Score = dict[str, Any]


@dataclass(frozen=True, slots=True)
class Contender:
    name: str
    role: Literal["policy", "swapped", "baseline"]
    predictions: Predictions


def score(contenders: list[Contender], truth: Truth) -> list[Score]:
    """Whole videos are resampled: episodes of one video overlap, and share a street, a camera and a walker."""
    videos = truth.video.max() + 1
    draws = np.random.default_rng(0).multinomial(videos, np.full(videos, 1 / videos), RESAMPLES)
    by_video = np.ascontiguousarray(draws.T, np.float32)
    return [row for contender in contenders for row in _scores(contender, truth, by_video)]


def _scores(contender: Contender, truth: Truth, draws: np.ndarray) -> Iterator[Score]:
    said = contender.predictions
    all_errors = errors(said.waypoints, truth.future)
    scenarios = [rows for (kind, _), rows in truth.groups.items() if kind == "scenario"]
    for (kind, name), rows in truth.groups.items():
        row: Score = {"policy": contender.name, "role": contender.role, "group": kind, "name": name}
        # Only the group's own videos, or the cost would grow with cities times videos.
        videos, video = np.unique(truth.video[rows], return_inverse=True)
        row |= {"episodes": len(rows), "videos": len(videos)}
        for metric, values in all_errors.items():
            row[metric] = _mean(values[rows])
            row[f"{metric}_interval"] = _interval(values[rows], video, draws[videos])
        row["maoe_excluded"] = int(np.isnan(all_errors["maoe"][rows]).sum())
        by_scenario = [_mean(all_errors["maoe"][own]) for own in scenarios if kind == "all"]
        row["maoe_scenario_mean"] = _mean(np.array(by_scenario, float))
        row |= dict.fromkeys(["meta_action_accuracy", "meta_action_f1", "arrival_accuracy"])
        if said.meta_action is not None:
            row["meta_action_accuracy"] = _mean(said.meta_action[rows] == truth.meta_action[rows])
            # Within one true class, every other would count as a class that is never found.
            if kind != "meta_action":
                row["meta_action_f1"] = macro_f1(said.meta_action[rows], truth.meta_action[rows])
        if said.arrived is not None:
            row["arrival_accuracy"] = _mean(said.arrived[rows] == truth.arrived[rows])
        yield row


def _mean(values: np.ndarray) -> float | None:
    known = values[~np.isnan(values)]
    return float(known.mean()) if len(known) else None


def _interval(values: np.ndarray, video: np.ndarray, draws: np.ndarray) -> list[float] | None:
    """`draws` is (videos, RESAMPLES): how often each was drawn."""
    known = ~np.isnan(values)
    counts = np.bincount(video[known], minlength=len(draws))
    if np.count_nonzero(counts) < 2:
        return None
    sums = np.bincount(video[known], values[known], minlength=len(draws))
    totals, sizes = np.array([sums, counts], np.float32) @ draws
    return np.percentile(totals[sizes > 0] / sizes[sizes > 0], INTERVAL_PERCENTILES).tolist()
