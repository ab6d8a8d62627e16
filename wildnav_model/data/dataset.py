"""A dataset as training and evaluation see it: its task, and sets of episodes that stay in their Parquet files."""

import hashlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wildnav_format.errors import UsageError
from wildnav_format.folder import Folder
from wildnav_format.id_lists import select_episodes
from wildnav_format.snapshot import Shard, Snapshot
from wildnav_format.vocabulary import FUTURE_STEPS, HISTORY_STEPS
from wildnav_model.task import Task

HELD_OUT = ("val", "test", "tail_test")
"""The splits that nothing is trained on."""
EPISODES_PER_HOUR = 3600
OVERLAP_S = HISTORY_STEPS + FUTURE_STEPS - 1
"""Two episodes share a frame if they are at most this far apart."""


@dataclass(frozen=True, slots=True)
class Dataset:
    """It holds no records and no connection, so that the first rank can send it to the others."""

    folder: Folder
    task: Task
    splits: tuple[str, ...]
    shards: tuple[Shard, ...]
    notes: tuple[str, ...]

    @classmethod
    def open(cls, location: str) -> "Dataset":
        snapshot = Snapshot.open(location)
        if (description := snapshot.description) is None:
            raise UsageError(f"{snapshot.folder} has no video yet. Run its `wildnav build` again.")
        snapshot.check_labels()
        vocabularies = description.vocabularies
        task = Task(goal=description.settings["episodes"]["goal"], meta_actions=tuple(vocabularies["meta_actions"]))
        splits = tuple(vocabularies["splits"])
        return cls(snapshot.folder, task, splits, tuple(snapshot.shards()), tuple(snapshot.notes()))

    def in_splits(self, *splits: str) -> list[Shard]:
        return [shard for shard in self.shards if shard.split in splits]

    def require(self, split: str) -> list[Shard]:
        if shards := self.in_splits(split):
            return shards
        sizes = {name: sum(shard.episodes.rows for shard in self.in_splits(name)) for name in self.splits}
        held = ", ".join(f"{name} has {size:,}" for name, size in sizes.items() if size) or "nor has any other"
        raise UsageError(
            f"The {split} split of {self.folder} has no episodes ({held}). Add video with "
            f"`wildnav build VIDEO --out DATASET --split {split}`: one under two minutes lies wholly in one split."
        )

    def check_task(self, task: Task, owner: str) -> None:
        """Refuses a dataset with other goals or meta-actions than `task`, which belongs to `owner`."""
        if self.task.goal != task.goal:
            raise UsageError(
                f"{self.folder} has '{self.task.goal}' goals, but {owner} has '{task.goal}' goals. "
                f"`wildnav build --out DATASET --goal {task.goal} --reprocess` relabels it, without its videos."
            )
        if self.task.meta_actions != task.meta_actions:
            raise UsageError(f"{self.folder} has other meta-actions than {owner}. Build both with one wildnav.")


@dataclass(frozen=True, slots=True)
class Part:
    """Some rows of one shard."""

    shard: Shard
    rows: Sequence[int]
    """Ascending; a range where it can be, so that memory does not grow with the episodes."""

    def read(self, columns: Sequence[str]) -> pa.Table:
        return self.shard.episodes.take(self.rows, columns)


class Episodes:
    """A sequence of episodes, indexed from 0."""

    def __init__(self, parts: Iterable[Part]) -> None:
        self.parts = [part for part in parts if len(part.rows)]
        self._starts = np.cumsum([0, *(len(part.rows) for part in self.parts)])

    @classmethod
    def of(cls, shards: Iterable[Shard]) -> "Episodes":
        return cls(Part(shard, range(shard.episodes.rows)) for shard in shards)

    def __len__(self) -> int:
        return int(self._starts[-1])

    def between(self, start: int, stop: int) -> "Episodes":
        first, end = np.searchsorted(self._starts, [start + 1, stop])
        return Episodes(
            Part(part.shard, part.rows[max(start - begins, 0) : stop - begins])
            for part, begins in zip(self.parts[first - 1 : end], self._starts[first - 1 : end].tolist(), strict=False)
        )

    def spread(self, count: int, run: int) -> "Episodes":
        """Selects about `count` episodes, in evenly spaced runs, since neighbours share their images."""
        if len(self) <= count:
            return self
        starts = np.linspace(0, len(self), -(-count // run), endpoint=False).astype(int).tolist()
        return Episodes(part for start in starts for part in self.between(start, start + min(run, count)).parts)

    def tables(self, *columns: str) -> Iterator[tuple[Part, pa.Table]]:
        return ((part, part.read(columns)) for part in self.parts)

    def digest(self) -> str:
        digest = hashlib.sha256()
        for part in self.parts:
            digest.update(part.shard.identity.encode())
            digest.update(np.asarray(part.rows, "<i8").tobytes())
        return digest.hexdigest()


def points(column: pa.ChunkedArray | pa.Array, *shape: int) -> np.ndarray:
    """Converts a column of points, or of paths of one length, to an array (rows, *shape)."""
    for _ in shape:
        column = pc.list_flatten(column)
    return column.to_numpy(zero_copy_only=False).astype(np.float32).reshape(-1, *shape)


def with_ids(shards: Iterable[Shard], ids: Collection[str], origin: str) -> Episodes:
    """Selects episodes by id, all of which must exist. `origin` names the list in an error."""
    return Episodes(Part(*selected) for selected in select_episodes(shards, ids, origin))


def first_hours(episodes: Episodes, hours: float) -> Episodes:
    """Selects whole videos in a fixed random order, so that subsets are nested."""
    parts = sorted(episodes.parts, key=lambda part: hashlib.sha256(part.shard.video_id.encode()).digest())
    return Episodes(parts).between(0, max(round(hours * EPISODES_PER_HOUR), 1))


def trained_intervals(sets: Iterable[Episodes]) -> str:
    """Returns a line for each interval of overlapping episodes: its video, and its first and last `t`."""
    lines = []
    for episodes in sets:
        for part, table in episodes.tables("t"):
            t = table["t"].to_numpy()
            runs = np.split(t, np.flatnonzero(np.diff(t) > OVERLAP_S) + 1)
            lines += [f"{part.shard.video_id} {run[0]} {run[-1]}\n" for run in runs]
    return "".join(lines)


def first_leaked_episode(episodes: Episodes, lines: Path) -> str | None:
    """Finds an episode that shares a frame with `trained_intervals`. Datasets may split one video differently."""
    runs = defaultdict(list)
    for video_id, first, last in map(str.split, lines.read_text("ascii").splitlines()):
        runs[video_id].append((int(first) - OVERLAP_S, int(last) + OVERLAP_S))
    for part, table in Episodes(p for p in episodes.parts if p.shard.video_id in runs).tables("episode_id", "t"):
        t, (starts, ends) = table["t"].to_numpy()[:, None], np.transpose(runs[part.shard.video_id])
        if len(shared := np.flatnonzero(((starts <= t) & (t <= ends)).any(axis=1))):
            return table["episode_id"][shared[0]].as_py()
    return None
