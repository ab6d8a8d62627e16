"""The predicted episodes with their labels, as arrays. Rows are in order of episode_id, so by video and time."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wildnav_data.longtail.columns import Categorical, categorical, points
from wildnav_data.longtail.predictions import Predictions
from wildnav_data.settings import Settings, resolve_settings
from wildnav_format.errors import UsageError
from wildnav_format.id_lists import find_episodes
from wildnav_format.snapshot import Snapshot

MINING_SPLIT, BENCHMARK_SPLIT = "mine", "tail_test"
PREDICT_BOTH = "Run `wildnav-model eval` with --split mine --split tail_test, and mine that."
_NAMES = ("video_id", "city", "split", "platform", "meta_action")
_OBJECT_FIELDS = [f"objects.list.element.{name}" for name in ("category", "position", "depth", "x_m", "y_m")]


@dataclass(frozen=True, slots=True)
class Objects:
    """The objects of all episodes, one episode's after another's, and nearest first."""

    row: np.ndarray
    category: Categorical
    position: Categorical
    depth: Categorical
    point_m: np.ndarray
    """x + iy."""


@dataclass(frozen=True, slots=True)
class Corpus:
    settings: Settings
    ids: pa.Array
    t: np.ndarray
    video_id: Categorical
    city: Categorical
    split: Categorical
    platform: Categorical
    meta_action: Categorical
    history: np.ndarray
    future: np.ndarray
    goal: np.ndarray
    """(rows, 1, 2), as the paths are (rows, 5, 2)."""
    pose_confidence: np.ndarray
    had_detector: np.ndarray
    objects: Objects
    waypoints: np.ndarray
    stated_action: pa.Array
    """The policy's meta-action; null where it names none."""
    ade: np.ndarray
    fde: np.ndarray
    """Both errors are NaN where either of them, or a waypoint, is not finite."""

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def is_scored(self) -> np.ndarray:
        return ~np.isnan(self.ade)


def join(snapshot: Snapshot, predictions: Predictions) -> tuple[Corpus, Corpus | None, list[str]]:
    """The mining set, the benchmark's episodes if any were predicted, and the predicted splits that are in neither.

    Refuses predictions that were not made for this dataset as it now is.
    """
    settings = resolve_settings(snapshot.description.settings if snapshot.description else {})
    if predictions.goal not in (None, settings.episodes.goal):
        raise UsageError(
            f"{predictions.location} was made with --goal {predictions.goal}, but the dataset now has --goal "
            f"{settings.episodes.goal}. Run `wildnav-model eval` on it again."
        )
    ids = predictions.table["episode_id"].combine_chunks()
    columns = [*_NAMES, "t", "history", "future", "goal", "pose_confidence", *_OBJECT_FIELDS]
    table, found = find_episodes(snapshot.shards(), ids, columns)
    if found.null_count:
        raise UsageError(
            f"{found.null_count:,} of the {len(ids):,} episodes in {predictions.location} are not in the dataset, such "
            f"as {ids.filter(found.is_null())[0].as_py()!r}. They were predicted on another dataset, or before this "
            "one was changed. Run `wildnav-model eval` on it again."
        )
    split = categorical(table["split"].take(found))
    others = [name for name in split.names if name != BENCHMARK_SPLIT]
    if not others:
        raise UsageError(
            f"{predictions.location} holds only {BENCHMARK_SPLIT}, which is kept for the benchmark and never mined. "
            + PREDICT_BOTH
        )
    mined = [MINING_SPLIT] if MINING_SPLIT in others else others

    def corpus_of(splits: list[str]) -> Corpus:
        is_in = split.map(splits.__contains__)
        own = replace(predictions, table=predictions.table.filter(is_in))
        return _corpus(settings, own, table, found.to_numpy()[is_in])

    mining_set = corpus_of(mined)
    if not mining_set.is_scored.any():
        raise UsageError(
            f"{predictions.location} has no finite ade and fde in {', '.join(mined)}. "
            "Check whether the policy has diverged."
        )
    held_out = corpus_of([BENCHMARK_SPLIT]) if BENCHMARK_SPLIT in split.names else None
    return mining_set, held_out, [name for name in others if name not in mined]


def _corpus(settings: Settings, predictions: Predictions, table: pa.Table, order: np.ndarray) -> Corpus:
    """`order` is each prediction's row in the table of labels."""
    predicted = predictions.table
    waypoints, errors = predictions.waypoints, np.array([predicted["ade"].to_numpy(), predicted["fde"].to_numpy()])
    errors[:, ~(np.isfinite(errors).all(axis=0) & np.isfinite(waypoints).all(axis=(1, 2)))] = np.nan
    labels: dict[str, Any] = {name: categorical(table[name].take(order)) for name in _NAMES}
    labels |= {name: table[name].to_numpy()[order] for name in ("t", "pose_confidence")}
    labels |= {name: points(table[name])[order] for name in ("history", "future", "goal")}
    return Corpus(
        settings=settings,
        ids=predicted["episode_id"].combine_chunks(),
        **labels,
        had_detector=table["objects"].is_valid().to_numpy()[order],
        objects=_objects(table["objects"], order),
        waypoints=waypoints,
        stated_action=predicted["meta_action"].combine_chunks(),
        ade=errors[0],
        fde=errors[1],
    )


def _objects(lists: pa.ChunkedArray, order: np.ndarray) -> Objects:
    counts = pc.list_value_length(lists).fill_null(0).to_numpy()
    starts, counts = (np.cumsum(counts) - counts)[order], counts[order]
    # Reordering the lists themselves would copy every string.
    taken = np.repeat(starts - (np.cumsum(counts) - counts), counts) + np.arange(counts.sum())
    fields = pc.list_flatten(lists)
    category, position, depth = (
        categorical(pc.struct_field(fields, name)).take(taken) for name in ("category", "position", "depth")
    )
    x_m, y_m = (pc.struct_field(fields, name).to_numpy().astype(np.float32)[taken] for name in ("x_m", "y_m"))
    return Objects(np.repeat(np.arange(len(order), dtype=np.int32), counts), category, position, depth, x_m + 1j * y_m)
