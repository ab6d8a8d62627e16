"""The intervals of a video that repeat an original or the video itself, as spans that name what they repeat."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from wildnav_data.dedup.fingerprint import Fingerprint, follow_removed
from wildnav_data.dedup.hashes import HASH_S, Probes
from wildnav_data.dedup.index import Candidate, Index
from wildnav_data.dedup.thumbnails import Thumbnails
from wildnav_data.dedup.verification import Match, follow
from wildnav_data.screen.spans import DUPLICATE, REMOVED_SOURCE, Span, duplicate_detail

REACH_S = 1.1
"""A repeat goes on beyond the last second that was matched, until a cut or the next second."""
SAME_OFFSET_S, SAME_PLACE_S = 0.3, 1.5
SOONEST_REPLAY_S = 5
SHORTEST_S = 0.5


@dataclass(frozen=True, slots=True)
class Query:
    """The video in question, at the rate at which it was tracked."""

    thumbnails: Thumbnails
    breaks: np.ndarray
    """The frames at which a new shot starts."""
    duration_s: float


@dataclass(frozen=True, slots=True)
class Signature:
    """What a dataset remembers of a video."""

    video_id: str
    source: str
    duration_s: float
    seconds: Thumbnails
    """Those of which it is the original."""
    duplicates: list[Span]


def within(t: np.ndarray, spans: Iterable[Span]) -> np.ndarray:
    """`t` rises."""
    inside = np.zeros(len(t), bool)
    for first, end in np.searchsorted(t, [(span.start_s, span.end_s) for span in spans]):
        inside[first:end] = True
    return inside


def find_duplicates(
    viewing: Query,
    candidates: Iterable[Candidate],
    signature_of: Callable[[str], Signature | None],
    known: Sequence[Span],
) -> list[Span]:
    """With those `known`, in order and without overlap. A signature is read only for footage not yet explained."""
    ledger = _Ledger(viewing, known)
    read = lru_cache(1)(signature_of)
    for lead in sorted(candidates, key=lambda lead: (lead.video_id, lead.stretch != 1, lead)):
        if ledger.is_open(lead) and (original := read(lead.video_id)):
            ledger.note(lead, original, follow(lead, viewing.thumbnails, original.seconds))
    return ledger.spans


def find_removed(
    viewing: Query, probes: Iterable[Probes], removed: dict[str, Fingerprint], known: Sequence[Span]
) -> list[Span]:
    """With those `known`, as in `find_repeats`."""
    ledger, t = _Ledger(viewing, known), viewing.thumbnails.t
    edges = np.concatenate([[0], viewing.breaks, [len(t)]]).astype(int)
    for lead in sorted(Index.joined([each.index for each in removed.values()]).candidates(probes) if removed else []):
        if ledger.is_open(lead):
            fingerprint = removed[lead.video_id]
            shot = np.searchsorted(t[viewing.breaks], lead.second + lead.offset_s + HASH_S / 2, "right")
            original = Signature(lead.video_id, REMOVED_SOURCE, fingerprint.duration_s, Thumbnails.joined([]), [])
            ledger.note(
                lead, original, follow_removed(lead, viewing.thumbnails[slice(*edges[shot : shot + 2])], fingerprint)
            )
    return ledger.spans


def find_replays(viewing: Query, probes: Iterable[Probes], own: Signature) -> list[Span]:
    """With its repeats. Of two showings, the one in the longer shot is the original, and else the earlier."""
    ledger = _Ledger(viewing, own.duplicates)
    edges = np.concatenate([[0], viewing.thumbnails.t[viewing.breaks], [viewing.duration_s]])
    lengths_s = np.rint(np.diff(edges))

    def standing(t: np.ndarray) -> np.ndarray:
        return lengths_s[np.searchsorted(edges[1:-1], t, "right")] - t / (viewing.duration_s + 1)

    t = own.seconds.t
    candidates = [
        lead for lead in Index.of(own.video_id, own.seconds).candidates(probes) if abs(lead.offset_s) > SOONEST_REPLAY_S
    ]
    for lead in sorted(candidates, key=lambda lead: (-standing(np.array(lead.second + HASH_S / 2)), lead)):
        if ledger.is_open(lead):
            barred = np.flatnonzero((standing(t) < standing(t + lead.offset_s)) | within(t, ledger.spans))
            edge = np.searchsorted(t[barred], lead.second + HASH_S / 2)
            before, after = np.concatenate([[-1], barred, [len(t)]])[edge : edge + 2]
            ledger.note(lead, own, follow(lead, viewing.thumbnails, own.seconds[before + 1 : after]))
    return ledger.spans


def _place(span: Span) -> tuple[float, float]:
    """An empty span comes before the one that starts with it."""
    return span.start_s, span.end_s


class _Ledger:
    def __init__(self, viewing: Query, spans: Iterable[Span]) -> None:
        self.spans = sorted(spans, key=_place)
        self._viewing = viewing
        self._followed: dict[tuple[str, bool], list[Match]] = defaultdict(list)

    def is_open(self, lead: Candidate) -> bool:
        middle_s = lead.second + HASH_S / 2 + lead.offset_s
        begun = bisect_right(self.spans, middle_s, key=lambda span: span.start_s)
        is_explained = begun and middle_s < self.spans[begun - 1].end_s
        return not is_explained and not self._followed_near(lead, SAME_OFFSET_S)

    def note(self, lead: Candidate, original: Signature, match: Match | None) -> None:
        if match is None:
            return
        # A piece of a lookalike that was refused can pass by luck. A true copy would reach as far as it did.
        is_piece = any(len(other.t) > len(match.t) + 1 for other in self._followed_near(lead, SAME_PLACE_S))
        self._followed[lead.video_id, lead.mirrored].append(match)
        if match.is_copy and not is_piece:
            for interval in self._unexplained(*self._interval(match, original)):
                times = interval - np.interp(interval, match.t + match.offsets_s, match.offsets_s)
                detail = duplicate_detail(original.source, original.video_id, *np.clip(times, 0, original.duration_s))
                self.spans.append(Span(*interval, DUPLICATE, detail))
            self.spans.sort(key=_place)

    def _followed_near(self, lead: Candidate, reach_s: float) -> list[Match]:
        middle_s = lead.second + HASH_S / 2
        return [
            match
            for match in self._followed[lead.video_id, lead.mirrored]
            if match.t[0] <= middle_s <= match.t[-1]
            and abs(np.interp(lead.second, match.t, match.offsets_s) - lead.offset_s) < reach_s
        ]

    def _interval(self, match: Match, original: Signature) -> tuple[float, float]:
        t, breaks, duration_s = self._viewing.thumbnails.t, self._viewing.breaks, self._viewing.duration_s
        first_s, last_s = match.t[[0, -1]] + match.offsets_s[[0, -1]]
        starts, ends = t[breaks], t[breaks - 1]
        stretch = (last_s - first_s) / (match.t[-1] - match.t[0])
        start_s = max(
            first_s - stretch * min(REACH_S, match.t[0]), starts[starts < first_s + 0.05].max(initial=-np.inf)
        )
        cut_s = ends[ends > last_s - 0.05].min(initial=np.inf)
        end_s = min(last_s + stretch * min(REACH_S, original.duration_s - match.t[-1]), cut_s)
        # On frames, as the ledger will have them.
        start_s, end_s = t[np.searchsorted(t, (start_s, end_s)).clip(max=len(t) - 1)]
        return start_s if start_s > t[0] + SHORTEST_S else 0.0, end_s if end_s < t[-1] - SHORTEST_S else duration_s

    def _unexplained(self, start_s: float, end_s: float) -> list[tuple[float, float]]:
        edges = [start_s, *(edge for span in self.spans for edge in (span.start_s, span.end_s)), end_s]
        gaps = np.clip(edges, start_s, end_s).reshape(-1, 2).tolist()
        return [(first_s, last_s) for first_s, last_s in gaps if last_s - first_s > SHORTEST_S]
