"""Finds duplicates among imported recordings, by a perceptual hash of each image.

A recording that is saved again, converted or trimmed keeps its images, but its clock may run at any other rate. So
every image of a new recording is looked up among the originals' images, one per second, and the pairs give the clock.
"""

import hashlib
import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from wildnav_data.dedup.duplicates import within
from wildnav_data.dedup.thumbnails import nearest_to_seconds
from wildnav_data.screen.spans import Span
from wildnav_format.objects import Box

IMAGE_PX = 160
"""The smallest long side at which a JPEG may be decoded to be hashed."""
ROWS, COLUMNS = 16, 24
BITS = ROWS * COLUMNS
MIN_CHANGE = 0.12
"""The share of bits that must change in a second. Waits and darkness look alike in any two recordings."""
MAX_MISMATCH, MAX_MEDIAN_MISMATCH = 0.35, 0.22
"""As a share of that change. Compressing again gives 0.03 to 0.2, and the same route with the camera 2 cm off 0.3."""
MAX_DISTANCE = 0.35
"""The share of differing bits at which a copy ends. Unrelated images give 0.5."""
MIN_KNOWN_BITS = 32
MIN_PAIRS = 5
MAX_GAP_S = 2
MAX_HITS_PER_KEY = 32

# Not from NumPy's generators, whose streams may change: datasets keep these hashes.
_RANDOM = np.frombuffer(hashlib.shake_128(b"wildnav").digest(2 * BITS), np.uint8).reshape(2, ROWS, COLUMNS) / 256
_STEPS, _OFFSETS = 8 + 6 * _RANDOM[0], 2 * _RANDOM[1]


@dataclass(frozen=True, slots=True)
class Hashes:
    """A bit for each cell of an image: whether its grey level lies in an odd or an even one of about 23 bands.

    Compression flips a few bits, and another view half. No bit tells light from dark, so no image can be recovered.
    """

    t: np.ndarray
    bits: np.ndarray
    """Packed, with a row for each time."""
    known: np.ndarray
    """In the same shape, the bits of the cells that were not blurred."""
    duration_s: float

    @classmethod
    def of(cls, images: Iterable[tuple[float, np.ndarray, Iterable[Box]]], duration_s: float) -> "Hashes":
        """Hashes grey images, given in order, each with its time and the boxes within which it may be blurred."""
        times, bits, known = [], bytearray(), bytearray()
        for t, grey, blurred in images:
            cells = _cell_weights(grey.shape[0], ROWS) @ grey @ _cell_weights(grey.shape[1], COLUMNS).T
            is_known = np.ones((ROWS, COLUMNS), bool)
            for box in blurred:
                left, top, right, bottom = np.rint(np.multiply(box, (COLUMNS, ROWS) * 2)).astype(int)
                is_known[max(top - 1, 0) : bottom + 1, max(left - 1, 0) : right + 1] = False
            bits += np.packbits((cells / _STEPS + _OFFSETS).astype(int) % 2).tobytes()
            known += np.packbits(is_known).tobytes()
            times.append(t)
        bit_rows, known_rows = (np.frombuffer(each, np.uint8).reshape(-1, BITS // 8) for each in (bits, known))
        return cls(np.array(times, float), bit_rows, known_rows, duration_s)

    def __getitem__(self, rows: np.ndarray) -> "Hashes":
        return Hashes(self.t[rows], self.bits[rows], self.known[rows], self.duration_s)

    def each_second(self) -> "Hashes":
        return self[nearest_to_seconds(self.t)]

    def outside(self, spans: Iterable[Span]) -> np.ndarray:
        """A mask of the per-second hashes that lie in none of the spans."""
        return ~within(np.rint(self.t), spans)


@lru_cache(maxsize=16)
def _cell_weights(pixels: int, cells: int) -> np.ndarray:
    """The matrix that resizes one axis bilinearly, with antialiasing."""
    centres = (np.arange(cells)[:, None] + 0.5) * pixels / cells
    weights = np.maximum(1 - np.abs(np.arange(pixels) + 0.5 - centres) / max(pixels / cells, 1), 0)
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


class Overlap(NamedTuple):
    """An interval of a copy, and the interval of the original that it shows."""

    original_id: str
    start_s: float
    end_s: float
    original_start_s: float
    original_end_s: float


class HashIndex:
    """Finds a recording's images among those of many originals, by exact lookup of each row of cells."""

    def __init__(self, originals: Mapping[str, Hashes]) -> None:
        self._ids, self._originals = list(originals), dict(originals)
        parts = [Hashes.of([], 0), *originals.values()]
        self._starts = np.cumsum([len(part.t) for part in parts])
        self._bits = np.concatenate([part.bits for part in parts])
        self._known = np.concatenate([part.known for part in parts])
        self._changes = np.concatenate([_changes(part) for part in parts])
        moving = np.flatnonzero(self._changes >= MIN_CHANGE)
        keys = _keys(self._bits[moving]).ravel()
        order = np.argsort(keys, kind="stable")
        self._keys, self._rows = keys[order], moving[order // ROWS]

    def overlaps(self, copy: Hashes, counted: Mapping[str, np.ndarray]) -> Iterator[Overlap]:
        """Yields the copy's overlaps with the originals in `counted`, using only the images that its masks keep."""
        if not counted:
            return
        all_rows, all_images = self._candidates(copy)
        edges = np.searchsorted(all_rows, self._starts)
        for owner in np.flatnonzero(np.diff(edges) >= MIN_PAIRS).tolist():
            if (video_id := self._ids[owner]) not in counted:
                continue
            own = slice(edges[owner], edges[owner + 1])
            rows, images = self._nearest(copy, all_rows[own], all_images[own])
            rows = rows - self._starts[owner]
            is_counted, original = counted[video_id][rows], self._originals[video_id]
            reached_s = -math.inf
            for original_t, t in _runs(original.t[rows[is_counted]], copy.t[images[is_counted]]):
                if original_t[-1] > reached_s and (bounds := _extended(original, copy, original_t, t)):
                    reached_s = bounds[-1]
                    yield Overlap(video_id, *bounds)

    def _candidates(self, copy: Hashes) -> tuple[np.ndarray, np.ndarray]:
        """The pairs of an index row and an image of the copy that share a key, sorted."""
        keys = _keys(copy.bits).ravel()
        first = np.searchsorted(self._keys, keys)
        counts = np.minimum(np.searchsorted(self._keys, keys, "right") - first, MAX_HITS_PER_KEY)
        queries = np.repeat(np.arange(len(keys)), counts)
        rows = self._rows[first[queries] + np.arange(len(queries)) - np.repeat(np.cumsum(counts) - counts, counts)]
        # A pair that shares several keys is compared once.
        pairs = np.sort(rows << 32 | queries // ROWS)
        return np.divmod(pairs[np.diff(pairs, prepend=-1) > 0], 1 << 32)

    def _nearest(self, copy: Hashes, rows: np.ndarray, images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Keeps the candidates that are the same image, and of those the nearest for each row."""
        distances = _distance(self._bits[rows], copy.bits[images], self._known[rows])
        same = np.flatnonzero(distances < MAX_MISMATCH * self._changes[rows])
        same = same[np.argsort(distances[same], kind="stable")]
        nearest = same[np.unique(rows[same], return_index=True)[1]]
        return rows[nearest], images[nearest]


def _runs(original_t: np.ndarray, t: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Splits pairs of times into runs in which both clocks go steadily."""
    if len(t) < MIN_PAIRS or (speed := np.median(np.diff(t) / np.diff(original_t))) <= 0:
        return
    steps_s = np.diff(original_t)
    breaks = np.flatnonzero(np.abs(np.diff(t) / speed - steps_s) > 0.7 + 0.2 * steps_s) + 1
    for run in np.split(np.arange(len(t)), breaks):
        if len(run) >= MIN_PAIRS and t[run[-1]] > t[run[0]]:
            yield original_t[run], t[run]


def _extended(
    original: Hashes, copy: Hashes, original_t: np.ndarray, t: np.ndarray
) -> tuple[float, float, float, float] | None:
    """Grows a run to the copy's interval and the original's: through waits, until either ends or the images differ."""
    speed, offset_s = np.polyfit(original_t, t, 1)
    start_s, end_s = max(0, -offset_s / speed), min(original.duration_s, (copy.duration_s - offset_s) / speed)
    shared = original[(start_s <= original.t) & (original.t < end_s)]
    near = (np.searchsorted(copy.t, speed * shared.t + offset_s)[:, None] + np.arange(-3, 3)).clip(0, len(copy.t) - 1)
    distances = _distance(shared.bits[:, None], copy.bits[near], shared.known[:, None]).min(axis=1)
    changes = _changes(shared)
    # Two passes along one route can cross for a moment. A copy is the same in most of its seconds.
    evidence = (original_t[0] <= shared.t) & (shared.t <= original_t[-1]) & (changes >= MIN_CHANGE)
    if not evidence.any() or np.median(distances[evidence] / changes[evidence]) > MAX_MEDIAN_MISMATCH:
        return None
    differs = distances > MAX_DISTANCE
    for run in np.split(np.arange(len(differs)), np.flatnonzero(np.diff(differs)) + 1):
        if differs[run[0]] and len(run) > MAX_GAP_S:
            if shared.t[run[-1]] < original_t[0]:
                start_s = shared.t[run[-1]]
            elif shared.t[run[0]] > original_t[-1]:
                end_s = min(end_s, shared.t[run[0]])
    return speed * start_s + offset_s, speed * end_s + offset_s, start_s, end_s


def _changes(seconds: Hashes) -> np.ndarray:
    """How far each image is from the nearer of its neighbours."""
    changes = np.full(len(seconds.t), 0.5)
    changes[1:] = _distance(seconds.bits[1:], seconds.bits[:-1], seconds.known[1:])
    changes[:-1] = np.minimum(changes[:-1], _distance(seconds.bits[:-1], seconds.bits[1:], seconds.known[:-1]))
    return changes


def _distance(one: np.ndarray, other: np.ndarray, known: np.ndarray) -> np.ndarray:
    """The share of the known bits that differ. Where hardly any is known it is 0, as in a wait."""
    differing, count = (np.bitwise_count(bits.view(np.uint64)).sum(axis=-1) for bits in ((one ^ other) & known, known))
    return differing / np.where(count < MIN_KNOWN_BITS, np.inf, count)


def _keys(bits: np.ndarray) -> np.ndarray:
    """The lookup keys of hashes: for each row of cells, its number and its 24 bits."""
    cells = bits.reshape(-1, ROWS, COLUMNS // 8) @ np.array([1 << 16, 1 << 8, 1], np.uint32)
    return cells | np.arange(ROWS, dtype=np.uint32) << np.uint32(COLUMNS)
