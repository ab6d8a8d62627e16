"""Per-episode statistics of a dataset, from which the report makes all counts. An episode is known by its row here."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wildnav_format.errors import UsageError
from wildnav_format.scene_tags import TAGS
from wildnav_format.schema import EPISODES, VideoRecord
from wildnav_format.snapshot import Snapshot
from wildnav_format.vocabulary import FUTURE_STEPS

NAMES = ["split", "meta_action", "scale_source", "rationale_source", *TAGS]
COPIED = ["episode_id", "t", "pose_confidence", "scenarios"]


@dataclass(frozen=True, slots=True)
class Statistics:
    snapshot: Snapshot
    videos: list[VideoRecord]
    """In order of source."""
    table: pa.Table
    """Video by video, in the order of their files."""
    starts: np.ndarray
    """Each video's first row, and the end of the last."""

    def __len__(self) -> int:
        return len(self.table)

    def __getitem__(self, column: str) -> np.ndarray:
        return self.table[column].to_numpy()

    @property
    def video_numbers(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.videos)), np.diff(self.starts))

    def rows_of(self, ids: pa.ChunkedArray) -> np.ndarray:
        """The row of each id, or -1 for an episode that the dataset lacks."""
        return pc.index_in(ids, self.table["episode_id"].combine_chunks()).fill_null(-1).to_numpy()

    def rows_of_own(self, ids: pa.ChunkedArray, where: str, remedy: str) -> np.ndarray:
        """Like `rows_of`, but refuses ids from another dataset. Only those of removed videos may be missing."""
        rows = self.rows_of(ids)
        missing = ids.filter(pa.array(rows < 0))
        videos = pc.replace_substring_regex(missing, r"-\d+$", "")
        foreign = missing.filter(pa.array(numbers_in(sorted(self.snapshot.dataset.removed_ids()), videos) < 0))
        if len(foreign):
            raise UsageError(
                f"{where} is from another dataset: this one lacks {len(foreign):,} of its {len(ids):,} episodes, "
                f"such as {foreign[0]}. {remedy}"
            )
        return rows

    def scatter(self, rows: np.ndarray, values: np.ndarray, fill: float) -> np.ndarray:
        """Put another file's column in the order of these rows."""
        column = np.full(len(self), fill)
        column[rows[rows >= 0]] = values[rows >= 0]
        return column


def read_statistics(snapshot: Snapshot) -> Statistics:
    videos = sorted(snapshot.videos.values(), key=lambda record: (record.source, record.video_id))
    columns = [*COPIED, *NAMES, "future", "goal", "objects.list.element.category"]

    def read(video: VideoRecord) -> pa.Table:
        tables = [file.read(columns) for file in snapshot.files(video.video_id, "episodes")]
        return _episode_statistics(pa.concat_tables(tables) if tables else EPISODES.empty_table())

    tables = snapshot.folder.map(read, videos)
    table = pa.concat_tables([_episode_statistics(EPISODES.empty_table()), *tables]).combine_chunks()
    return Statistics(snapshot, videos, table, np.cumsum([0, *map(len, tables)]))


def numbers_in(names: Sequence[str | None], column: pa.Array | pa.ChunkedArray) -> np.ndarray:
    """Each entry's place among `names`, or -1."""
    return pc.index_in(column, pa.array(names, pa.string())).fill_null(-1).to_numpy()


def as_numbers(lists: pa.ChunkedArray, *shape: int) -> np.ndarray:
    """Nested lists as an array, in double precision as the queries compute."""
    return pc.list_flatten(lists, recursive=True).to_numpy().astype(float).reshape(-1, *shape)


def _episode_statistics(episodes: pa.Table) -> pa.Table:
    future, goal = as_numbers(episodes["future"], FUTURE_STEPS, 2), as_numbers(episodes["goal"], 2)
    objects = episodes["objects"].combine_chunks()
    categories = objects.values.field("category").dictionary_encode()
    return pa.table(
        {
            **{name: episodes[name] for name in COPIED},
            **{name: episodes[name].dictionary_encode() for name in NAMES},
            "categories": pa.ListArray.from_arrays(objects.offsets, categories),
            "is_detected": objects.is_valid(),
            "speed_mps": np.sqrt((future[:, 0] ** 2).sum(axis=1)),
            "goal_m": np.sqrt((goal**2).sum(axis=1)),
            "end_x_m": future[:, -1, 0],
            "end_y_m": future[:, -1, 1],
        }
    )
