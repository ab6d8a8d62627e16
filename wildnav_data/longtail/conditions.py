"""Each episode's conditions: its scene tags, its scenarios and the nearest thing that moves, where they are known.

Unknown is kept apart from absent throughout. Released datasets, imports and renders lack tags or tracks, and that must
neither make their episodes rare nor show that the dataset lacks something.
"""

from collections.abc import Container, Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wildnav_data.episodes.geometry import THRESHOLDS
from wildnav_data.episodes.object_motion import MIN_MOVING_MPS
from wildnav_data.longtail.columns import Categorical
from wildnav_data.perceive.vocabulary import Vocabulary
from wildnav_format.errors import SourceError
from wildnav_format.folder import thread_map
from wildnav_format.scene_tags import TAG_VALUES, TAGS
from wildnav_format.snapshot import Shard, Snapshot
from wildnav_format.vocabulary import META_ACTIONS, Platform

UNKNOWN, ABSENT = -2, -1
"""The codes of a condition that has no value."""

SEEN_SCENARIOS = ("crowd", "close_person")
TRACKED_SCENARIOS = ("crossing", "following", "oncoming", "yielding")
MOVING = "moving"
NEAR_SHARE = 1 / 3
"""Of the platform's crossing distance, so 10 m for a walker."""
READERS = 4

_VIDEO_S = 2**32
_PREFIXES = {"place": "setting", **dict.fromkeys((*SEEN_SCENARIOS, *TRACKED_SCENARIOS), "scenario")}
"""The paper's features have `place:` for where an object is."""
_WORDS = {
    "time_of_day:day": "daylight",
    "weather:clear": "clear weather",
    "weather:overcast": "overcast sky",
    "surface:snow": "snow underfoot",
    "surface:road": "on the road",
    "surface:crosswalk": "on a crosswalk",
    "surface:unpaved": "unpaved ground",
    "surface:floor": "indoor floor",
    "scenario:close_person": "a person close by",
    "scenario:following": "following someone",
    "scenario:oncoming": "someone oncoming",
}
_COLUMNS = ["t", "meta_action", "scenarios", *TAGS, "object_tracks"]
_COLUMNS += [f"objects.list.element.{name}" for name in ("category", "distance_m")]


@dataclass(frozen=True, slots=True)
class Conditions:
    clock: np.ndarray
    """Seconds on one timeline, on which videos lie far apart."""
    columns: dict[str, Categorical]
    """By kind: the meta-action, a tag, a scenario or MOVING."""

    @property
    def video(self) -> np.ndarray:
        return self.clock // _VIDEO_S

    def take(self, rows: np.ndarray) -> "Conditions":
        return Conditions(self.clock[rows], {kind: column.take(rows) for kind, column in self.columns.items()})

    def at(self, video_id: Categorical, t: np.ndarray, videos: Sequence[str]) -> "Conditions":
        """Those of some episodes. `videos` are the snapshot's."""
        order, numbers = np.argsort(self.clock), {key: number for number, key in enumerate(videos)}
        return self.take(order[np.searchsorted(self.clock, _clock(video_id.map(numbers.get), t), sorter=order)])


def read_conditions(
    snapshot: Snapshot, shards: Sequence[Shard], mined: Container[str], vocabulary: Vocabulary
) -> Conditions:
    """A video that a build has replaced meanwhile is left out, unless it is `mined`."""
    names: dict[str, Sequence[str]] = {"action": META_ACTIONS, **TAG_VALUES}
    names |= {scenario: [scenario] for scenario in (*SEEN_SCENARIOS, *TRACKED_SCENARIOS)}
    names[MOVING] = [category.name for category in vocabulary if category.moves]
    numbers = {key: number for number, key in enumerate(snapshot.videos)}
    marks_crossings = any(category.marks_crossing for category in vocabulary)

    def read(shard: Shard) -> dict[str, np.ndarray]:
        try:
            table = shard.episodes.read(_COLUMNS)
        except SourceError:
            if shard.video_id in mined or not snapshot.has_changed(shard.video_id):
                raise
            return {}
        codes = {tag: _codes(table[tag], names[tag]) for tag in TAGS}
        codes |= _traffic(table, shard, names[MOVING], marks_crossings)
        codes["action"] = _codes(table["meta_action"], META_ACTIONS)
        return codes | {"clock": _clock(np.array(numbers[shard.video_id]), table["t"].to_numpy())}

    parts = list(filter(None, thread_map(read, shards, READERS)))
    joined = {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}
    return Conditions(joined["clock"], {kind: Categorical(list(own), joined[kind]) for kind, own in names.items()})


def feature_name(kind: str, value: str) -> str:
    return f"{_PREFIXES.get(kind, kind)}:{value}"


def in_words(feature: str) -> str:
    kind, _, value = feature.partition(":")
    return f"moving {value}" if kind == MOVING else _WORDS.get(feature, value)


def _clock(video: np.ndarray, t: np.ndarray) -> np.ndarray:
    return video.astype(np.int64) * _VIDEO_S + t


def _codes(texts: pa.ChunkedArray, names: Sequence[str]) -> np.ndarray:
    return pc.index_in(texts, pa.array(names, pa.string())).fill_null(UNKNOWN).to_numpy().astype(np.int16)


def _traffic(table: pa.Table, shard: Shard, movers: Sequence[str], marks_crossings: bool) -> dict[str, np.ndarray]:
    """The scenarios, and the category of the nearest object that surely moves."""
    objects, tracks, scenarios = (table[name].combine_chunks() for name in ("objects", "object_tracks", "scenarios"))
    was_detected = objects.is_valid().to_numpy(zero_copy_only=False)
    x_mps, y_mps, error_mps = (
        pc.struct_field(tracks.flatten(), f"velocity_{name}_mps").to_numpy(zero_copy_only=False)
        for name in ("x", "y", "error")
    )
    # An empty frame has an empty list of tracks even in a video that was never tracked.
    was_tracked = was_detected & (np.isfinite(x_mps).any() or not len(objects.flatten()))
    was_tracked &= tracks.is_valid().to_numpy(zero_copy_only=False)

    codes = {name: np.where(was_detected, ABSENT, UNKNOWN) for name in SEEN_SCENARIOS}
    codes |= {name: np.where(was_tracked, ABSENT, UNKNOWN) for name in (*TRACKED_SCENARIOS, MOVING)}
    if not marks_crossings:
        codes["crossing"][:] = UNKNOWN
    listed, rows = scenarios.flatten(), pc.list_parent_indices(scenarios).to_numpy()
    for name in (*SEEN_SCENARIOS, *TRACKED_SCENARIOS):
        codes[name][rows[pc.equal(listed, name).to_numpy(zero_copy_only=False)]] = 0

    seen = objects.filter(tracks.is_valid()).flatten()
    category, rows = _codes(pa.chunked_array([seen.field("category")]), movers), pc.list_parent_indices(tracks)
    is_near = (
        seen.field("distance_m").to_numpy(False) <= NEAR_SHARE * THRESHOLDS[cast(Platform, shard.platform)].crossing_m
    )
    moves = is_near & (category >= 0) & (np.hypot(x_mps, y_mps) - error_mps >= MIN_MOVING_MPS)
    rows, nearest = np.unique(rows.to_numpy()[moves], return_index=True)
    codes[MOVING][rows] = category[moves][nearest]
    return {kind: own.astype(np.int16) for kind, own in codes.items()}
