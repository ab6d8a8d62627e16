"""Facets group the episodes by city, speed, cluster and so on. Charts, filters and queries all come from them."""

import base64
import math
import re
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wildnav_data.report.sql import contains, equals
from wildnav_data.report.statistics import Statistics, numbers_in
from wildnav_format.scene_tags import TAGS, UNKNOWN
from wildnav_format.schema import Row
from wildnav_format.vocabulary import FUTURE_STEPS, META_ACTIONS, SCENARIOS, SPLITS

BINS = 20
OUTLIER_SHARE = 0.002
"""The share at either end that does not stretch a histogram's axis. The outer bins take it in."""


@dataclass(frozen=True, slots=True)
class Value:
    id: str
    """As the page's address names it."""
    label: str
    sql: str
    """A condition on the episodes table that holds for exactly its episodes."""


@dataclass(frozen=True, slots=True)
class Facet:
    key: str
    title: str
    values: list[Value]
    column: np.ndarray
    """Each episode's value's number, or len(values) for none. With two dimensions, a packed bit for each value."""
    axis: Row = field(default_factory=dict)
    """If its values are bins: their `edges`, and the `axis` title."""

    def groups(self) -> Iterator[np.ndarray]:
        """The rows of each value."""
        if self.column.ndim == 2:
            return (np.flatnonzero(self.column[:, n // 8] & (128 >> n % 8)) for n in range(len(self.values)))
        ends = np.bincount(self.column, minlength=len(self.values) + 1).cumsum()
        return iter(np.split(np.argsort(self.column, kind="stable"), ends)[: len(self.values)])

    def crossed(self, rows: np.ndarray) -> Iterator[np.ndarray]:
        """The rows of each value, among some rows."""
        return (rows[group] for group in Facet(self.key, self.title, self.values, self.column[rows]).groups())

    def described(self) -> Row:
        values = [
            {"id": value.id, "label": value.label, "sql": value.sql, "count": len(rows)}
            for value, rows in zip(self.values, self.groups(), strict=True)
        ]
        return {"key": self.key, "title": self.title, "several": self.column.ndim == 2, "values": values, **self.axis}


def one_of(key: str, title: str, values: list[Value], numbers: np.ndarray, **axis: object) -> Facet:
    """A facet with at most one value for each episode. A negative number stands for none."""
    column = np.where(numbers < 0, len(values), numbers).astype(np.min_scalar_type(len(values)))
    return Facet(key, title, values, column, axis)


def any_of(key: str, title: str, members: Sequence[tuple[Value, np.ndarray]], episodes: int) -> Facet:
    """A facet with any number of values for each episode. Each value comes with its rows."""
    column = np.zeros((episodes, math.ceil(len(members) / 8)), np.uint8)
    for number, (_, rows) in enumerate(members):
        column[rows, number // 8] |= 128 >> number % 8
    return Facet(key, title, [value for value, _ in members], column)


def binned(key: str, title: str, unit: str, measures: np.ndarray, sql: Callable[[str], str], expression: str) -> Facet:
    """A histogram of the finite values. `sql` turns a condition on `expression` into one on the episodes table."""
    known = np.isfinite(measures)
    edges = _round_edges(measures[known])
    # An outer bin reaches past its edge only if something lies there.
    any_below, any_above = bool((measures[known] < edges[0]).any()), bool((measures[known] >= edges[-1]).any())
    values = []
    for low, high in pairwise(edges):
        below, above = any_below and low == edges[0], any_above and high == edges[-1]
        limits = [f"{expression} >= {low:g}"] * (not below) + [f"{expression} < {high:g}"] * (not above)
        limits += [f"isfinite({expression})"] * (below or above)
        label = f"under {high:g}" if below else f"{low:g} or more" if above else f"{low:g} to {high:g}"
        values.append(Value(f"{low:g}", f"{label} {unit}".strip(), sql(" AND ".join(limits))))
    numbers = np.where(known, np.searchsorted(edges[1:-1], measures, side="right"), -1)
    axis = (f"{title} ({unit})" if unit else title) + "; outer bins include outliers" * (any_below or any_above)
    return one_of(key, title, values, numbers, edges=edges, axis=axis)


def _round_edges(measures: np.ndarray) -> list[float]:
    low, high = np.quantile(measures, [OUTLIER_SHARE, 1 - OUTLIER_SHARE], method="nearest") if len(measures) else (0, 1)
    if 0 < low < high / 2:
        low = 0
    min_step = max(high - low, 0.2, abs(high) / 100) / (1.5 * BINS)
    power = 10 ** math.floor(math.log10(min_step))
    step = next(factor * power for factor in (1, 2, 5, 10) if factor * power >= min_step)
    first = math.floor(low / step)
    # Through text, so that they are the very numbers which the queries hold.
    return [float(f"{n * step:g}") for n in range(first, max(math.floor(high / step) + 2, first + 6))]


def rows_by_name(lists: pa.ChunkedArray) -> dict[str, np.ndarray]:
    """For a column of lists of names: the rows in which each name occurs, the most frequent first."""
    names, rows = pc.list_flatten(lists), pc.list_parent_indices(lists).to_numpy()
    distinct = sorted(pc.unique(names).to_pylist())
    numbers = numbers_in(distinct, names)
    found = {name: np.flatnonzero(np.bincount(rows[numbers == number])) for number, name in enumerate(distinct)}
    return dict(sorted(found.items(), key=lambda pair: -len(pair[1])))


def label_of(name: str) -> str:
    return name[:1].upper() + name[1:].replace("_", " ")


def scene_label(name: str) -> str:
    """The label of a meta-action, or of a pattern or a cluster, whose names hold one."""
    name = re.sub(r"^(\w+), ", r"\1 + ", name)
    return label_of(re.sub(r"_(slow_down|keep|speed_up)\b", r", \1", name).replace(", keep", ", keep speed"))


def packed(key: str, column: np.ndarray) -> Row:
    """Compress a column, as page/scripts/statistics.js unpacks it."""
    data = column.astype(column.dtype.newbyteorder("<")).tobytes()
    return {"key": key, "type": column.dtype.name, "data": base64.b64encode(zlib.compress(data, 3)).decode()}


def label_facets(stats: Statistics) -> list[Facet]:
    """The facets that come from the dataset alone."""

    def measure(key: str, title: str, unit: str, measures: np.ndarray, expression: str) -> Facet:
        return binned(key, title, unit, measures, lambda condition: condition, expression)

    videos = [Value(video.video_id, video.source, equals("video_id", video.video_id)) for video in stats.videos]
    return [
        _place(stats, "city"),
        _place(stats, "country"),
        one_of("video", "Video", videos, stats.video_numbers),
        _named(stats, "split", "Split", "split", SPLITS, label=str),
        _named(stats, "action", "Meta-action", "meta_action", META_ACTIONS, label=scene_label),
        _named(stats, "scale", "Source of the scale", "scale_source"),
        _named(stats, "writer", "Rationale by", "rationale_source"),
        _scenarios(stats),
        *(_named(stats, tag, label_of(tag), tag, null=UNKNOWN) for tag in TAGS if _has_any(stats, tag)),
        _objects(stats),
        measure("speed", "Speed", "m/s", stats["speed_mps"], _length("future[1]")),
        measure("shift", "Shift to the right", "m", -stats["end_y_m"], f"-future[{FUTURE_STEPS}][2]::DOUBLE"),
        measure("goal", "Distance to the goal", "m", stats["goal_m"], _length("goal")),
        measure("confidence", "Pose confidence", "", stats["pose_confidence"], "pose_confidence"),
    ]


def _has_any(stats: Statistics, column: str) -> bool:
    return stats.table[column].null_count < len(stats)


def _length(point: str) -> str:
    return f"sqrt({point}[1]::DOUBLE ** 2 + {point}[2]::DOUBLE ** 2)"


def _place(stats: Statistics, column: str) -> Facet:
    """Those with most episodes come first."""
    episodes: dict[str, int] = {}
    for video, count in zip(stats.videos, np.diff(stats.starts), strict=True):
        if (name := getattr(video, column)) is not None:
            episodes[name] = episodes.get(name, 0) + count
    numbers = {name: n for n, name in enumerate(sorted(episodes, key=lambda name: (-episodes[name], name)))}
    by_video = np.array([numbers.get(getattr(video, column), -1) for video in stats.videos], int)
    values = [Value(name, name, equals(column, name)) for name in numbers]
    return one_of(column, label_of(column), values, by_video[stats.video_numbers])


def _named(
    stats: Statistics,
    key: str,
    title: str,
    column: str,
    usual: Sequence[str] = (),
    label: Callable[[str], str] = label_of,
    null: str = "none",
) -> Facet:
    """The usual names are listed even where no episode has them."""
    found = set(pc.unique(stats.table[column]).to_pylist()) - set(usual)
    names = [*usual, *sorted(found, key=lambda name: (name is None, name))]
    values = [Value(name or null, label(name or null), equals(column, name)) for name in names]
    return one_of(key, title, values, numbers_in(names, stats.table[column]))


def _scenarios(stats: Statistics) -> Facet:
    found = dict.fromkeys(SCENARIOS, np.zeros(0, int)) | rows_by_name(stats.table["scenarios"])
    members = [(Value(name, label_of(name), contains("scenarios", name)), rows) for name, rows in found.items()]
    plain = np.flatnonzero(pc.list_value_length(stats.table["scenarios"]).to_numpy() == 0)
    return any_of(
        "scenario", "Scenario", [*members, (Value("other", "No scenario", "len(scenarios) = 0"), plain)], len(stats)
    )


def _objects(stats: Statistics) -> Facet:
    members = [
        (Value(name, name, contains("[seen.category FOR seen IN objects]", name)), rows)
        for name, rows in rows_by_name(stats.table["categories"]).items()
    ]
    return any_of("object", "Object in view", members, len(stats))
