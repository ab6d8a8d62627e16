"""Which videos a dataset holds, and their files as they were published. Report, mine and export all read through this.

wildnav_model/data/dataset.py follows the same rules.
"""

import contextlib
import hashlib
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from wildnav_data.dataset.card import CARD
from wildnav_data.dataset.layout import STAGING, Dataset, table_path, tombstone_path, video_id_of
from wildnav_data.dataset.parquet import checks_itself, open_parquet
from wildnav_data.io.store import is_disk_full, thread_map
from wildnav_format.errors import SourceError, UsageError
from wildnav_format.schema import TableFile, VideoRecord

LOST = f"{CARD} listed it, but all its files are gone, as if copied in part"
_CARD_ROW = re.compile(r"^\| (?:[^|\\\n]|\\.)* \| ([0-9a-f]{16}) \|", re.MULTILINE)


@dataclass(frozen=True, slots=True)
class Snapshot:
    """The videos that were published when it was taken, all of whose files are there."""

    dataset: Dataset
    videos: dict[str, VideoRecord]
    """By id, in order."""
    left_out: list[str]
    """Videos that have files, but are being published or removed."""

    @classmethod
    def take(cls, dataset: Dataset) -> "Snapshot":
        """Refuses a dataset that lacks any file of a published video."""
        sizes, records, removed = files_by_video(dataset), dataset.records(), dataset.removed_ids()
        known = sorted((sizes.keys() | records.keys()) - removed)
        videos = {key: records[key] for key in known if not _missing(key, records.get(key), sizes.get(key, {}))}
        # The listings were not made at one moment, so a build may have passed between them.
        doubted = [key for key in known if key not in videos]
        faults = []
        for key, found in zip(doubted, thread_map(lambda key: _look_again(dataset, key), doubted), strict=True):
            if isinstance(found, VideoRecord):
                videos[key] = found
            elif found:
                faults.append(found)
        if faults:
            others = f" Other videos that lack files: {len(faults) - 1:,}." if faults[1:] else ""
            raise UsageError(f"{dataset.store.root} is incomplete, as if copied in part: {faults[0]}.{others}")
        left_out = [key for key in sorted(sizes) if sizes[key] and key not in videos]
        return cls(dataset, dict(sorted(videos.items())), left_out)


def listed_ids(dataset: Dataset) -> set[str]:
    """The videos that the card lists. Nothing else can tell of one that has lost all its files."""
    try:
        return set(_CARD_ROW.findall(dataset.store.read(CARD).decode(errors="replace")))
    except FileNotFoundError:
        return set()


def lost_ids(dataset: Dataset, files: dict[str, int]) -> set[str]:
    """Those that the card lists and that have no file. Writing the card forgets them."""
    return listed_ids(dataset) - set(map(video_id_of, files)) - dataset.removed_ids()


def files_by_video(dataset: Dataset) -> dict[str, dict[str, int]]:
    """The size of each file, by video and path. A video that the card lists is there even if it has none."""
    sizes: dict[str, dict[str, int]] = {video_id: {} for video_id in listed_ids(dataset)}
    for path, size in dataset.files().items():
        sizes.setdefault(video_id_of(path), {})[path] = size
    return sizes


def is_changing(dataset: Dataset, video_id: str) -> bool:
    """Whether a run is publishing or removing it, or was when it died. Only then may it lack its videos row."""
    # The staged row is written before the old one is deleted, and moved into place last.
    staged = dataset.store.listing(f"{STAGING}/{video_id}")
    return any(name.endswith("videos") for name in staged) or dataset.store.is_file(tombstone_path(video_id))


def missing_row(video_id: str, has_files: bool) -> str:
    if has_files:
        return _with_remedy(f"{table_path('videos', video_id)} is missing", video_id)
    return (
        f"every file of the video {video_id}, which {CARD} lists, is missing. Copy the dataset again, or go on without "
        f"that video after `wildnav build --out DATASET`, which rewrites {CARD}"
    )


def _with_remedy(fault: str, video_id: str) -> str:
    return f"{fault}. Copy it again, or build that video again, or leave it out by `wildnav remove DATASET {video_id}`"


def _missing(video_id: str, record: VideoRecord | None, sizes: dict[str, int]) -> str | None:
    if record is None:
        return missing_row(video_id, bool(sizes))
    for file in record.files:
        if (size := sizes.get(file.path)) != file.bytes:
            fault = "is missing" if size is None else f"has {size:,} bytes, where {file.bytes:,} were published"
            return _with_remedy(f"{file.path} {fault}", video_id)
    return None


def _look_again(dataset: Dataset, video_id: str) -> VideoRecord | str | None:
    """Its row if it is whole, or else what it lacks. None if it is changing."""
    if is_changing(dataset, video_id):
        return None
    record = dataset.record(video_id)
    if fault := _missing(video_id, record, dataset.files_of(video_id)):
        return None if is_changing(dataset, video_id) or dataset.record(video_id) != record else fault
    return record


@contextlib.contextmanager
def open_checked(dataset: Dataset, file: TableFile, in_part: bool = False) -> Iterator[pq.ParquetFile]:
    """Opens a published file, and raises SourceError rather than give a byte that has changed since.

    The whole is hashed first, unless it is wanted only `in_part` and has checksums of its own.
    """
    try:
        if in_part:
            with _open_in_part(dataset, file.path) as opened:
                if checks_itself(opened):
                    yield open_parquet(opened)
                    return
        with dataset.store.open(file.path) as opened:
            if hashlib.file_digest(opened, "sha256").hexdigest() != file.sha256:  # type: ignore[call-overload]
                raise OSError("it is damaged, or has changed since it was published")
            yield open_parquet(opened)
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        if is_disk_full(error):  # the caller's own writing failed
            raise
        raise SourceError(
            f"{dataset.store.root}/{file.path} cannot be read ({str(error).strip()}). "
            "If a build is running, try again after it. Otherwise `wildnav verify` says what is wrong."
        ) from None


def _open_in_part(dataset: Dataset, path: str) -> BinaryIO:
    if dataset.store.is_remote:
        from wildnav_data.dataset.ranges import open_in_ranges

        return open_in_ranges(str(dataset.store.location(path)))
    return dataset.store.open(path)


def table_files(record: VideoRecord, folder: str) -> list[TableFile]:
    """A video's files in one table, or in one split of episodes."""
    return [file for file in record.files if file.path.startswith(f"{folder}/")]
