"""The facets that come from the dataset alone."""

from collections.abc import Callable, Sequence

import numpy as np
import pyarrow.compute as pc

from wildnav_data.report.census import Census
from wildnav_data.report.facets import (
    Facet,
    Value,
    any_of,
    binned,
    numbers_in,
    one_of,
    rows_by_name,
    scene_words,
    words,
)
from wildnav_data.report.sql import contains, equals
from wildnav_format.vocabulary import FUTURE_STEPS, META_ACTIONS, SCENARIOS, SPLITS


def label_facets(census: Census) -> list[Facet]:
    def measure(key: str, title: str, unit: str, measures: np.ndarray, expression: str) -> Facet:
        return binned(key, title, unit, measures, lambda condition: condition, expression)

    videos = [Value(video.video_id, video.source, equals("video_id", video.video_id)) for video in census.videos]
    return [
        _place(census, "city"),
        _place(census, "country"),
        one_of("video", "Video", videos, census.video_numbers),
        _named(census, "split", "Split", "split", SPLITS, label=str),
        _named(census, "action", "Meta-action", "meta_action", META_ACTIONS, label=scene_words),
        _named(census, "scale", "Source of the scale", "scale_source"),
        _named(census, "writer", "Rationale by", "rationale_source"),
        _scenarios(census),
        _objects(census),
        measure("speed", "Speed", "m/s", census["speed_mps"], _length("future[1]")),
        measure("shift", "Shift to the right", "m", -census["end_y_m"], f"-future[{FUTURE_STEPS}][2]::DOUBLE"),
        measure("goal", "Distance to the goal", "m", census["goal_m"], _length("goal")),
        measure("confidence", "Pose confidence", "", census["pose_confidence"], "pose_confidence"),
    ]


def _length(point: str) -> str:
    return f"sqrt({point}[1]::DOUBLE ** 2 + {point}[2]::DOUBLE ** 2)"


def _place(census: Census, column: str) -> Facet:
    """Those with most episodes come first."""
    episodes: dict[str, int] = {}
    for video, count in zip(census.videos, np.diff(census.starts), strict=True):
        if (name := getattr(video, column)) is not None:
            episodes[name] = episodes.get(name, 0) + count
    numbers = {name: n for n, name in enumerate(sorted(episodes, key=lambda name: (-episodes[name], name)))}
    by_video = np.array([numbers.get(getattr(video, column), -1) for video in census.videos], int)
    values = [Value(name, name, equals(column, name)) for name in numbers]
    return one_of(column, words(column), values, by_video[census.video_numbers])


def _named(
    census: Census, key: str, title: str, column: str, usual: Sequence[str] = (), label: Callable[[str], str] = words
) -> Facet:
    """The usual names are listed even where no episode has them."""
    found = set(pc.unique(census.table[column]).to_pylist()) - set(usual)
    names = [*usual, *sorted(found, key=lambda name: (name is None, name))]
    values = [Value(name or "none", label(name or "none"), equals(column, name)) for name in names]
    return one_of(key, title, values, numbers_in(names, census.table[column]))


def _scenarios(census: Census) -> Facet:
    found = dict.fromkeys(SCENARIOS, np.zeros(0, int)) | rows_by_name(census.table["scenarios"])
    members = [(Value(name, words(name), contains("scenarios", name)), rows) for name, rows in found.items()]
    plain = np.flatnonzero(pc.list_value_length(census.table["scenarios"]).to_numpy() == 0)
    return any_of(
        "scenario", "Scenario", [*members, (Value("other", "No scenario", "len(scenarios) = 0"), plain)], len(census)
    )


def _objects(census: Census) -> Facet:
    members = [
        (Value(name, name, contains("[seen.category FOR seen IN objects]", name)), rows)
        for name, rows in rows_by_name(census.table["categories"]).items()
    ]
    return any_of("object", "Object in view", members, len(census))
