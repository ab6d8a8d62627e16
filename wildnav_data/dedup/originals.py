"""The duplicate spans of published videos, and whether the originals that they name are still in the dataset."""

from collections.abc import Iterable

import pyarrow as pa

from wildnav_data.dataset.dataset import Dataset
from wildnav_data.dedup.store import read_signature
from wildnav_data.screen.spans import DUPLICATE, Span, original_id
from wildnav_format.dataset import table_path, tombstone_path
from wildnav_format.parquet import read_rows
from wildnav_format.schema import Row, VideoRecord


def published_duplicates(dataset: Dataset, record: VideoRecord) -> list[Span]:
    if not has_duplicates(record):
        return []
    with dataset.store.open(table_path("spans", record.video_id)) as file:
        return duplicates_in(read_rows(file, without="thumbnail"))


def duplicates_in(spans: Iterable[Row]) -> list[Span]:
    rows = (row for row in spans if row["verdict"] == DUPLICATE)
    return [Span(row["start_s"], row["end_s"], DUPLICATE, row["detail"] or "") for row in rows]


def known_duplicates(dataset: Dataset, video_id: str) -> list[Span] | None:
    """The spans to keep when a video is rebuilt. None if it is not published, or no file records them any more."""
    if (record := dataset.record(video_id)) is None:
        return None
    try:
        return published_duplicates(dataset, record)
    except (FileNotFoundError, pa.ArrowException):
        signature = read_signature(dataset, video_id)
        return signature.duplicates if signature else None


def has_footage(dataset: Dataset, video_id: str) -> bool:
    """Whether it can be an original. It still can with one of these files lost, as a rerun repairs it."""
    return any(dataset.store.is_file(table_path(table, video_id)) for table in ("spans", "videos"))


def original_exists(dataset: Dataset, span: Span) -> bool:
    """Whether the span's original is there. A removed one counts, or rebuilding its copy would bring it back."""
    named = original_id(span) or ""
    return has_footage(dataset, named) or dataset.store.is_file(tombstone_path(named))


def originals_by_copy(dataset: Dataset) -> dict[str, set[str]]:
    """The ids of the other videos that each published one duplicates, as far as its files still tell."""
    copies = (key for key, record in dataset.records().items() if has_duplicates(record))
    return {key: {original_id(span) or key for span in known_duplicates(dataset, key) or ()} - {key} for key in copies}


def has_lost_original(dataset: Dataset, record: VideoRecord) -> bool:
    return not all(original_exists(dataset, span) for span in published_duplicates(dataset, record))


def has_duplicates(record: VideoRecord) -> bool:
    return any(part.name == DUPLICATE for part in record.seconds_by_verdict)
