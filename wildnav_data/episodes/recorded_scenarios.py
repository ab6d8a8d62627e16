"""Scenarios that came with a recording. They lie in the `detail` of its kept spans, where relabelling finds them."""

import re
from collections.abc import Mapping, Sequence
from itertools import groupby

from wildnav_format.vocabulary import SCENARIOS, Scenario

PREFIX = "recorded scenarios: "


def scenarios_detail(by_second: Mapping[int, Sequence[Scenario]]) -> str:
    """From consecutive seconds, to such as "recorded scenarios: 0-3 none, 4-9 turn+crowd"."""
    runs = ((names, list(seconds)) for names, seconds in groupby(by_second, by_second.__getitem__))
    return PREFIX + ", ".join(f"{seconds[0]}-{seconds[-1]} {'+'.join(names) or 'none'}" for names, seconds in runs)


def recorded_scenarios(detail: str | None) -> dict[int, tuple[Scenario, ...]]:
    """By second. It is empty for any other detail."""
    runs = re.findall(r"(\d+)-(\d+) ([a-z_+]+)", detail) if detail and detail.startswith(PREFIX) else []
    return {
        second: tuple(name for name in SCENARIOS if name in names.split("+"))
        for first, last, names in runs
        for second in range(int(first), int(last) + 1)
    }
