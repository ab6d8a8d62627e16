"""Take a video out of a dataset and the cache, and finish what a killed run left half done."""

import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from wildnav_data.dataset.card import refresh_card
from wildnav_data.dataset.commit import (
    half_removed_ids,
    recover_withdrawals,
    recover_writes,
    unpublish,
    write_tombstone,
)
from wildnav_data.dataset.dataset import Dataset
from wildnav_data.dataset.migration import migrate
from wildnav_data.dedup.fingerprint import Fingerprint
from wildnav_data.dedup.originals import originals_by_copy
from wildnav_data.dedup.recordings import prepare_hashes
from wildnav_data.dedup.search import last_signature
from wildnav_data.dedup.store import drop_signature, write_fingerprint
from wildnav_data.dedup.thumbnails import Thumbnails
from wildnav_data.io.paths import locate
from wildnav_data.pipeline.cache import Cache
from wildnav_data.pipeline.temporary import delete_starting_with
from wildnav_data.stages.anonymize import image_prefixes
from wildnav_data.stages.ingest import delete_leftovers, downloaded_ids
from wildnav_data.stages.track import Track
from wildnav_data.video.identity import content_id
from wildnav_data.video.sequences import image_versions
from wildnav_data.video.sources import web_name
from wildnav_format.dataset import video_id_of
from wildnav_format.errors import SourceError, UsageError, is_disk_full
from wildnav_format.folder import thread_map
from wildnav_format.urls import is_web


class Removal(NamedTuple):
    video_id: str
    source: str
    was_cached: bool
    originals: dict[str, set[str]]
    """Before the removal, the ids that each published video copied."""


def recover(dataset: Dataset, cache: Cache) -> None:
    """Finishes what a killed run left half done."""
    recover_writes(dataset)
    recover_withdrawals(dataset, drop_signature, refresh_card)
    delete_leftovers(cache)
    for video_id in half_removed_ids(dataset):
        cache.forget(video_id)
        unpublish(dataset, video_id, drop_signature)


def remove(dataset: Dataset, cache: Cache, wanted: str) -> Removal:
    with _unless_full():
        recover_writes(dataset)
        delete_leftovers(cache)
    # A folder without a description must get no tombstone, or it would no longer pass for new.
    downloaded = downloaded_ids(cache, web_name(wanted)) if is_web(wanted) and dataset.description() else []
    video_id, source = find_video(dataset, wanted, next(iter(downloaded), None))
    fingerprint = None if video_id in dataset.removed_ids() else fingerprint_of(dataset, cache, video_id)
    store_hashes = prepare_hashes(dataset, video_id)
    originals = originals_by_copy(dataset)
    copies = [copy for copy, ids in originals.items() if video_id in ids]
    cached = [each for each in {video_id, *downloaded} if cache.holds(each)]

    def take_out() -> Removal:
        store_hashes()
        if fingerprint:
            write_fingerprint(dataset, video_id, fingerprint)
        write_tombstone(dataset, video_id, source)
        # The cache goes first: while files are left in the dataset, a later run knows that there is work to finish.
        thread_map(cache.forget, {video_id, *downloaded})
        delete_starting_with(cache.store, image_prefixes(copies))
        unpublish(dataset, video_id, drop_signature)
        with _unless_full():  # a takedown must not fail for it
            migrate(dataset)
        refresh_card(dataset)
        return Removal(video_id, source, bool(cached), originals)

    with _unless_full():
        return take_out()
    # The video's own files make the room. Its row and signature stay, so that this can be asked for again.
    thread_map(cache.forget, cached)
    for path in dataset.table_paths(video_id):
        dataset.store.delete_file(path)
    with _unless_full():
        return take_out()
    raise SourceError(
        f"The images of {source} are deleted, but the disk is still full. Free 100 MB and remove it again."
    )


@contextmanager
def _unless_full() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if not is_disk_full(error):
            raise


def find_video(dataset: Dataset, wanted: str, downloaded_id: str | None = None) -> tuple[str, str]:
    """The id and source of the one video that an id, a source's name, a URL or a video file stands for.

    `downloaded_id` is what a URL gave. It may never have been published, or under another name.
    """
    sources = dict.fromkeys(map(video_id_of, dataset.files()), "an unfinished video")
    sources |= dataset.removed_sources()
    records = dataset.records()
    sources |= {key: record.source for key, record in records.items()}
    name = web_name(wanted) if is_web(wanted) else unicodedata.normalize("NFC", wanted)
    chapters = [(key, chapter) for key, record in records.items() for chapter in record.chapters]
    found = {key for key, source in sources.items() if name in (key, source)}
    found |= {key for key, chapter in chapters if name == chapter.source}
    if not is_web(wanted) and ((file := locate(wanted)).is_file() or image_versions(file)):
        file_id = content_id(file)
        found |= {file_id} & sources.keys() | {key for key, chapter in chapters if chapter.content_id == file_id}
    if not found and downloaded_id:
        return downloaded_id, sources.get(downloaded_id, name)
    if not found:
        raise UsageError(f"The dataset has no video '{name}'. Its README.md lists their sources and ids.")
    if len(found) > 1:
        raise UsageError(f"'{name}' stands for {len(found)} videos. Give one of the ids {', '.join(sorted(found))}.")
    (video_id,) = found
    return video_id, sources[video_id]


def fingerprint_of(dataset: Dataset, cache: Cache, video_id: str) -> Fingerprint | None:
    """Of a video that was never published, as far as any build got."""
    from wildnav_data.reconstruct.tracks import Tracks

    if signature := last_signature(dataset, video_id):
        return Fingerprint.of(video_id, signature.duration_s, signature.seconds)
    names = (name for name in cache.store.files(f"stages/{video_id}") if name.startswith(f"{Track.name}-"))
    clips = filter(None, (cache.entry(video_id, name).find(Tracks) for name in names))
    scanned = Thumbnails.joined([Thumbnails.of(tracks.t, tracks.thumbnails) for tracks in clips if len(tracks.t)])
    seconds = scanned[np.argsort(scanned.t)].each_second()
    return Fingerprint.of(video_id, seconds.t[-1] + 1, seconds) if len(seconds.t) else None
