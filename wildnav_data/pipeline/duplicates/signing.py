"""Signatures for videos that were imported, or built before there were any, or have lost theirs."""

import numpy as np
import pyarrow as pa

from wildnav_data.dataset.commit import lock_video
from wildnav_data.dataset.dataset import Dataset
from wildnav_data.dedup import store as signatures
from wildnav_data.dedup.duplicates import Signature
from wildnav_data.dedup.fingerprint import Fingerprint
from wildnav_data.dedup.originals import has_footage, published_duplicates
from wildnav_data.dedup.thumbnails import Thumbnails
from wildnav_data.pipeline.cache import Cache
from wildnav_format.dataset import table_path
from wildnav_format.errors import SourceError
from wildnav_format.images import decode_jpeg
from wildnav_format.parquet import read_rows
from wildnav_format.schema import VideoRecord

LUMA = np.array([0.2126, 0.7152, 0.0722], np.float32)


def ids_to_reconcile(dataset: Dataset) -> list[str]:
    """Published videos that a search would not find, and signatures whose video was never published."""
    published, signed = dataset.published_ids(), signatures.signed_ids(dataset)
    with signatures.signing(dataset):
        indexed = signatures.indexed_ids(dataset)
    return sorted((published ^ signed) | (published - indexed))


def reconcile(dataset: Dataset, video_id: str) -> None:
    with lock_video(dataset, video_id):
        if not has_footage(dataset, video_id):
            signatures.drop_signature(dataset, video_id)
        elif signature := _signature(dataset, video_id):
            with signatures.signing(dataset) as lease:
                signatures.add_signature(dataset, signature, lease)


def fingerprint_of(dataset: Dataset, cache: Cache, video_id: str) -> Fingerprint | None:
    """For a video that is about to be removed, which no damage must prevent."""
    try:
        signature = _signature(dataset, video_id)
    except SourceError:
        signature = _from_frames(dataset, video_id)
    if signature:
        return Fingerprint.of(video_id, signature.duration_s, signature.seconds)
    seconds = _scanned_seconds(cache, video_id)
    return Fingerprint.of(video_id, seconds.t[-1] + 1, seconds) if len(seconds.t) else None


def _scanned_seconds(cache: Cache, video_id: str) -> Thumbnails:
    """Of a video that was never published, as far as any build got."""
    from wildnav_data.reconstruct.tracks import Tracks

    names = (name for name in cache.store.files(f"stages/{video_id}") if name.startswith("tracks-"))
    clips = filter(None, (cache.entry(video_id, name).find(Tracks) for name in names))
    scanned = Thumbnails.joined([Thumbnails.of(tracks.t, tracks.thumbnails) for tracks in clips if len(tracks.t)])
    return scanned[np.argsort(scanned.t)].each_second()


def _signature(dataset: Dataset, video_id: str) -> Signature | None:
    return signatures.read_signature(dataset, video_id) or _from_frames(dataset, video_id)


def _from_frames(dataset: Dataset, video_id: str) -> Signature | None:
    """None for a video whose files are damaged. It must not stop the others, and `verify` names it."""
    if (record := dataset.record(video_id)) is None:
        return None
    try:
        seconds, repeats = _kept_seconds(dataset, record), published_duplicates(dataset, record)
    except (OSError, pa.ArrowException):
        return None
    return Signature(video_id, record.source, record.duration_s, seconds, repeats)


def _kept_seconds(dataset: Dataset, record: VideoRecord) -> Thumbnails:
    path = table_path("frames", record.video_id)
    if all(file.path != path for file in record.files):
        return Thumbnails.joined([])
    with dataset.store.open(path) as file:
        greys = ((row["t"], decode_jpeg(row["image"]["bytes"]) @ LUMA) for row in read_rows(file))
        return Thumbnails.joined([Thumbnails.of(np.array([t]), grey[None]) for t, grey in greys])
