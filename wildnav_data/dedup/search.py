"""Looks a video up among those of a dataset, and enters it there as it is published."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from wildnav_data.dataset.commit import lock_video
from wildnav_data.dataset.dataset import Dataset
from wildnav_data.dedup import store
from wildnav_data.dedup.duplicates import Query, Signature, find_duplicates, find_removed, find_replays, within
from wildnav_data.dedup.hashes import probes_of
from wildnav_data.dedup.index import Index
from wildnav_data.dedup.originals import has_footage, original_exists, published_duplicates
from wildnav_data.dedup.thumbnails import Thumbnails
from wildnav_data.io.store import Store
from wildnav_data.screen.spans import DUPLICATE, Span
from wildnav_format.dataset import table_path
from wildnav_format.errors import SourceError
from wildnav_format.images import decode_jpeg
from wildnav_format.parquet import read_rows
from wildnav_format.schema import Video, VideoRecord

LUMA = np.array([0.2126, 0.7152, 0.0722], np.float32)


class WriteConflict(Exception):
    """Footage that the video may copy has come or gone since the search began."""


@dataclass(frozen=True, slots=True)
class Search:
    duplicates: tuple[Span, ...] = ()
    indexes: frozenset[str] | None = None
    """The index files that were searched. None where the verdicts were settled when the video was first published."""
    considered: frozenset[str] = frozenset()
    """The videos to which they led."""
    awaited: frozenset[str] = frozenset()
    """Unpublished videos that it may copy. If there are any, nothing else was searched."""


def search(
    dataset: Dataset,
    video: Video,
    query: Query,
    settled: list[Span] | None,
    unpublished: Sequence[Index],
    ignored: frozenset[str],
    index_copies: Store | None,
) -> Search:
    """A published video keeps its `settled` duplicates, so that it never becomes a copy of what came after it."""
    standing = [span for span in settled or [] if original_exists(dataset, span)]
    if standing == settled:
        return Search(tuple(standing))
    probes, read = list(probes_of(query.thumbnails)), set[str]()
    if unpublished and (awaited := {each.video_id for each in Index.joined(unpublished).candidates(probes)}):
        return Search(awaited=frozenset(awaited))
    candidates = {
        each for index in store.unread_indexes(dataset, read, index_copies) for each in index.candidates(probes)
    }
    ignored |= {video.video_id}
    # What was its own stays so. Only the intervals whose original is gone are open again.
    own = [] if settled is None else _between(settled, query.duration_s)
    known = sorted([*standing, *own], key=lambda span: span.start_s)
    # After the index: `remove` writes a video's fingerprint before it deletes the hashes.
    known = find_removed(query, probes, store.read_fingerprints(dataset), known)
    wanted = [each for each in candidates if each.video_id not in ignored]
    spans = find_duplicates(query, wanted, functools.partial(_original, dataset), known)
    spans = find_replays(query, probes, _signature(video, query, spans))
    found = tuple(span for span in spans if span.verdict == DUPLICATE)
    return Search(found, frozenset(read), ignored | {each.video_id for each in candidates})


def enter(
    dataset: Dataset, video: Video, query: Query, spans: list[Span], made: Search, index_copies: Store | None
) -> None:
    """The last step before publishing. Of two videos with the same footage, only the first gets past it."""
    signature = _signature(video, query, [span for span in spans if span.verdict == DUPLICATE])
    # Only where a person fills the image could a thumbnail show a face.
    close_up = within(signature.seconds.t, (span for span in spans if span.verdict == "close_up"))
    probes = functools.cache(lambda: list(probes_of(query.thumbnails)))
    if made.indexes is not None and store.index_files(dataset).keys() - made.indexes:
        probes()  # now, and not while others wait for the lease
    with store.signing(dataset) as lease:
        for index in () if made.indexes is None else store.unread_indexes(dataset, set(made.indexes), index_copies):
            if any(each.video_id not in made.considered for each in index.candidates(probes())):
                raise WriteConflict
        store.add_signature(dataset, replace(signature, seconds=signature.seconds[~close_up]), lease)


def ids_to_reconcile(dataset: Dataset) -> list[str]:
    """Published videos that a search would not find, and signatures whose video was never published."""
    published, signed = dataset.published_ids(), store.signed_ids(dataset)
    with store.signing(dataset):
        indexed = store.indexed_ids(dataset)
    return sorted((published ^ signed) | (published - indexed))


def reconcile(dataset: Dataset, video_id: str) -> None:
    """Signs a video that was imported, or built before there were signatures, or has lost its own."""
    with lock_video(dataset, video_id):
        if not has_footage(dataset, video_id):
            store.drop_signature(dataset, video_id)
        elif signature := store.read_signature(dataset, video_id) or _from_frames(dataset, video_id):
            with store.signing(dataset) as lease:
                store.add_signature(dataset, signature, lease)


def last_signature(dataset: Dataset, video_id: str) -> Signature | None:
    """For a video that is about to be removed, which no damage must prevent."""
    try:
        return store.read_signature(dataset, video_id) or _from_frames(dataset, video_id)
    except SourceError:
        return _from_frames(dataset, video_id)


def _original(dataset: Dataset, video_id: str) -> Signature | None:
    """Waits for a video that is being published. If that failed, its signature goes, and the search starts anew."""
    with lock_video(dataset, video_id):
        if has_footage(dataset, video_id):
            return store.read_signature(dataset, video_id)
        store.drop_signature(dataset, video_id)
    raise WriteConflict


def _between(spans: list[Span], duration_s: float) -> list[Span]:
    edges = [0, *(edge for span in spans for edge in (span.start_s, span.end_s)), duration_s]
    return [Span(start_s, end_s, "own") for start_s, end_s in zip(edges[::2], edges[1::2], strict=True)]


def _signature(video: Video, query: Query, duplicates: list[Span]) -> Signature:
    seconds = query.thumbnails.each_second()
    own = seconds[~within(seconds.t, duplicates)]
    return Signature(video.video_id, video.source, query.duration_s, own, duplicates)


def _from_frames(dataset: Dataset, video_id: str) -> Signature | None:
    """None for a video whose files are damaged. It must not stop the others, and `verify` names it."""
    if (record := dataset.record(video_id)) is None:
        return None
    try:
        seconds, duplicates = _kept_seconds(dataset, record), published_duplicates(dataset, record)
    except (OSError, pa.ArrowException):
        return None
    return Signature(video_id, record.source, record.duration_s, seconds, duplicates)


def _kept_seconds(dataset: Dataset, record: VideoRecord) -> Thumbnails:
    path = table_path("frames", record.video_id)
    if all(file.path != path for file in record.files):
        return Thumbnails.joined([])
    with dataset.store.open(path) as file:
        greys = ((row["t"], decode_jpeg(row["image"]["bytes"]) @ LUMA) for row in read_rows(file))
        return Thumbnails.joined([Thumbnails.of(np.array([t]), grey[None]) for t, grey in greys])
