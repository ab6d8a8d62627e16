"""Mean errors by group with bootstrap confidence intervals, and their printed tables."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from rich import box
from rich.table import Table
from rich.text import Text

from wildnav_format.scene_tags import TAGS
from wildnav_model.evaluation.ground_truth import GroundTruth
from wildnav_model.evaluation.metrics import MIN_DISTANCE_M, errors, macro_f1
from wildnav_model.evaluation.predictions import Predictions
from wildnav_model.terminal import console, count, say

RESAMPLES = 1000
INTERVAL_PERCENTILES = (2.5, 97.5)

Score = dict[str, Any]


MIN_WIDTH = 120
"""Of a table in a log, where numbers would otherwise be cut short."""
TITLES = {"benchmark": "Benchmark", "scenario": "Scenario", "meta_action": "Meta-action", "city": "City"}
TITLES |= {tag: tag.replace("_", " ").capitalize() for tag in TAGS}
CITYWALKER_SCENARIOS = ("turn", "crowd", "close_person", "crossing", "detour")
"""Its MAOE by scenario is the mean over these and the episodes in none of them, whatever other scenarios we have."""


@dataclass(frozen=True, slots=True)
class Candidate:
    name: str
    role: Literal["policy", "swapped", "baseline"]
    predictions: Predictions


def score(candidates: list[Candidate], truth: GroundTruth) -> list[Score]:
    """Scores each candidate on each group. The bootstrap draws whole videos, whose episodes are correlated."""
    videos = truth.video.max() + 1
    draws = np.random.default_rng(0).multinomial(videos, np.full(videos, 1 / videos), RESAMPLES)
    by_video = np.ascontiguousarray(draws.T, np.float32)
    return [row for candidate in candidates for row in _scores(candidate, truth, by_video)]


def _scores(candidate: Candidate, truth: GroundTruth, draws: np.ndarray) -> Iterator[Score]:
    predictions = candidate.predictions
    all_errors = errors(predictions.waypoints, truth.future)
    scenarios = [truth.groups.get(("scenario", name), np.zeros(0, int)) for name in CITYWALKER_SCENARIOS]
    scenarios.append(np.delete(np.arange(len(truth.video)), np.concatenate(scenarios)))
    for (kind, name), rows in truth.groups.items():
        row: Score = {"policy": candidate.name, "role": candidate.role, "group": kind, "name": name}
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
        if predictions.meta_action is not None:
            row["meta_action_accuracy"] = _mean(predictions.meta_action[rows] == truth.meta_action[rows])
            # Within one true class, every other would count as a class that is never found.
            if kind != "meta_action":
                row["meta_action_f1"] = macro_f1(predictions.meta_action[rows], truth.meta_action[rows])
        if predictions.arrived is not None:
            row["arrival_accuracy"] = _mean(predictions.arrived[rows] == truth.arrived[rows])
        yield row


def _mean(values: np.ndarray) -> float | None:
    known = values[~np.isnan(values)]
    return float(known.mean()) if len(known) else None


def _interval(values: np.ndarray, video: np.ndarray, draws: np.ndarray) -> list[float] | None:
    """Bootstraps an interval of the mean. `draws` is (videos, RESAMPLES): how often each was drawn."""
    known = ~np.isnan(values)
    counts = np.bincount(video[known], minlength=len(draws))
    if np.count_nonzero(counts) < 2:
        return None
    sums = np.bincount(video[known], values[known], minlength=len(draws))
    totals, sizes = np.array([sums, counts], np.float32) @ draws
    return np.percentile(totals[sizes > 0] / sizes[sizes > 0], INTERVAL_PERCENTILES).tolist()


def print_scores(summary: dict[str, Any], truth: GroundTruth) -> None:
    scores: list[Score] = summary["scores"]
    overall = [row for row in scores if row["group"] == "all"]
    intervals = " In brackets: 95% intervals, by video." * (overall[0]["ade_interval"] is not None)
    say(
        f"{count(summary['episodes'], 'episode')} of {count(summary['videos'], 'video')} "
        f"({', '.join(summary['splits'])}), with '{summary['goal']}' goals.{intervals}"
    )
    _print(
        ["Policy", "ADE m", "FDE m", "MAOE deg", "by scenario"],
        [
            [
                row["policy"],
                *(_with_interval(row, metric) for metric in ("ade", "fde", "maoe")),
                _number(row["maoe_scenario_mean"], 1),
            ]
            for row in overall
        ],
    )
    say(f"MAOE leaves out episodes that end within {MIN_DISTANCE_M:g} m: {overall[0]['maoe_excluded']:,} here.")
    _print_accuracies(overall[0], truth)
    if summary["goal"] == "paper":
        say("These goals are the fifth waypoint, so FDE says nothing about a policy.")
    for kind, title in TITLES.items():
        if rows := _by_group([row for row in scores if row["group"] == kind]):
            _print([title, "Episodes", "ADE m", "FDE m", "MAOE deg", "ADE swapped", "ADE best formula"], rows)


def _print_accuracies(row: Score, truth: GroundTruth) -> None:
    if row["meta_action_accuracy"] is not None:
        commonest = np.bincount(truth.meta_action).max() / len(truth.meta_action)
        say(
            f"Meta-action: {row['meta_action_accuracy']:.1%} right, macro-F1 {row['meta_action_f1']:.3f}. "
            f"Always saying the commonest gets {commonest:.1%}."
        )
    if row["arrival_accuracy"] is not None:
        say(f"Arrival: {row['arrival_accuracy']:.1%} right. Always saying no gets {1 - truth.arrived.mean():.1%}.")


def _by_group(scores: list[Score]) -> list[list[str]]:
    ades = defaultdict(list)
    for row in scores:
        ades[row["role"], row["name"]].append(row["ade"])
    return [
        [
            row["name"],
            f"{row['episodes']:,}",
            _with_interval(row, "ade"),
            _number(row["fde"]),
            _number(row["maoe"], 1),
            *(_number(min(ades[role, row["name"]], default=None)) for role in ("swapped", "baseline")),
        ]
        for row in scores
        if row["role"] == "policy"
    ]


def _with_interval(row: Score, metric: str) -> str:
    digits, interval = 1 if metric == "maoe" else 3, row[f"{metric}_interval"]
    ends = f" [{', '.join(_number(end, digits) for end in interval)}]" if interval else ""
    return _number(row[metric], digits) + ends


def _number(value: float | None, digits: int = 3) -> str:
    return "-" if value is None else f"{value:.{digits}f}"


def _print(headers: list[str], rows: list[list[str]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for index, header in enumerate(headers):
        table.add_column(header, justify="right" if index else "left", overflow="fold")
    for row in rows:
        table.add_row(*map(Text, row))
    out = console()
    if not out.is_terminal:
        out.width = max(out.width, MIN_WIDTH)
    out.print(table)
