"""Perceptual hashes of how the image changes over three seconds. What stays put, such as a watermark, cancels out."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from wildnav_data.dedup.thumbnails import HEIGHT, WIDTH, Thumbnails

HASH_S = 3
FREQUENCIES = np.array([(down, across) for down in range(3) for across in range(6)][:16])
"""The DCT terms that are hashed. A crop changes the lowest frequencies least."""
ROWS, COLUMNS = (0.08, 0.8), (0.05, 0.95)
"""The part of the image that hashes describe. Captions come and go below it."""
WEAK_BITS = {1: 5, 1.08: 3, 0.92: 3}
"""For each zoom that is tried, how many of a hash's weakest bits are tried both ways."""
STRETCHES = (1, 0.935, 1.07)
"""How many seconds a copy takes for one of its original's. Each stands for those within 4% of it."""
MIN_CHANGE = 0.3
"""In grey levels. Below it, a hash would describe the codec's noise."""
BATCH_FRAMES = 6000

_BITS = np.uint32(1) << np.arange(2 * len(FREQUENCIES), dtype=np.uint32)
_MIRROR = _BITS[np.tile(FREQUENCIES[:, 1] % 2 == 1, 2)].sum(dtype=np.uint32)


@dataclass(frozen=True, slots=True)
class Probes:
    """The hashes to look up for some frames (multi-probe search), sorted."""

    hashes: np.ndarray
    t: np.ndarray
    mirrored: np.ndarray
    stretch: float


def hashes_of(original: Thumbnails) -> tuple[np.ndarray, np.ndarray]:
    """The 32-bit hashes of a video with one thumbnail per second, and the second at which each starts."""
    seconds = np.rint(original.t).astype(np.uint32)
    first = np.flatnonzero(seconds[HASH_S:] - seconds[:-HASH_S] == HASH_S)
    changes, moving = _changes([original.images[first + step].astype(np.float32) for step in range(HASH_S + 1)])
    return (dct_coefficients(changes, FREQUENCIES, zoom=1) > 0) @ _BITS, seconds[first[moving]]


def probes_of(video: Thumbnails) -> Iterator[Probes]:
    """Yields probes that start at every frame, since a trim can put the original's seconds anywhere."""
    for stretch in STRETCHES:
        starts = video.t[video.t + stretch * HASH_S <= video.t.max(initial=0)]
        if stretch != 1:  # the original's seconds then drift across the frames, so half of them meet these
            starts = starts[::2]
        for first in range(0, len(starts), BATCH_FRAMES):
            yield _probes(video, starts[first : first + BATCH_FRAMES], stretch)


def _probes(video: Thumbnails, t: np.ndarray, stretch: float) -> Probes:
    changes, moving = _changes([video.at(t + stretch * step) for step in range(HASH_S + 1)])
    hashes = np.hstack(
        [_variants(dct_coefficients(changes, FREQUENCIES, zoom), bits) for zoom, bits in WEAK_BITS.items()]
    )
    with_mirrored = np.hstack([hashes, hashes ^ _MIRROR])
    order = np.argsort(with_mirrored, axis=None)
    frames, variants = np.divmod(order, with_mirrored.shape[1])
    return Probes(
        with_mirrored.ravel()[order], t[moving].astype(np.float32)[frames], variants >= hashes.shape[1], stretch
    )


def _changes(images: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    return normalised_changes(np.stack([images[2] - images[0], images[3] - images[1]], axis=1))


def normalised_changes(changes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Normalises differences of shape (hashes, steps, HEIGHT, WIDTH). Returns those with motion, and their mask."""
    mean = np.abs(changes).mean(axis=(2, 3), keepdims=True)
    moving = (mean > MIN_CHANGE).all(axis=(1, 2, 3))
    # With tanh, one patch that changes much cannot decide every bit.
    return np.tanh(changes[moving] / (2 * mean[moving])), moving


def dct_coefficients(changes: np.ndarray, frequencies: np.ndarray, zoom: float) -> np.ndarray:
    down, across = _cosines(frequencies[:, 0], HEIGHT, ROWS, zoom), _cosines(frequencies[:, 1], WIDTH, COLUMNS, zoom)
    patterns = (down[:, :, None] * across[:, None]).reshape(len(frequencies), -1)
    return (changes.reshape(-1, HEIGHT * WIDTH) @ patterns.T).reshape(-1, changes.shape[1] * len(frequencies))


def _cosines(orders: np.ndarray, size: int, part: tuple[float, float], zoom: float) -> np.ndarray:
    places = 0.5 + ((np.arange(size) + 0.5) / size - 0.5) / zoom
    angles = np.interp(places, part, (0, np.pi))
    return (np.cos(orders[:, None] * angles) * np.sqrt(np.sin(angles))).astype(np.float32)


def _variants(coefficients: np.ndarray, weak_bits: int) -> np.ndarray:
    hashes = ((coefficients > 0) @ _BITS)[:, None]
    for weak in np.argsort(np.abs(coefficients))[:, :weak_bits].T:
        hashes = np.hstack([hashes, hashes ^ _BITS[weak, None]])
    return hashes
