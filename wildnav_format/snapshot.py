"""What a dataset holds at one moment, and its files as they were published. Every command reads through this.

`Snapshot.open` is the one place that interprets a dataset's location, and `Snapshot.shards` the one that lists its
episodes.
"""

import contextlib
import os
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import BinaryIO, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from wildnav_format.dataset import CARD, DatasetReader, table_path
from wildnav_format.description import Description
from wildnav_format.errors import FileChanged, SourceError, UsageError, is_disk_full, store_errors_as_usage
from wildnav_format.folder import Folder, sha256, thread_map
from wildnav_format.format_1 import migrated_from, open_any_format
from wildnav_format.parquet import ROWS_PER_GROUP, group_starts, has_sound_checksums
from wildnav_format.remote import FileVersion, RemoteFile
from wildnav_format.schema import TABLES, TableFile, VideoRecord, custom_table

T = TypeVar("T")

MAX_NAMED = 5
CACHED_READS = 64
"""Of row groups of episodes, each about a megabyte of what a loader reads."""

_checked_versions: dict[tuple["PublishedFile", bool], FileVersion] = {}
"""The version of each file that this process has checked, in part or whole."""


@dataclass(frozen=True, slots=True)
class PublishedFile:
    """A table's file, with what its video's record says of it."""

    folder: Folder
    path: str
    rows: int
    bytes: int
    sha256: str
    migrated_from: str | None = None

    @classmethod
    def of(cls, folder: Folder, file: TableFile) -> "PublishedFile":
        return cls(folder, file.path, file.rows, file.bytes, file.sha256, file.migrated_from)

    @contextlib.contextmanager
    def open(self, in_part: bool = False) -> Iterator[pq.ParquetFile]:
        """Opens it, and raises SourceError rather than give a byte that has changed since it was published.

        The whole is hashed, once in each process, unless it is wanted only `in_part` and has checksums of its own.
        A file that was migrated meanwhile has the same rows, and serves.
        """
        checked = _checked_versions.get((self, in_part))
        try:
            with self.folder.open(self.path, in_ranges=in_part or bool(checked)) as file:
                if (version := _version_of(file)) != checked:
                    is_sound = (in_part and has_sound_checksums(file)) or sha256(file) == self.sha256
                    if not (is_sound and version.size == self.bytes) and migrated_from(file) != self.sha256:
                        raise OSError("it is damaged, or has changed since it was published")
                    _checked_versions[self, in_part] = version
                parquet = open_any_format(file)
                if parquet.metadata.num_rows != self.rows:
                    raise OSError("it is not the file that its videos row describes")
                yield parquet
        except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
            if is_disk_full(error):  # the caller's own writing failed
                raise
            raise SourceError(
                f"{self.folder}/{self.path} cannot be read ({str(error).strip()}). If a build is changing the "
                "dataset, try again after it. Otherwise `wildnav verify` says what is wrong."
            ) from None

    def read(self, columns: Sequence[str] | None = None) -> pa.Table:
        return self.apply(lambda parquet: parquet.read(columns, use_threads=False))

    def apply(self, read: Callable[[pq.ParquetFile], T]) -> T:
        """Opens and reads it. On a store, a read fails if a migration replaces the file under it, and is repeated."""
        with contextlib.suppress(FileChanged), self.open() as parquet:
            return read(parquet)
        with self.open() as parquet:
            return read(parquet)

    def take(self, rows: Sequence[int], columns: Sequence[str]) -> pa.Table:
        """Reads ascending rows. Their neighbours are decoded with them and cached, as they are often wanted next."""
        start, stop = rows[0] // ROWS_PER_GROUP * ROWS_PER_GROUP, (rows[-1] // ROWS_PER_GROUP + 1) * ROWS_PER_GROUP
        first_row, table = _row_groups(self, start, stop, tuple(columns))
        return table.take(np.asarray(rows) - first_row)


@dataclass(frozen=True, slots=True)
class Shard:
    """One video's episodes in one split."""

    video_id: str
    split: str
    platform: str
    episodes: PublishedFile
    frames: PublishedFile

    @property
    def identity(self) -> str:
        """Changes with any of its labels or images, but not with a migration. Runs store digests of it."""
        return f"{self.episodes.migrated_from or self.episodes.sha256} {self.frames.sha256}"


@dataclass(frozen=True, slots=True)
class Snapshot:
    """The videos that were published when it was taken, all of whose files are there."""

    dataset: DatasetReader
    description: Description | None
    """None if the first build was killed before it wrote one."""
    videos: dict[str, VideoRecord]
    """By id, in order."""
    left_out: list[str]
    """Videos that have files, but are being published or removed."""

    @classmethod
    def open(cls, location: str, custom_tables: Collection[str] = ()) -> "Snapshot":
        """Reads the dataset in a folder or at an fsspec URL. Refuses one that lacks any file of a published video.

        Custom tables are ignored, apart from those named.
        """
        dataset, tables = DatasetReader(Folder.at(location)), list(map(custom_table, custom_tables))
        with store_errors_as_usage():
            if (description := dataset.description()) is None:
                dataset.check_exists()
            return cls(dataset, description, *_whole_videos(dataset, tables))

    @property
    def folder(self) -> Folder:
        return self.dataset.store

    @property
    def identity(self) -> list[str]:
        """Changes when a video is added, removed, rebuilt with other settings or relabelled."""
        return sorted(record.build_id for record in self.videos.values())

    def files(self, video_id: str, folder: str) -> list[PublishedFile]:
        """A video's files in one table, or in one split such as `episodes/train`."""
        return published_files(self.dataset, self.videos[video_id], folder)

    def shards(self, splits: Collection[str] | None = None) -> list[Shard]:
        """The episodes of those splits, or of all, in order of video id."""
        return [
            Shard(video_id, split, record.platform, file, self.files(video_id, "frames")[0])
            for video_id, record in self.videos.items()
            for split, file in zip(record.episodes_by_split, self.files(video_id, "episodes"), strict=True)
            if splits is None or split in splits
        ]

    def has_changed(self, video_id: str) -> bool:
        """Whether a run has replaced or removed the video since, or is doing so."""
        return self.dataset.is_changing(video_id) or self.dataset.record(video_id) != self.videos[video_id]

    def old_values(self) -> dict[str, Collection[str]]:
        """For each video that was built with other settings than the dataset now has, the names of those settings."""
        if self.description is None:
            return {}
        return {key: old for key, record in self.videos.items() if (old := self.description.old_values(record))}

    def check_labels(self) -> None:
        """Refuses a dataset that new goals or splits have reached only in part, since no episode says which it has."""
        if stale := [key for key, old in self.old_values().items() if any(n.startswith("episodes.") for n in old)]:
            raise UsageError(
                f"In {self.folder}, these videos still have old goals or splits: "
                f"{_abridged([self.videos[key].source for key in stale])}. `wildnav build --out DATASET` relabels them."
            )

    def notes(self) -> list[str]:
        """What a user should know, though it stops no reader."""
        rules = self.description and self.description.label_rules_version
        noted = {
            "have the label rules of another version of wildnav": [
                record.source for record in self.videos.values() if record.label_rules_version != rules
            ],
            "were built with other settings than the rest": [self.videos[key].source for key in self.old_values()],
            "are being published or removed, and are left out": self.left_out,
        }
        return [f"In {self.folder}, these videos {what}: {_abridged(names)}." for what, names in noted.items() if names]


def published_files(dataset: DatasetReader, record: VideoRecord, folder: str) -> list[PublishedFile]:
    """A video's files in one table, or in one split of episodes."""
    return [PublishedFile.of(dataset.store, file) for file in record.files if file.path.startswith(f"{folder}/")]


def missing_record(video_id: str, has_files: bool) -> str:
    """The fault of a video that has no record, with the remedy."""
    if has_files:
        return _with_remedy(f"{table_path('videos', video_id)} is missing", video_id)
    return (
        f"every file of the video {video_id}, which {CARD} lists, is missing. Copy the dataset again, or go on without "
        f"that video after `wildnav build --out DATASET`, which rewrites {CARD}"
    )


def _whole_videos(dataset: DatasetReader, tables: list[str]) -> tuple[dict[str, VideoRecord], list[str]]:
    """The records of the whole videos, and the ids of those that a run is changing."""
    sizes = dataset.files_by_video(tables)
    dataset.refuse_lfs_pointers({path: size for own in sizes.values() for path, size in own.items()})
    records = dataset.records()
    known = sorted((sizes.keys() | records.keys()) - dataset.removed_ids())
    videos = {
        key: records[key] for key in known if not _missing(dataset, key, records.get(key), sizes.get(key, {}), tables)
    }
    # The listings were not made at one moment, so a build may have passed between them.
    doubted = [key for key in known if key not in videos]
    faults = []
    for key, found in zip(doubted, thread_map(lambda key: _look_again(dataset, key, tables), doubted), strict=True):
        if isinstance(found, VideoRecord):
            videos[key] = found
        elif found:
            faults.append(found)
    if faults:
        others = f" Other videos that lack files: {len(faults) - 1:,}." if faults[1:] else ""
        raise UsageError(f"{dataset.store} is incomplete, as if copied in part: {faults[0]}.{others}")
    return dict(sorted(videos.items())), [key for key in sorted(sizes) if sizes[key] and key not in videos]


def _look_again(dataset: DatasetReader, video_id: str, tables: list[str]) -> VideoRecord | str | None:
    """Its record if it is whole, or else what it lacks. None if it is changing."""
    if dataset.is_changing(video_id):
        return None
    record = dataset.record(video_id)
    if fault := _missing(dataset, video_id, record, dataset.files_of(video_id, tables), tables):
        return None if dataset.is_changing(video_id) or dataset.record(video_id) != record else fault
    return record


def _missing(
    dataset: DatasetReader, video_id: str, record: VideoRecord | None, sizes: dict[str, int], tables: Iterable[str]
) -> str | None:
    if record is None:
        return missing_record(video_id, bool(sizes))
    for file in dataset.lost_files((file for file in record.files if file.table in (*TABLES, *tables)), sizes):
        size = sizes.get(file.path)
        fault = "is missing" if size is None else f"has {size:,} bytes, where {file.bytes:,} were published"
        return _with_remedy(f"{file.path} {fault}", video_id)
    return None


def _with_remedy(fault: str, video_id: str) -> str:
    return f"{fault}. Copy it again, or build that video again, or leave it out by `wildnav remove DATASET {video_id}`"


def _abridged(names: list[str]) -> str:
    more = len(names) - MAX_NAMED
    return ", ".join(names[:MAX_NAMED]) + (f" and {more:,} more" if more > 0 else "")


def _version_of(file: BinaryIO) -> FileVersion:
    return file.version if isinstance(file, RemoteFile) else FileVersion.of(os.fstat(file.fileno()))


@lru_cache(maxsize=CACHED_READS)
def _row_groups(file: PublishedFile, start: int, stop: int, columns: tuple[str, ...]) -> tuple[int, pa.Table]:
    """Reads the groups that hold the rows from `start` to before `stop`. Returns their first row's number too."""

    def read(parquet: pq.ParquetFile) -> tuple[int, pa.Table]:
        starts = group_starts(parquet)
        first, last = np.searchsorted(starts, [start, stop - 1], side="right") - 1
        return starts[first], parquet.read_row_groups(range(first, last + 1), list(columns), use_threads=False)

    return file.apply(read)
