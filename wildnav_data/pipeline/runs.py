"""Tracking, removing and recovering, without their printing, and the words for a failure."""

import traceback
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

from wildnav_data.dataset.card import refresh_card
from wildnav_data.dataset.commit import half_removed_ids, recover_writes, unpublish, write_tombstone
from wildnav_data.dataset.dataset import Dataset
from wildnav_data.dedup.originals import originals_by_copy
from wildnav_data.dedup.store import drop_signature, write_fingerprint
from wildnav_data.pipeline import tasks
from wildnav_data.pipeline.cache import Cache
from wildnav_data.pipeline.jobs import Footage, pictures_prefix
from wildnav_data.pipeline.plan import footage_of
from wildnav_data.pipeline.removal import find_video
from wildnav_data.pipeline.sources.downloads import Downloads, delete_leftovers, downloaded_ids
from wildnav_data.pipeline.stages import OnProgress, reconstruct_video, whole_video_weight
from wildnav_data.pipeline.temporary import delete_starting_with
from wildnav_data.pipeline.workers import WorkerFailed, Workers
from wildnav_data.settings import Settings
from wildnav_data.video.sources import Source, web_name
from wildnav_format.dataset import table_path
from wildnav_format.errors import SourceError, StoreError, UsageError, is_disk_full
from wildnav_format.folder import thread_map
from wildnav_format.urls import is_web


def recover(dataset: Dataset, cache: Cache) -> None:
    """Finishes what a killed run left half done."""
    recover_writes(dataset)
    delete_leftovers(cache)
    for video_id in half_removed_ids(dataset):
        cache.forget(video_id)
        unpublish(dataset, video_id, drop_signature)


@contextmanager
def lone_footage(source: Source, settings: Settings, cache: Cache) -> Iterator[Footage]:
    """One video outside any dataset. Its download and its unblurred images last only within this."""
    delete_leftovers(cache)
    downloads = Downloads(cache, settings.video.download_height_px, takes_playlists=False)
    with closing(downloads.folder):
        if source.address:
            downloads.fetch([source])
            if downloads.failures:
                raise SourceError(downloads.failures[0][1])
            source = downloads.copies[0].source
        footage = footage_of(source, settings, cache)
        pictures = footage.entry("pictures").name
        # Those that are there already belong to a dataset that keeps faces.
        if settings.perceive.keep_faces and not cache.store.is_folder(pictures):
            downloads.folder.delete_too([pictures])
        yield footage


def track(footage: Footage, workers: Workers, on_progress: OnProgress, out: Path) -> tuple[float, float]:
    """Returns the seconds that were tracked, and the video's length."""
    info = reconstruct_video(footage, workers, on_progress, videos_at_once=1, with_pictures=False)
    written = workers.submit(partial(tasks.write_track, footage, info, out), whole_video_weight(info))
    return written.result(), info.duration_s


def remove(
    dataset: Dataset,
    cache: Cache,
    wanted: str,
    prepare_hashes: Callable[[Dataset, str], Callable[[], object]] = lambda *_: lambda: None,
) -> tuple[str, str, bool]:
    """Returns the video's id and source, and whether the cache held anything of it.

    `prepare_hashes` is the importers', which lie above this layer.
    """
    from wildnav_data.pipeline.duplicates.signing import fingerprint_of

    with _unless_full():
        recover_writes(dataset)
        delete_leftovers(cache)
    # A folder without a description must get no tombstone, or it would no longer pass for new.
    downloaded = downloaded_ids(cache, web_name(wanted)) if is_web(wanted) and dataset.description() else []
    video_id, source = find_video(dataset, wanted, next(iter(downloaded), None))
    fingerprint = None if video_id in dataset.removed_ids() else fingerprint_of(dataset, cache, video_id)
    store_hashes = prepare_hashes(dataset, video_id)
    copies = [copy for copy, originals in originals_by_copy(dataset).items() if video_id in originals]
    cached = [each for each in {video_id, *downloaded} if cache.holds(each)]

    def take_out() -> tuple[str, str, bool]:
        store_hashes()
        if fingerprint:
            write_fingerprint(dataset, video_id, fingerprint)
        write_tombstone(dataset, video_id, source)
        # The cache goes first: while files are left in the dataset, a later run knows that there is work to finish.
        thread_map(cache.forget, {video_id, *downloaded})
        delete_starting_with(cache.store, map(pictures_prefix, copies))
        unpublish(dataset, video_id, drop_signature)
        refresh_card(dataset)
        return video_id, source, bool(cached)

    with _unless_full():
        return take_out()
    # The video's own files make the room. Its row and signature stay, so that this can be asked for again.
    thread_map(cache.forget, cached)
    for path in [*dataset.episode_files(video_id), table_path("spans", video_id), table_path("frames", video_id)]:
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


def may_pass(error: BaseException) -> bool:
    """Whether the fault may be the machine's and not the video's, so that another try is worth making."""
    return isinstance(error, WorkerFailed | StoreError | OSError)


def cause(error: Exception) -> str:
    if isinstance(error, SourceError | UsageError):
        return str(error)
    if isinstance(error, OSError):
        return f"{error}; check the free space and permissions of the dataset and the cache"
    trace = getattr(error, "traceback", None) or "".join(traceback.format_exception(error))
    return f"wildnav itself failed on it; please report this:\n{trace}"
