"""What a dataset holds, read from dataset.json and the videos table. A video without a row there is unfinished."""

import contextlib
import json
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from wildnav_model.data.files import Folder
from wildnav_model.errors import RunError, UsageError
from wildnav_model.task import Task

FORMAT, FORMAT_VERSION = "wildnav", 1
HELD_OUT = ("val", "test", "tail_test")
"""The splits that nothing is trained on."""
READING_THREADS = 16
MOST_NAMED = 5
ROWS_AT_ONCE = 1024
"""A row group of episodes, as the factory writes them: about a megabyte of what a loader reads."""
KEPT_READS = 64


@dataclass(frozen=True, slots=True)
class TableFile:
    folder: Folder
    path: str
    rows: int
    bytes: int
    sha256: str

    @contextlib.contextmanager
    def open(self) -> Iterator[pq.ParquetFile]:
        try:
            with self.folder.parquet(self.path) as (parquet, size):
                if (size, parquet.metadata.num_rows) != (self.bytes, self.rows):
                    raise ValueError("it is not the file that its videos row describes")
                yield parquet
        except Exception as error:  # each store has its own errors for a lost connection
            raise RunError(
                f"{self.folder}/{self.path} cannot be read ({error}). If a build is changing the dataset, wait for it; "
                "otherwise run `wildnav verify`."
            ) from None

    def take(self, rows: Sequence[int], columns: Sequence[str]) -> pa.Table:
        """The rows ascend. Their neighbours are decoded with them, and kept, since they are often wanted next."""
        start, stop = rows[0] // ROWS_AT_ONCE * ROWS_AT_ONCE, (rows[-1] // ROWS_AT_ONCE + 1) * ROWS_AT_ONCE
        first_row, table = _row_groups(self, start, stop, tuple(columns))
        return table.take(np.asarray(rows) - first_row)


@lru_cache(maxsize=KEPT_READS)
def _row_groups(file: TableFile, start: int, stop: int, columns: tuple[str, ...]) -> tuple[int, pa.Table]:
    """Those that hold the rows from `start` to before `stop`, after the number of their first row."""
    with file.open() as parquet:
        sizes = [parquet.metadata.row_group(group).num_rows for group in range(parquet.num_row_groups)]
        starts = np.cumsum([0, *sizes[:-1]])
        first, last = np.searchsorted(starts, [start, stop - 1], side="right") - 1
        return starts[first], parquet.read_row_groups(range(first, last + 1), list(columns), use_threads=False)


@dataclass(frozen=True, slots=True)
class Shard:
    """One video's episodes in one split."""

    video_id: str
    split: str
    platform: str
    episodes: TableFile
    frames: TableFile


@dataclass(frozen=True, slots=True)
class Dataset:
    folder: Folder
    task: Task
    splits: tuple[str, ...]
    shards: tuple[Shard, ...]
    notes: tuple[str, ...]

    @classmethod
    def open(cls, location: str) -> "Dataset":
        folder = Folder.at(location)
        description = _description(folder)
        names = [name for name in folder.names("videos") if name.endswith(".parquet") and not name.startswith(".")]
        shards: list[Shard] = []
        old_labels, old_footage = [], []
        with ThreadPoolExecutor(READING_THREADS) as threads:
            for source, changed, own in threads.map(lambda name: _video(folder, name, description), names):
                shards += own
                if changed & {"episodes", "label_rules_version"}:
                    old_labels.append(source)
                elif changed:
                    old_footage.append(source)
        if old_labels:
            raise UsageError(
                f"In {folder}, these videos still have old goals, splits or label rules: {_named(old_labels)}. "
                "`wildnav build --out DATASET` relabels them."
            )
        note = f"In {folder}, these videos were built with other settings than the rest: {_named(old_footage)}."
        vocabularies = description["vocabularies"]
        task = Task(goal=description["settings"]["episodes"]["goal"], meta_actions=vocabularies["meta_actions"])
        return cls(folder, task, tuple(vocabularies["splits"]), tuple(shards), (note,) if old_footage else ())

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
        """`owner` names whatever has `task`."""
        if self.task.goal != task.goal:
            raise UsageError(
                f"{self.folder} has '{self.task.goal}' goals, but {owner} has '{task.goal}' goals. "
                f"`wildnav build --out DATASET --goal {task.goal} --reprocess` relabels it, without its videos."
            )
        if self.task.meta_actions != task.meta_actions:
            raise UsageError(f"{self.folder} has other meta-actions than {owner}. Build both with one wildnav.")


def _description(folder: Folder) -> dict[str, Any]:
    try:
        found = json.loads(folder.read("dataset.json"))
    except (FileNotFoundError, NotADirectoryError):
        raise UsageError(f"{folder} is not a dataset: it has no dataset.json. `wildnav build` makes one.") from None
    except Exception as error:  # each store has its own errors for a wrong key or address
        raise UsageError(f"{folder}/dataset.json cannot be read ({error}).") from None
    if not isinstance(found, dict) or found.get("format") != FORMAT:
        raise UsageError(f"{folder} is not a wildnav dataset. `wildnav build` and `wildnav import` make one.")
    if (version := found.get("format_version")) != FORMAT_VERSION:
        raise UsageError(f"{folder} has format version {version}, and this wildnav knows {FORMAT_VERSION}. Upgrade it.")
    return found


def _video(folder: Folder, name: str, description: dict[str, Any]) -> tuple[str, set[str], list[Shard]]:
    """Its source, the sections of settings in which it differs from the dataset, and its shards."""
    try:
        with folder.parquet(f"videos/{name}") as (parquet, _):
            columns = ["video_id", "source", "platform", "settings", "label_rules_version", "files"]
            (row,) = parquet.read(columns, use_threads=False).to_pylist()
    except Exception as error:  # each store has its own errors for a lost connection
        raise UsageError(f"{folder}/videos/{name} cannot be read ({error}). Run `wildnav verify`.") from None
    built = json.loads(row["settings"]) | {"label_rules_version": row["label_rules_version"]}
    wanted = description["settings"] | {"label_rules_version": description["label_rules_version"]}
    files = {file["path"]: TableFile(folder, **file) for file in row["files"]}
    shards = [
        Shard(row["video_id"], path.split("/")[1], row["platform"], file, files[f"frames/{name}"])
        for path, file in files.items()
        if path.startswith("episodes/")
    ]
    return row["source"], {key for key in wanted if _differs(built.get(key, wanted[key]), wanted[key])}, shards


def _differs(built: Any, wanted: Any) -> bool:
    """A setting that did not exist when the video was built is no difference."""
    if isinstance(built, dict) and isinstance(wanted, dict):
        return any(_differs(built[key], wanted[key]) for key in built.keys() & wanted.keys())
    return built != wanted


def _named(sources: list[str]) -> str:
    more = len(sources) - MOST_NAMED
    return ", ".join(sources[:MOST_NAMED]) + (f" and {more:,} more" if more > 0 else "")
