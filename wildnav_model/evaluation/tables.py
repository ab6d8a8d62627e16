"""The scores as they are printed."""

from collections import defaultdict
from typing import Any

import numpy as np
from rich import box
from rich.table import Table
from rich.text import Text

from wildnav_model.evaluation.metrics import MIN_WAY_M
from wildnav_model.evaluation.scores import Score
from wildnav_model.evaluation.truth import Truth
from wildnav_model.terminal import console, count, say

MIN_WIDTH = 120
"""Or a log would get numbers that are cut short."""
TITLES = {"benchmark": "Benchmark", "scenario": "Scenario", "meta_action": "Meta-action", "city": "City"}


def print_scores(summary: dict[str, Any], truth: Truth) -> None:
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
    say(f"MAOE leaves out episodes that end within {MIN_WAY_M:g} m: {overall[0]['maoe_excluded']:,} here.")
    _say_labels(overall[0], truth)
    if summary["goal"] == "paper":
        say("These goals are the fifth waypoint, so FDE says nothing about a policy.")
    for kind, title in TITLES.items():
        if rows := _by_group([row for row in scores if row["group"] == kind]):
            _print([title, "Episodes", "ADE m", "FDE m", "MAOE deg", "ADE swapped", "ADE best formula"], rows)


def _say_labels(row: Score, truth: Truth) -> None:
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
