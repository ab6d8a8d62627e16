"""Looks a video up among those of the dataset, and enters it there as it is published."""

import functools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from wildnav_data.dataset.commit import lock_video
from wildnav_data.dataset.dataset import Dataset
from wildnav_data.dedup import store as signatures
from wildnav_data.dedup.duplicates import Query, Signature, find_duplicates, find_removed, find_replays, within
from wildnav_data.dedup.hashes import probes_of
from wildnav_data.dedup.index import Index
from wildnav_data.dedup.originals import has_footage, known_duplicates, original_exists
from wildnav_data.dedup.store import read_fingerprints
from wildnav_data.dedup.thumbnails import Thumbnails
from wildnav_data.pipeline.cache import Entry, fingerprint
from wildnav_data.pipeline.duplicates.search import Overtaken, Search
from wildnav_data.pipeline.folders import machine_store
from wildnav_data.pipeline.jobs import Footage, Job
from wildnav_data.reconstruct.motion import Break
from wildnav_data.reconstruct.solution import ClipSolution
from wildnav_data.reconstruct.tracks import Tracks
from wildnav_data.screen.spans import DUPLICATE, Span
from wildnav_data.video.clips import plan_clips
from wildnav_data.video.info import VideoInfo
from wildnav_format.folder import thread_map


def glimpse(footage: Footage, info: VideoInfo) -> None:
    """From the thumbnails that tracking keeps for finding cuts, so nothing is decoded."""
    parts, breaks = [], []
    for clip in plan_clips(info.duration_s, footage.settings.video):
        tracks = footage.entry("tracks", clip).load(Tracks)
        owned = (clip.start_s <= tracks.t) & (tracks.t < clip.end_s)
        parts.append(Thumbnails.of(tracks.t[owned], tracks.thumbnails[owned]))
        breaks.append(footage.entry("solution", clip).load(ClipSolution).breaks[owned] != Break.NONE)
    thumbnails = Thumbnails.joined(parts)
    footage.entry("glimpses").save(Query(thumbnails, np.flatnonzero(np.concatenate(breaks)[1:]) + 1, info.duration_s))
    footage.entry("keys").save(Index.of(footage.video.video_id, thumbnails.each_second()))


def overlapping(footage: Footage, others: dict[str, Entry]) -> set[str]:
    indexes = [index for index in thread_map(lambda entry: entry.find(Index), others.values()) if index]
    candidates = Index.joined(indexes).candidates(probes_of(_viewing(footage).thumbnails)) if indexes else []
    return {lead.video_id for lead in candidates}


def search(job: Job, footage: Footage, ignored: frozenset[str]) -> Search:
    """A published video keeps its verdicts, so that it never becomes a duplicate of what came after it."""
    dataset, video = job.dataset, job.video
    before = known_duplicates(dataset, video.video_id)
    standing = [repeat for repeat in before or [] if original_exists(dataset, repeat)]
    if standing == before:
        return Search(tuple(standing), None, frozenset())
    viewing, read = _viewing(footage), set[str]()
    probes = list(probes_of(viewing.thumbnails))
    candidates = {lead for index in _unread_indexes(dataset, read) for lead in index.candidates(probes)}
    ignored |= {video.video_id}
    # What was its own stays so. Only the intervals whose original is gone are open again.
    own = [] if before is None else _between(before, viewing.duration_s)
    signature_of = functools.partial(_original, dataset)
    known = sorted([*standing, *own], key=lambda span: span.start_s)
    # After the index: `remove` writes a video's fingerprint before it deletes the keys.
    known = find_removed(viewing, probes, read_fingerprints(dataset), known)
    repeats = find_duplicates(
        viewing, [lead for lead in candidates if lead.video_id not in ignored], signature_of, known
    )
    repeats = find_replays(viewing, probes, _signature(job, viewing, repeats))
    found = tuple(repeat for repeat in repeats if repeat.verdict == DUPLICATE)
    return Search(found, frozenset(read), ignored | {lead.video_id for lead in candidates})


def enter(job: Job, footage: Footage, spans: list[Span], made: Search) -> None:
    """The last step before publishing. Of two runs with the same footage, only the first gets past it."""
    dataset, viewing = job.dataset, _viewing(footage)
    signature = _signature(job, viewing, [span for span in spans if span.verdict == DUPLICATE])
    # Only where a person fills the picture could a glimpse show a face.
    close_up = within(signature.seconds.t, (span for span in spans if span.verdict == "close_up"))
    probes = functools.cache(lambda: list(probes_of(viewing.thumbnails)))
    if made.indexes is not None and signatures.index_files(dataset).keys() - made.indexes:
        probes()  # now, and not while others wait for the lease
    with signatures.signing(dataset) as lease:
        for index in () if made.indexes is None else _unread_indexes(dataset, set(made.indexes)):
            if any(lead.video_id not in made.considered for lead in index.candidates(probes())):
                raise Overtaken
        signatures.add_signature(dataset, replace(signature, seconds=signature.seconds[~close_up]), lease)


def _unread_indexes(dataset: Dataset, read: set[str]) -> Iterator[Index]:
    copies = machine_store(f"indexes/{fingerprint(dataset.store.root)}") if dataset.store.is_remote else None
    return signatures.unread_indexes(dataset, read, copies)


def _original(dataset: Dataset, video_id: str) -> Signature | None:
    """Waits for a video that is being published. If that failed, its signature goes, and the search starts anew."""
    with lock_video(dataset, video_id):
        if has_footage(dataset, video_id):
            return signatures.read_signature(dataset, video_id)
        signatures.drop_signature(dataset, video_id)
    raise Overtaken


def _between(spans: list[Span], duration_s: float) -> list[Span]:
    edges = [0, *(edge for span in spans for edge in (span.start_s, span.end_s)), duration_s]
    return [Span(start_s, end_s, "own") for start_s, end_s in zip(edges[::2], edges[1::2], strict=True)]


def _signature(job: Job, viewing: Query, repeats: list[Span]) -> Signature:
    seconds = viewing.thumbnails.each_second()
    own = seconds[~within(seconds.t, repeats)]
    return Signature(job.video.video_id, job.video.source, viewing.duration_s, own, repeats)


def _viewing(footage: Footage) -> Query:
    return footage.entry("glimpses").load(Query)
