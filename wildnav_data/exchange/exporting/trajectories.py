"""A video's episodes as the unbroken runs of pictures and poses that other projects train on."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import groupby, islice

import numpy as np

from wildnav_data.dataset.layout import Dataset, table_path
from wildnav_data.dataset.parquet import read_rows
from wildnav_data.dataset.schema import Row, VideoRecord
from wildnav_data.episodes.cutting import episode_id
from wildnav_data.episodes.vocabulary import FUTURE_STEPS, HISTORY_STEPS
from wildnav_data.errors import SourceError


@dataclass(frozen=True, slots=True)
class Trajectory:
    """One stretch, at 1 Hz. It lies in one split."""

    name: str
    """Has the form of an episode's id, so that adding a picture's index to its number gives that picture's."""
    split: str
    start_s: int
    positions: np.ndarray
    yaw: np.ndarray
    episodes: list[Row]
    jpegs: Iterator[bytes]
    """To be used up before the next trajectory is taken."""

    @property
    def mean_step_m(self) -> float:
        return float(np.linalg.norm(np.diff(self.positions, axis=0), axis=1).mean())


def trajectories(dataset: Dataset, record: VideoRecord, splits: Collection[str]) -> Iterator[Trajectory]:
    def rows(table: str, split: str | None = None, without: str | None = None) -> Iterator[Row]:
        with dataset.store.open(table_path(table, record.video_id, split)) as file:
            yield from read_rows(file, without)

    own_splits = record.episodes_by_split.keys() & splits
    wanted = ("episode_id", "t", "split", "history", "future", "goal", "arrived", "scenarios")
    episodes = sorted(
        ({name: row[name] for name in wanted} for split in own_splits for row in rows("episodes", split, "objects")),
        key=lambda row: row["t"],
    )
    poses = {row["t"]: (row["x"], row["y"], row["yaw"]) for row in rows("frames", without="image")}
    frames = rows("frames")
    # Episodes of one stretch follow each other by a second, and those of two stretches by ten or more.
    for _, numbered in groupby(enumerate(episodes), lambda pair: pair[1]["t"] - pair[0]):
        own = [episode for _, episode in numbered]
        seconds = range(own[0]["t"] - HISTORY_STEPS + 1, own[-1]["t"] + FUTURE_STEPS + 1)
        if poses.keys() & seconds != set(seconds):
            raise SourceError("its episodes lack frames")
        path = np.array([poses[t] for t in seconds])
        name = episode_id(record.video_id, seconds.start)
        yield Trajectory(name, own[0]["split"], seconds.start, path[:, :2], path[:, 2], own, _jpegs(frames, seconds))


def _jpegs(frames: Iterator[Row], seconds: range) -> Iterator[bytes]:
    return islice((frame["image"]["bytes"] for frame in frames if frame["t"] in seconds), len(seconds))
