"""The predicted episodes with their labels, as arrays. Rows are in order of episode_id, so by video and time."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from wildnav_data.dataset.layout import Dataset
from wildnav_data.errors import UsageError
from wildnav_data.longtail.columns import Coded, coded, points
from wildnav_data.longtail.predictions import Predictions
from wildnav_data.settings import Settings, resolve_settings
from wildnav_data.storage import at_once

_NAMES = ("video_id", "city", "split", "platform", "meta_action")
_OBJECT_FIELDS = [f"objects.list.element.{name}" for name in ("category", "position", "depth", "x_m", "y_m")]


@dataclass(frozen=True, slots=True)
class Objects:
    """Those of all episodes, one episode's after another's, and nearest first."""

    row: np.ndarray
    category: Coded
    position: Coded
    depth: Coded
    point_m: np.ndarray
    """x + iy."""


@dataclass(frozen=True, slots=True)
class Corpus:
    settings: Settings
    ids: pa.Array
    t: np.ndarray
    video_id: Coded
    city: Coded
    split: Coded
    platform: Coded
    meta_action: Coded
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


def join(dataset: Dataset, predictions: Predictions) -> Corpus:
    """Refuses predictions that were not made for this dataset as it now is."""
    description = dataset.description()
    settings = resolve_settings(description.settings if description else {})
    if predictions.goal not in (None, settings.episodes.goal):
        raise UsageError(
            f"{predictions.location} was made with --goal {predictions.goal}, but the dataset now has --goal "
            f"{settings.episodes.goal}. Run `wildnav-model eval` on it again."
        )
    given = predictions.table
    ids = given["episode_id"].combine_chunks()
    columns = [*_NAMES, "t", "history", "future", "goal", "pose_confidence", *_OBJECT_FIELDS]
    table, found = find_episodes(dataset, ids, columns)
    if found.null_count:
        raise UsageError(
            f"{found.null_count:,} of the {len(ids):,} episodes in {predictions.location} are not in the dataset, such "
            f"as {ids.filter(found.is_null())[0].as_py()!r}. They were predicted on another dataset, or before this "
            "one was changed. Run `wildnav-model eval` on it again."
        )
    order = found.to_numpy()
    waypoints, errors = predictions.waypoints, np.array([given["ade"].to_numpy(), given["fde"].to_numpy()])
    errors[:, ~(np.isfinite(errors).all(axis=0) & np.isfinite(waypoints).all(axis=(1, 2)))] = np.nan
    if np.isnan(errors).all():
        raise UsageError(f"{predictions.location} has no finite ade and fde. Check whether the policy has diverged.")
    labels: dict[str, Any] = {name: coded(table[name].take(order)) for name in _NAMES}
    labels |= {name: table[name].to_numpy()[order] for name in ("t", "pose_confidence")}
    labels |= {name: points(table[name])[order] for name in ("history", "future", "goal")}
    return Corpus(
        settings=settings,
        ids=ids,
        **labels,
        had_detector=table["objects"].is_valid().to_numpy()[order],
        objects=_objects(table["objects"], order),
        waypoints=waypoints,
        stated_action=given["meta_action"].combine_chunks(),
        ade=errors[0],
        fde=errors[1],
    )


def find_episodes(dataset: Dataset, ids: pa.Array, columns: list[str]) -> tuple[pa.Table, pa.Array]:
    """The files that hold any of the episodes, as one table, and the row of each id in it (null if it has none)."""
    wanted = frozenset(ids.to_numpy(zero_copy_only=False))

    def read(path: str) -> pa.Table | None:
        with dataset.store.open(path) as file:
            try:
                parquet = pq.ParquetFile(file, pre_buffer=False)
                if wanted.isdisjoint(parquet.read(["episode_id"], use_threads=False)[0].to_numpy()):
                    return None
                return parquet.read(["episode_id", *columns], use_threads=False)
            except (pa.ArrowException, OSError) as error:
                raise UsageError(
                    f"{dataset.store.root}/{path} cannot be read ({error}). Run `wildnav verify`."
                ) from None

    paths = [path for path in dataset.files() if path.startswith("episodes/")]
    tables = [table for table in at_once(read, paths) if table is not None]
    if not tables:
        return pa.table({}), pa.nulls(len(ids), pa.int32())
    table = pa.concat_tables(tables)
    return table, pc.index_in(ids, table["episode_id"].combine_chunks())


def _objects(lists: pa.ChunkedArray, order: np.ndarray) -> Objects:
    counts = pc.list_value_length(lists).fill_null(0).to_numpy()
    starts, counts = (np.cumsum(counts) - counts)[order], counts[order]
    # Reordering the lists themselves would copy every string.
    taken = np.repeat(starts - (np.cumsum(counts) - counts), counts) + np.arange(counts.sum())
    fields = pc.list_flatten(lists)
    category, position, depth = (
        coded(pc.struct_field(fields, name)).take(taken) for name in ("category", "position", "depth")
    )
    x_m, y_m = (pc.struct_field(fields, name).to_numpy().astype(np.float32)[taken] for name in ("x_m", "y_m"))
    return Objects(np.repeat(np.arange(len(order), dtype=np.int32), counts), category, position, depth, x_m + 1j * y_m)
