"""Find the intervals of a video that the dataset, or an earlier video of the run, already has."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from wildnav_data.dataset.commit import withdraw
from wildnav_data.dataset.dataset import Dataset
from wildnav_data.dedup.duplicates import MIN_SPAN_S, Query
from wildnav_data.dedup.index import Index
from wildnav_data.dedup.originals import known_duplicates
from wildnav_data.dedup.search import Search, WriteConflict, enter, ids_to_reconcile, reconcile, search
from wildnav_data.dedup.store import drop_signature
from wildnav_data.dedup.thumbnails import Thumbnails
from wildnav_data.io.entry import Entry, fingerprint
from wildnav_data.io.store import Store
from wildnav_data.pipeline.cache import machine_store
from wildnav_data.pipeline.runner import DriverStage, VideoRun
from wildnav_data.pipeline.stage import Filter, Footage, Stage
from wildnav_data.screen.spans import Span, original_id
from wildnav_data.settings import Settings
from wildnav_data.stages.odometry import first_odometry
from wildnav_data.stages.track import Track
from wildnav_format.folder import thread_map

SIGNING_FACTOR = 10
"""A published video of any length has all its images read."""

Enter = Callable[[Footage, list[Span]], None]
"""Adds a video, with its spans, to what later searches find. It is the last step before publishing."""


class MakeThumbnails(Stage):
    """From the thumbnails that tracking keeps for finding cuts, so nothing is decoded."""

    name = "thumbnails"
    scope = "video"

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.inputs = (Track, first_odometry(settings))

    def run(self, footage: Footage) -> Query:
        from wildnav_data.reconstruct.motion import Break
        from wildnav_data.reconstruct.solution import ClipSolution
        from wildnav_data.reconstruct.tracks import Tracks

        parts, breaks = [], []
        for clip in footage.clips:
            tracks, solution = footage.at(clip).load(Track, Tracks), footage.at(clip).load(self.inputs[1], ClipSolution)
            owned = (clip.start_s <= tracks.t) & (tracks.t < clip.end_s)
            parts.append(Thumbnails.of(tracks.t[owned], tracks.thumbnails[owned]))
            breaks.append(solution.breaks[owned] != Break.NONE)
        shot_starts = np.flatnonzero(np.concatenate(breaks)[1:]) + 1
        return Query(Thumbnails.joined(parts), shot_starts, footage.info.duration_s)


class HashThumbnails(Stage):
    name = "hash_thumbnails"
    scope = "video"
    inputs = (MakeThumbnails,)

    def run(self, footage: Footage) -> Index:
        return Index.of(footage.video.video_id, footage.load(MakeThumbnails, Query).thumbnails.each_second())


class Deduplicate(DriverStage, Filter):
    name = "deduplicate"
    inputs = (HashThumbnails,)
    finds_duplicates = True

    def coordinate(self, run: VideoRun) -> Enter:
        order, dataset, video_id = run.shared.order, run.job.dataset, run.footage.video.video_id
        run.shared.once("signatures", partial(_sign_published, run))
        while True:
            earlier = order.begin_search(video_id, run.footage.entry(HashThumbnails))
            with suppress(WriteConflict):
                found = run.call(_Search(dataset, run.footage, unpublished=tuple(earlier.values())))
                is_open = found.indexes is not None
                if awaited := found.awaited or (is_open and order.reopening_before(video_id)):
                    run.step_aside()
                    order.wait_for(video_id, awaited)
                elif is_open and (later := order.overtakers(video_id, map(original_id, found.duplicates))):
                    for other in later:
                        order.withdraw(other, video_id)
                        run.call(partial(withdraw, dataset, other, drop_signature))
                else:
                    run.footage = replace(run.footage, duplicates=found.duplicates)
                    return partial(_enter, dataset, found)

    def has_changed(self, run: VideoRun) -> bool:
        """Whether a video that this run has published would get other duplicates, now that all before it are in."""
        order, video_id, ignored = run.shared.order, run.footage.video.video_id, frozenset[str]()
        order.begin_search(video_id, run.footage.entry(HashThumbnails))
        while True:
            with suppress(WriteConflict):
                found = run.call(_Search(run.job.dataset, run.footage, ignored, is_anew=True))
                if not (later := order.overtakers(video_id, map(original_id, found.duplicates))):
                    return found.duplicates != run.footage.duplicates
                ignored |= later


@dataclass(frozen=True, slots=True)
class _Search:
    dataset: Dataset
    footage: Footage
    ignored: frozenset[str] = frozenset()
    unpublished: tuple[Entry, ...] = ()
    is_anew: bool = False

    def __call__(self) -> Search:
        dataset, video = self.dataset, self.footage.video
        # With a further chapter or another clock, what was settled no longer fits the video.
        record = None if self.is_anew else dataset.record(video.video_id)
        is_same = record and abs(record.duration_s - self.footage.info.duration_s) < MIN_SPAN_S
        settled = known_duplicates(dataset, video.video_id) if is_same else None
        unpublished = [index for index in thread_map(lambda entry: entry.find(Index), self.unpublished) if index]
        query = self.footage.load(MakeThumbnails, Query)
        return search(dataset, video, query, settled, unpublished, self.ignored, _index_copies(dataset))


def _enter(dataset: Dataset, found: Search, footage: Footage, spans: list[Span]) -> None:
    enter(dataset, footage.video, footage.load(MakeThumbnails, Query), spans, found, _index_copies(dataset))


def _sign_published(run: VideoRun) -> None:
    dataset = run.job.dataset
    ids = run.call(partial(ids_to_reconcile, dataset), SIGNING_FACTOR)
    for result in [run.submit(partial(reconcile, dataset, video_id), SIGNING_FACTOR) for video_id in ids]:
        result()


def _index_copies(dataset: Dataset) -> Store | None:
    return machine_store(f"indexes/{fingerprint(dataset.store.root)}") if dataset.store.is_remote else None
