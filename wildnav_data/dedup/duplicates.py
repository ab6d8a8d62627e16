"""Turns candidates into `duplicate` spans: of other videos, of removed videos, and of the video itself."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from wildnav_data.dedup.fingerprint import Fingerprint, verify_removed
from wildnav_data.dedup.hashes import HASH_S, Probes
from wildnav_data.dedup.index import Candidate, Index
from wildnav_data.dedup.thumbnails import Thumbnails
from wildnav_data.dedup.verification import Match, verify
from wildnav_data.screen.spans import DUPLICATE, REMOVED_SOURCE, Span, duplicate_detail

REACH_S = 1.1
"""A duplicate goes on beyond the last second that was matched, until a cut or the next second."""
SAME_OFFSET_S, SAME_PLACE_S = 0.3, 1.5
MIN_REPLAY_OFFSET_S = 5
MIN_SPAN_S = 0.5


@dataclass(frozen=True, slots=True)
class Query:
    """The video that is searched for duplicates, at the rate at which it was tracked."""

    thumbnails: Thumbnails
    breaks: np.ndarray
    """The frames at which a new shot starts."""
    duration_s: float


@dataclass(frozen=True, slots=True)
class Signature:
    """What a dataset stores of a video, to recognise copies of it."""

    video_id: str
    source: str
    duration_s: float
    seconds: Thumbnails
    """One thumbnail for each second of which it is the original."""
    duplicates: list[Span]


def within(t: np.ndarray, spans: Iterable[Span]) -> np.ndarray:
    """A mask of the sorted times that lie in any of the spans."""
    inside = np.zeros(len(t), bool)
    for first, end in np.searchsorted(t, [(span.start_s, span.end_s) for span in spans]):
        inside[first:end] = True
    return inside


def find_duplicates(
    query: Query,
    candidates: Iterable[Candidate],
    signature_of: Callable[[str], Signature | None],
    known: Sequence[Span],
) -> list[Span]:
    """Adds the duplicates of other videos to the `known` spans. The result is sorted and has no overlaps.

    A signature is read only for footage that no span covers yet.
    """
    matches = _Matches(query, known)
    read = lru_cache(1)(signature_of)
    for candidate in sorted(candidates, key=lambda candidate: (candidate.video_id, candidate.stretch != 1, candidate)):
        if matches.is_new(candidate) and (original := read(candidate.video_id)):
            matches.add(candidate, original, verify(candidate, query.thumbnails, original.seconds))
    return matches.spans


def find_removed(
    query: Query, probes: Iterable[Probes], removed: dict[str, Fingerprint], known: Sequence[Span]
) -> list[Span]:
    """Adds the duplicates of removed videos to the `known` spans."""
    matches, t = _Matches(query, known), query.thumbnails.t
    edges = np.concatenate([[0], query.breaks, [len(t)]]).astype(int)
    for candidate in sorted(
        Index.joined([each.index for each in removed.values()]).candidates(probes) if removed else []
    ):
        if matches.is_new(candidate):
            fingerprint = removed[candidate.video_id]
            shot = np.searchsorted(t[query.breaks], candidate.second + candidate.offset_s + HASH_S / 2, "right")
            original = Signature(candidate.video_id, REMOVED_SOURCE, fingerprint.duration_s, Thumbnails.joined([]), [])
            matches.add(
                candidate,
                original,
                verify_removed(candidate, query.thumbnails[slice(*edges[shot : shot + 2])], fingerprint),
            )
    return matches.spans


def find_replays(query: Query, probes: Iterable[Probes], own: Signature) -> list[Span]:
    """Adds the footage that the video shows twice to its duplicates.

    The original is the showing in the longer shot, or else the earlier one.
    """
    matches = _Matches(query, own.duplicates)
    edges = np.concatenate([[0], query.thumbnails.t[query.breaks], [query.duration_s]])
    lengths_s = np.rint(np.diff(edges))

    def priority(t: np.ndarray) -> np.ndarray:
        return lengths_s[np.searchsorted(edges[1:-1], t, "right")] - t / (query.duration_s + 1)

    t = own.seconds.t
    candidates = [
        candidate
        for candidate in Index.of(own.video_id, own.seconds).candidates(probes)
        if abs(candidate.offset_s) > MIN_REPLAY_OFFSET_S
    ]
    for candidate in sorted(
        candidates, key=lambda candidate: (-priority(np.array(candidate.second + HASH_S / 2)), candidate)
    ):
        if matches.is_new(candidate):
            excluded = np.flatnonzero((priority(t) < priority(t + candidate.offset_s)) | within(t, matches.spans))
            edge = np.searchsorted(t[excluded], candidate.second + HASH_S / 2)
            before, after = np.concatenate([[-1], excluded, [len(t)]])[edge : edge + 2]
            matches.add(candidate, own, verify(candidate, query.thumbnails, own.seconds[before + 1 : after]))
    return matches.spans


def _order(span: Span) -> tuple[float, float]:
    """The sort key. An empty span comes before the one that starts with it."""
    return span.start_s, span.end_s


class _Matches:
    """The spans found so far, and the matches that were verified, so that none is verified twice."""

    def __init__(self, query: Query, spans: Iterable[Span]) -> None:
        self.spans = sorted(spans, key=_order)
        self._query = query
        self._verified: dict[tuple[str, bool], list[Match]] = defaultdict(list)

    def is_new(self, candidate: Candidate) -> bool:
        middle_s = candidate.second + HASH_S / 2 + candidate.offset_s
        begun = bisect_right(self.spans, middle_s, key=lambda span: span.start_s)
        is_explained = begun and middle_s < self.spans[begun - 1].end_s
        return not is_explained and not self._verified_near(candidate, SAME_OFFSET_S)

    def add(self, candidate: Candidate, original: Signature, match: Match | None) -> None:
        if match is None:
            return
        # A piece of a lookalike that was refused can pass by luck. A true copy would reach as far as it did.
        is_piece = any(len(other.t) > len(match.t) + 1 for other in self._verified_near(candidate, SAME_PLACE_S))
        self._verified[candidate.video_id, candidate.mirrored].append(match)
        if match.is_copy and not is_piece:
            for interval in self._unexplained(*self._interval(match, original)):
                times = interval - np.interp(interval, match.t + match.offsets_s, match.offsets_s)
                detail = duplicate_detail(original.source, original.video_id, *np.clip(times, 0, original.duration_s))
                self.spans.append(Span(*interval, DUPLICATE, detail))
            self.spans.sort(key=_order)

    def _verified_near(self, candidate: Candidate, reach_s: float) -> list[Match]:
        middle_s = candidate.second + HASH_S / 2
        return [
            match
            for match in self._verified[candidate.video_id, candidate.mirrored]
            if match.t[0] <= middle_s <= match.t[-1]
            and abs(np.interp(candidate.second, match.t, match.offsets_s) - candidate.offset_s) < reach_s
        ]

    def _interval(self, match: Match, original: Signature) -> tuple[float, float]:
        t, breaks, duration_s = self._query.thumbnails.t, self._query.breaks, self._query.duration_s
        first_s, last_s = match.t[[0, -1]] + match.offsets_s[[0, -1]]
        starts, ends = t[breaks], t[breaks - 1]
        stretch = (last_s - first_s) / (match.t[-1] - match.t[0])
        start_s = max(
            first_s - stretch * min(REACH_S, match.t[0]), starts[starts < first_s + 0.05].max(initial=-np.inf)
        )
        cut_s = ends[ends > last_s - 0.05].min(initial=np.inf)
        end_s = min(last_s + stretch * min(REACH_S, original.duration_s - match.t[-1]), cut_s)
        # Snapped to frames, as the video's other spans are.
        start_s, end_s = t[np.searchsorted(t, (start_s, end_s)).clip(max=len(t) - 1)]
        return start_s if start_s > t[0] + MIN_SPAN_S else 0.0, end_s if end_s < t[-1] - MIN_SPAN_S else duration_s

    def _unexplained(self, start_s: float, end_s: float) -> list[tuple[float, float]]:
        edges = [start_s, *(edge for span in self.spans for edge in (span.start_s, span.end_s)), end_s]
        gaps = np.clip(edges, start_s, end_s).reshape(-1, 2).tolist()
        return [(first_s, last_s) for first_s, last_s in gaps if last_s - first_s > MIN_SPAN_S]
