"""The index: the hashes of many videos in one sorted array, and the candidates that a video's probes find in it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from wildnav_data.dedup.hashes import Probes, hashes_of
from wildnav_data.dedup.thumbnails import Thumbnails

MAX_HITS_PER_HASH = 32
"""A hash that is commoner than this says little, and must not flood a search."""
OFFSET_BIN_S = 0.5
MIN_VOTE_GAP_S, MAX_VOTE_GAP_S = 2, 12
"""Hashes that are nearer share bits, so they would agree by chance."""
_ROW = np.uint64(2**32 - 1)


class Candidate(NamedTuple):
    """A possible duplicate: two hashes of an original occur in the video, equally far apart."""

    video_id: str
    second: int
    offset_s: float
    """The video's time less the original's, at that second."""
    mirrored: bool
    stretch: float


@dataclass(frozen=True, slots=True)
class Index:
    """Maps hashes to rows, which number the seconds of its videos, one video after another."""

    ids: np.ndarray
    ends: np.ndarray
    """The row after each video's last."""
    entries: np.ndarray
    """A hash in the upper 32 bits and its row in the lower, sorted."""

    @classmethod
    def of(cls, video_id: str, original: Thumbnails) -> "Index":
        hashes, seconds = hashes_of(original)
        entries = np.sort(hashes.astype(np.uint64) << np.uint64(32) | seconds)
        return cls(np.array([int(video_id, 16)], np.uint64), np.array([seconds.max(initial=0) + 1], np.uint64), entries)

    @classmethod
    def joined(cls, parts: Sequence["Index"]) -> "Index":
        starts = np.cumsum([0, *(int(part.ends.max(initial=0)) for part in parts[:-1])]).astype(np.uint64)
        entries = np.concatenate([part.entries + start for part, start in zip(parts, starts, strict=True)])
        entries.sort(kind="stable")  # which merges the sorted parts
        ends = np.concatenate([part.ends + start for part, start in zip(parts, starts, strict=True)])
        return cls(np.concatenate([part.ids for part in parts]), ends, entries)

    @classmethod
    def unpack(cls, words: np.ndarray) -> "Index":
        """Undoes `pack` without copying, so a search of a memory-mapped file reads only the pages that it touches."""
        count = int(words[0])
        return cls(*np.split(words[1:], [count, 2 * count]))

    def pack(self) -> np.ndarray:
        return np.concatenate([np.array([len(self.ids)], np.uint64), self.ids, self.ends, self.entries])

    @property
    def video_ids(self) -> list[str]:
        return [f"{number:016x}" for number in self.ids.tolist()]

    def only(self, kept: np.ndarray) -> "Index":
        """The index of the videos that the mask keeps."""
        lengths = np.diff(self.ends, prepend=np.uint64(0))
        owners = np.searchsorted(self.ends, self.entries & _ROW, "right")
        freed = np.cumsum(lengths * ~kept)
        return Index(self.ids[kept], (self.ends - freed)[kept], (self.entries - freed[owners])[kept[owners]])

    def candidates(self, batches: Iterable[Probes]) -> list[Candidate]:
        found = [self._hits(probes) for probes in batches] if len(self.entries) else []
        if not found:
            return []
        rows, t, mirrored, stretches = map(np.concatenate, zip(*found, strict=True))
        owners = np.searchsorted(self.ends, rows, "right")
        seconds = (rows - np.append(np.uint64(0), self.ends)[owners]).astype(np.int64)
        offsets_s, bins = t - seconds, (t - stretches * seconds) / OFFSET_BIN_S
        # Two grids, so that no two votes are parted by a bin's edge alone.
        grids = np.floor(bins), np.rint(bins)
        hits = np.union1d(*(_voted(np.stack([owners, mirrored, stretches, grid]), seconds) for grid in grids))
        ids = (f"{number:016x}" for number in self.ids[owners[hits]].tolist())
        return list(map(Candidate, ids, *(each[hits].tolist() for each in (seconds, offsets_s, mirrored, stretches))))

    def _hits(self, probes: Probes) -> tuple[np.ndarray, ...]:
        lowest = probes.hashes.astype(np.uint64) << np.uint64(32)
        first = np.searchsorted(self.entries, lowest)
        matched = np.flatnonzero(self.entries.take(first, mode="clip") & ~_ROW == lowest)
        counts = np.minimum(
            np.searchsorted(self.entries, lowest[matched] | _ROW, "right") - first[matched], MAX_HITS_PER_HASH
        )
        queries = np.repeat(matched, counts)
        places = first[queries] + np.arange(len(queries)) - np.repeat(np.cumsum(counts) - counts, counts)
        stretches = np.full(len(queries), probes.stretch, float)
        return self.entries[places] & _ROW, probes.t[queries], probes.mirrored[queries], stretches


def _voted(diagonals: np.ndarray, seconds: np.ndarray) -> np.ndarray:
    """Keeps one hit for each second that a later second at the same offset confirms."""
    order = np.lexsort((seconds, *diagonals))
    number = np.cumsum(np.diff(diagonals[:, order], prepend=-1).any(axis=0))
    places, first = np.unique(number << 32 | seconds[order], return_index=True)
    later = np.searchsorted(places, places + MAX_VOTE_GAP_S, "right") - np.searchsorted(places, places + MIN_VOTE_GAP_S)
    return order[first[later > 0]]
