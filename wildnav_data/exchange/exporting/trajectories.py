"""A video's episodes as the unbroken runs of images and poses that other projects train on."""

from collections.abc import Collection, Iterator
from dataclasses import astuple, dataclass
from itertools import groupby, islice
from pathlib import Path
from typing import Protocol

import numpy as np

from wildnav_data.episodes.cutting import episode_id
from wildnav_format.errors import SourceError
from wildnav_format.parquet import rows_of
from wildnav_format.schema import Row, VideoRecord
from wildnav_format.snapshot import Snapshot
from wildnav_format.vocabulary import FUTURE_STEPS, HISTORY_STEPS


@dataclass(frozen=True, slots=True)
class Trajectory:
    """One stretch, at 1 Hz. It lies in one split."""

    name: str
    """Has the form of an episode's id: adding an image's index to its number gives the id of that second's episode."""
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


def trajectories(snapshot: Snapshot, record: VideoRecord, splits: Collection[str]) -> Iterator[Trajectory]:
    wanted = ("episode_id", "t", "split", "history", "future", "goal", "arrived", "scenarios")
    episodes = []
    for file in (file for split in set(splits) for file in snapshot.files(record.video_id, f"episodes/{split}")):
        with file.open() as parquet:
            episodes += [{name: row[name] for name in wanted} for row in rows_of(parquet, without="objects")]
    episodes.sort(key=lambda row: row["t"])
    with snapshot.files(record.video_id, "frames")[0].open() as parquet:
        poses = {row["t"]: (row["x"], row["y"], row["yaw"]) for row in rows_of(parquet, without="image")}
        frames = rows_of(parquet)
        # Episodes of one stretch follow each other by a second, and those of two stretches by ten or more.
        for _, numbered in groupby(enumerate(episodes), lambda pair: pair[1]["t"] - pair[0]):
            own = [episode for _, episode in numbered]
            seconds = range(own[0]["t"] - HISTORY_STEPS + 1, own[-1]["t"] + FUTURE_STEPS + 1)
            if poses.keys() & seconds != set(seconds):
                raise SourceError(f"The episodes of {record.source} lack frames. Run `wildnav verify`.")
            path = np.array([poses[t] for t in seconds])
            name, jpegs = episode_id(record.video_id, seconds.start), _jpegs(frames, seconds)
            yield Trajectory(name, own[0]["split"], seconds.start, path[:, :2], path[:, 2], own, jpegs)


def _jpegs(frames: Iterator[Row], seconds: range) -> Iterator[bytes]:
    return islice((frame["image"]["bytes"] for frame in frames if frame["t"] in seconds), len(seconds))


@dataclass(frozen=True, slots=True)
class Totals:
    """The size of one exported split."""

    trajectories: int = 0
    episodes: int = 0
    steps: int = 0
    length_m: float = 0.0

    def __add__(self, other: "Totals") -> "Totals":
        return Totals(*(mine + theirs for mine, theirs in zip(astuple(self), astuple(other), strict=True)))


class Layout(Protocol):
    """An export format. It writes to the staging `folder`, whose content moves to `home` at the end."""

    def write(self, trajectory: Trajectory, folder: Path, home: Path) -> dict[str, str]:
        """Writes the trajectory's own files, in any thread. Returns text to add to files that all share, by name."""

    def settings(self, totals: dict[str, Totals], home: Path) -> dict[str, dict]:
        """What to put in the other project's configuration, as YAML files by name."""
