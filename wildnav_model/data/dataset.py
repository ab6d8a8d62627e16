"""What a dataset holds, read from dataset.json and the videos table, and its files as they were published.

wildnav_data/dataset/reading.py follows the same rules.
"""

import contextlib
import json
import re
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from wildnav_format.errors import RunError, UsageError
from wildnav_model.data.files import Folder
from wildnav_model.task import Task

FORMAT, FORMAT_VERSION = "wildnav", 1
HELD_OUT = ("val", "test", "tail_test")
"""The splits that nothing is trained on."""
READING_THREADS = 16
MAX_NAMED = 5
ROWS_AT_ONCE = 1024
"""A row group of episodes, as the factory writes them: about a megabyte of what a loader reads."""
KEPT_READS = 64
LFS_POINTER = b"version https://git-lfs.github.com/spec/"
MAX_POINTER_BYTES = 200
_TABLE_FILE = re.compile(r"[0-9a-f]{16}\.parquet")
_CARD_ROW = re.compile(r"^\| (?:[^|\\\n]|\\.)* \| ([0-9a-f]{16}) \|", re.MULTILINE)

Row = dict[str, Any]

_checked_versions: dict[tuple["TableFile", bool], str] = {}
"""The version of each file that this process has checked, in part or whole."""


@dataclass(frozen=True, slots=True)
class TableFile:
    folder: Folder
    path: str
    rows: int
    bytes: int
    sha256: str

    @contextlib.contextmanager
    def open(self, in_part: bool = False) -> Iterator[pq.ParquetFile]:
        """Raises RunError rather than give a byte that has changed since it was published.

        The whole is hashed, once, unless it is wanted only `in_part` and has checksums of its own.
        """
        try:
            with self.folder.parquet(self.path) as (parquet, opened):
                if (opened.size, parquet.metadata.num_rows) != (self.bytes, self.rows):
                    raise ValueError("it is not the file that its videos row describes")
                if _checked_versions.get((self, in_part)) != opened.version:
                    will_do = in_part and opened.checks_itself(parquet.metadata.serialized_size)
                    if not will_do and opened.sha256() != self.sha256:
                        raise ValueError("it is damaged, or has changed since it was published")
                    _checked_versions[self, in_part] = opened.version
                yield parquet
        except Exception as error:  # each store has its own errors for a lost connection
            raise RunError(
                f"{self.folder}/{self.path} cannot be read ({str(error).strip()}). "
                "If a build is changing the dataset, wait for it; otherwise run `wildnav verify`."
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
        rows, left_out = _published(folder)
        shards: list[Shard] = []
        old_labels, old_footage = [], []
        for row in rows:
            shards += _shards(folder, row)
            changed = _changed_settings(row, description)
            if changed & {"episodes", "label_rules_version"}:
                old_labels.append(row["source"])
            elif changed:
                old_footage.append(row["source"])
        if old_labels:
            raise UsageError(
                f"In {folder}, these videos still have old goals, splits or label rules: {_named(old_labels)}. "
                "`wildnav build --out DATASET` relabels them."
            )
        noted = {
            "were built with other settings than the rest": old_footage,
            "are being published or removed, and are left out": left_out,
        }
        notes = tuple(f"In {folder}, these videos {what}: {_named(names)}." for what, names in noted.items() if names)
        vocabularies = description["vocabularies"]
        task = Task(goal=description["settings"]["episodes"]["goal"], meta_actions=vocabularies["meta_actions"])
        return cls(folder, task, tuple(vocabularies["splits"]), tuple(shards), notes)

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
        found = json.loads(_read_content(folder, "dataset.json"))
    except (FileNotFoundError, NotADirectoryError):
        raise UsageError(f"{folder} is not a dataset: it has no dataset.json. `wildnav build` makes one.") from None
    except UsageError:
        raise
    except Exception as error:  # each store has its own errors for a wrong key or address
        raise UsageError(f"{folder}/dataset.json cannot be read ({error}).") from None
    if not isinstance(found, dict) or found.get("format") != FORMAT:
        raise UsageError(f"{folder} is not a wildnav dataset. `wildnav build` and `wildnav import` make one.")
    if (version := found.get("format_version")) != FORMAT_VERSION:
        raise UsageError(f"{folder} has format version {version}, and this wildnav knows {FORMAT_VERSION}. Upgrade it.")
    return found


def _read_content(folder: Folder, path: str) -> bytes:
    if (data := folder.read(path)).startswith(LFS_POINTER):
        raise UsageError(
            f"{folder} was cloned without its data: {path} is only a Git LFS pointer. "
            "Install Git LFS, and run `git lfs pull` in the clone."
        )
    return data


def _published(folder: Folder) -> tuple[list[Row], list[str]]:
    """The rows of the whole videos, and the ids of those that a run is changing. Refuses a dataset that lacks files."""
    sizes: dict[str, dict[str, int]] = defaultdict(dict)
    # Nothing but the card can tell of a video that has lost all its files.
    with contextlib.suppress(FileNotFoundError):
        sizes.update({key: {} for key in _CARD_ROW.findall(folder.read("README.md").decode(errors="replace"))})
    tables = [*(f"episodes/{split}" for split in folder.sizes("episodes")), "frames", "spans", "videos"]
    for table in tables:
        for name, size in folder.sizes(table).items():
            if _TABLE_FILE.fullmatch(name):
                sizes[name.removesuffix(".parquet")][f"{table}/{name}"] = size
                if size <= MAX_POINTER_BYTES:
                    _read_content(folder, f"{table}/{name}")
    removed = folder.sizes("removed")

    def look(video_id: str) -> Row | None:
        if f"{video_id}.txt" in removed:
            return None
        row = _row(folder, video_id)
        if not _missing(video_id, row, sizes[video_id]):
            return row
        # The listings were not made at one moment, so a build may have passed between them.
        if _is_changing(folder, video_id):
            return None
        row, paths = _row(folder, video_id), (f"{table}/{video_id}.parquet" for table in tables)
        paths = (file["path"] for file in row["files"]) if row else paths
        now = {path: size for path in paths if (size := folder.size(path)) is not None}
        if not (fault := _missing(video_id, row, now)):
            return row
        if _is_changing(folder, video_id) or _row(folder, video_id) != row:
            return None
        raise UsageError(f"{folder} is incomplete, as if copied in part: {fault}.")

    ids = sorted(sizes)
    with ThreadPoolExecutor(READING_THREADS) as threads:
        rows = dict(zip(ids, threads.map(look, ids), strict=True))
    return [row for row in rows.values() if row], [key for key, row in rows.items() if not row and sizes[key]]


def _row(folder: Folder, video_id: str) -> Row | None:
    try:
        with folder.parquet(f"videos/{video_id}.parquet") as (parquet, _):
            columns = ["video_id", "source", "platform", "settings", "label_rules_version", "files"]
            (row,) = parquet.read(columns, use_threads=False).to_pylist()
    except FileNotFoundError:
        return None
    except Exception as error:  # each store has its own errors for a lost connection
        raise UsageError(
            f"{folder}/videos/{video_id}.parquet cannot be read ({error}). Run `wildnav verify`."
        ) from None
    # Thousands of rows carry the same text.
    return row | {"settings": sys.intern(row["settings"])}


def _missing(video_id: str, row: Row | None, sizes: dict[str, int]) -> str | None:
    """What the video lacks, and the remedy."""
    remedy = f"Copy it again, or build that video again, or leave it out by `wildnav remove DATASET {video_id}`"
    if row is None and not sizes:
        return (
            f"every file of the video {video_id}, which README.md lists, is missing. Copy the dataset again, or go on "
            "without that video after `wildnav build --out DATASET`, which rewrites README.md"
        )
    if row is None:
        return f"videos/{video_id}.parquet is missing. {remedy}"
    for file in row["files"]:
        if (size := sizes.get(file["path"])) != file["bytes"]:
            fault = "is missing" if size is None else f"has {size:,} bytes, where {file['bytes']:,} were published"
            return f"{file['path']} {fault}. {remedy}"
    return None


def _is_changing(folder: Folder, video_id: str) -> bool:
    """Whether a run is publishing or removing it, or was when it died. Only then may it lack its videos row."""
    staged = folder.sizes(f".staging/{video_id}")
    return any(name.endswith("videos") for name in staged) or folder.size(f"removed/{video_id}.txt") is not None


def _shards(folder: Folder, row: Row) -> list[Shard]:
    files = {file["path"]: TableFile(folder, **file) for file in row["files"]}
    return [
        Shard(row["video_id"], path.split("/")[1], row["platform"], file, files[f"frames/{row['video_id']}.parquet"])
        for path, file in files.items()
        if path.startswith("episodes/")
    ]


def _changed_settings(row: Row, description: dict[str, Any]) -> set[str]:
    """The sections in which a video differs from the dataset."""
    built = json.loads(row["settings"]) | {"label_rules_version": row["label_rules_version"]}
    wanted = description["settings"] | {"label_rules_version": description["label_rules_version"]}
    return {key for key in wanted if _differs(built.get(key, wanted[key]), wanted[key])}


def _differs(built: Any, wanted: Any) -> bool:
    """A setting that did not exist when the video was built is no difference."""
    if isinstance(built, dict) and isinstance(wanted, dict):
        return any(_differs(built[key], wanted[key]) for key in built.keys() & wanted.keys())
    return built != wanted


def _named(sources: list[str]) -> str:
    more = len(sources) - MAX_NAMED
    return ", ".join(sources[:MAX_NAMED]) + (f" and {more:,} more" if more > 0 else "")
