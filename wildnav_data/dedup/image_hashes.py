"""Hashes of a recording's images, and the intervals in which one recording shows the very images of another.

A recording that is saved again, converted or trimmed keeps its images, but its clock may run at any other rate. So
every image of a new recording is looked up among the originals' one a second, and the pairs give the clock.
"""

import hashlib
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from PIL import Image

from wildnav_data.dedup.duplicates import within
from wildnav_data.dedup.thumbnails import nearest_to_seconds
from wildnav_data.screen.spans import Span
from wildnav_format.objects import Box

IMAGE_PX = 160
"""Images are decoded at this size to be hashed."""
ROWS, COLUMNS = 16, 24
BITS = ROWS * COLUMNS
MIN_CHANGE = 0.12
"""Of the bits, from one second to the next. Waits and darkness look alike in any two recordings."""
MAX_MISMATCH, MAX_MEDIAN_MISMATCH = 0.35, 0.22
"""As a share of that change. Compressing again gives 0.03 to 0.2, and the same route with the camera 2 cm off 0.3."""
MAX_DISTANCE = 0.35
"""Of the bits, for a copy to go on. Unrelated images give 0.5."""
MIN_KNOWN_BITS = 32
MIN_PAIRS = 5
LONGEST_LAPSE_S = 2
MAX_HITS_PER_KEY = 32

# Not from NumPy's generators, whose streams may change: datasets keep these hashes.
_RANDOM = np.frombuffer(hashlib.shake_128(b"wildnav").digest(2 * BITS), np.uint8).reshape(2, ROWS, COLUMNS) / 256
_STEPS, _OFFSETS = 8 + 6 * _RANDOM[0], 2 * _RANDOM[1]
_ONES = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1).sum(axis=1, dtype=np.uint8)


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
        """From RGB images in order, each with its time and the boxes within which it may be blurred."""
        times, bits, known = [], bytearray(), bytearray()
        for t, rgb, blurred in images:
            cells = Image.fromarray(rgb).convert("F").resize((COLUMNS, ROWS), Image.Resampling.BILINEAR)
            is_known = np.ones((ROWS, COLUMNS), bool)
            for box in blurred:
                left, top, right, bottom = np.rint(np.multiply(box, (COLUMNS, ROWS) * 2)).astype(int)
                is_known[max(top - 1, 0) : bottom + 1, max(left - 1, 0) : right + 1] = False
            bits += np.packbits((np.asarray(cells) / _STEPS + _OFFSETS).astype(int) % 2).tobytes()
            known += np.packbits(is_known).tobytes()
            times.append(t)
        bit_rows, known_rows = (np.frombuffer(each, np.uint8).reshape(-1, BITS // 8) for each in (bits, known))
        return cls(np.array(times, float), bit_rows, known_rows, duration_s)

    def __getitem__(self, rows: np.ndarray) -> "Hashes":
        return Hashes(self.t[rows], self.bits[rows], self.known[rows], self.duration_s)

    def each_second(self) -> "Hashes":
        return self[nearest_to_seconds(self.t)]

    def outside(self, spans: Iterable[Span]) -> np.ndarray:
        """Of hashes for each second, those whose second lies in none of the spans."""
        return ~within(np.rint(self.t), spans)


class Overlap(NamedTuple):
    original_id: str
    start_s: float
    end_s: float
    original_start_s: float
    original_end_s: float


class HashIndex:
    """Finds a recording's images among those of many originals, by rows of cells whose bits are all the same."""

    def __init__(self, originals: Mapping[str, Hashes]) -> None:
        self._ids, self._originals = list(originals), dict(originals)
        parts = [Hashes.of([], 0), *originals.values()]
        self._starts = np.cumsum([len(part.t) for part in parts])
        self._bits = np.concatenate([part.bits for part in parts])
        self._known = np.concatenate([part.known for part in parts])
        self._changes = np.concatenate([_changes(part) for part in parts])
        lively = np.flatnonzero(self._changes >= MIN_CHANGE)
        keys = _keys(self._bits[lively]).ravel()
        order = np.argsort(keys, kind="stable")
        self._keys, self._rows = keys[order], lively[order // ROWS]

    def overlaps(self, copy: Hashes, counted: Mapping[str, np.ndarray]) -> Iterator[Overlap]:
        """Only with the originals in `counted`, and those of their images that its masks keep."""
        pairs: dict[int, list[tuple[int, int]]] = defaultdict(list)
        for row, image in zip(*self._pairs(copy), strict=True):
            owner = int(np.searchsorted(self._starts, row, "right")) - 1
            if self._ids[owner] in counted and counted[self._ids[owner]][row - self._starts[owner]]:
                pairs[owner].append((row - self._starts[owner], image))
        for owner, found in pairs.items():
            original, (rows, images) = self._originals[self._ids[owner]], np.transpose(found)
            reached_s = -math.inf
            for original_t, t in _runs(original.t[rows], copy.t[images]):
                if original_t[-1] > reached_s and (bounds := _extended(original, copy, original_t, t)):
                    reached_s = bounds[-1]
                    yield Overlap(self._ids[owner], *bounds)

    def _pairs(self, copy: Hashes) -> tuple[np.ndarray, np.ndarray]:
        """The originals' images that the copy has, in order, and its nearest image to each."""
        keys = _keys(copy.bits).ravel()
        first = np.searchsorted(self._keys, keys)
        counts = np.minimum(np.searchsorted(self._keys, keys, "right") - first, MAX_HITS_PER_KEY)
        asking = np.repeat(np.arange(len(keys)), counts)
        rows = self._rows[first[asking] + np.arange(len(asking)) - np.repeat(np.cumsum(counts) - counts, counts)]
        images = asking // ROWS
        distances = _distance(self._bits[rows], copy.bits[images], self._known[rows])
        same = np.flatnonzero(distances < MAX_MISMATCH * self._changes[rows])
        same = same[np.argsort(distances[same], kind="stable")]
        nearest = same[np.unique(rows[same], return_index=True)[1]]
        return rows[nearest], images[nearest]


def _runs(original_t: np.ndarray, t: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Pairs of times between which both clocks run steadily."""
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
    """The copy's interval and the original's. They go on through waits, until either ends or the images part."""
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
    for lapse in np.split(np.arange(len(differs)), np.flatnonzero(np.diff(differs)) + 1):
        if differs[lapse[0]] and len(lapse) > LONGEST_LAPSE_S:
            if shared.t[lapse[-1]] < original_t[0]:
                start_s = shared.t[lapse[-1]]
            elif shared.t[lapse[0]] > original_t[-1]:
                end_s = min(end_s, shared.t[lapse[0]])
    return speed * start_s + offset_s, speed * end_s + offset_s, start_s, end_s


def _changes(seconds: Hashes) -> np.ndarray:
    """How far each image is from the nearer of its neighbours."""
    changes = np.full(len(seconds.t), 0.5)
    changes[1:] = _distance(seconds.bits[1:], seconds.bits[:-1], seconds.known[1:])
    changes[:-1] = np.minimum(changes[:-1], _distance(seconds.bits[:-1], seconds.bits[1:], seconds.known[:-1]))
    return changes


def _distance(one: np.ndarray, other: np.ndarray, known: np.ndarray) -> np.ndarray:
    """The share of the known bits that differ. Where hardly any is known it is 0, as in a wait."""
    count = _ONES[known].sum(axis=-1)
    return _ONES[(one ^ other) & known].sum(axis=-1) / np.where(count < MIN_KNOWN_BITS, np.inf, count)


def _keys(bits: np.ndarray) -> np.ndarray:
    """For each row of cells, its number and its 24 bits."""
    cells = bits.reshape(-1, ROWS, COLUMNS // 8) @ np.array([1 << 16, 1 << 8, 1], np.uint32)
    return cells | np.arange(ROWS, dtype=np.uint32) << np.uint32(COLUMNS)
