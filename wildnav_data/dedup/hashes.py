"""32-bit keys for how the picture changes over three seconds. What stays put, such as a watermark, cancels out."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from wildnav_data.dedup.thumbnails import HEIGHT, WIDTH, Thumbnails

HASH_S = 3
WAVES = np.array([(down, across) for down in range(3) for across in range(6)][:16])
"""The slowest cosines are those that a crop changes least."""
ROWS, COLUMNS = (0.08, 0.8), (0.05, 0.95)
"""The part of the picture that keys describe. Captions come and go below it."""
DOUBTFUL_BITS = {1: 5, 1.08: 3, 0.92: 3}
"""For each zoom that is tried, how many of a key's weakest bits are tried both ways."""
STRETCHES = (1, 0.935, 1.07)
"""How many seconds a copy takes for one of its original's. Each stands for those within 4% of it."""
LEAST_CHANGE = 0.3
"""In grey levels. Below it, a key would describe the codec's noise."""
FRAMES_AT_ONCE = 6000

_BITS = np.uint32(1) << np.arange(2 * len(WAVES), dtype=np.uint32)
_MIRROR = _BITS[np.tile(WAVES[:, 1] % 2 == 1, 2)].sum(dtype=np.uint32)


@dataclass(frozen=True, slots=True)
class Probes:
    """The keys that some frames may have in an original, in order of key."""

    keys: np.ndarray
    t: np.ndarray
    mirrored: np.ndarray
    stretch: float


def hashes_of(original: Thumbnails) -> tuple[np.ndarray, np.ndarray]:
    """The keys of a video with a glimpse a second, and the second at which each starts."""
    seconds = np.rint(original.t).astype(np.uint32)
    first = np.flatnonzero(seconds[HASH_S:] - seconds[:-HASH_S] == HASH_S)
    changes, lively = _changes([original.images[first + step].astype(np.float32) for step in range(HASH_S + 1)])
    return (cosine_weights(changes, WAVES, zoom=1) > 0) @ _BITS, seconds[first[lively]]


def probes_of(video: Thumbnails) -> Iterator[Probes]:
    """From every frame, since a trim can put the original's seconds anywhere."""
    for stretch in STRETCHES:
        starts = video.t[video.t + stretch * HASH_S <= video.t.max(initial=0)]
        if stretch != 1:  # the original's seconds then drift across the frames, so half of them meet these
            starts = starts[::2]
        for first in range(0, len(starts), FRAMES_AT_ONCE):
            yield _probes(video, starts[first : first + FRAMES_AT_ONCE], stretch)


def _probes(video: Thumbnails, t: np.ndarray, stretch: float) -> Probes:
    changes, lively = _changes([video.at(t + stretch * step) for step in range(HASH_S + 1)])
    keys = np.hstack([_variants(cosine_weights(changes, WAVES, zoom), bits) for zoom, bits in DOUBTFUL_BITS.items()])
    both_ways = np.hstack([keys, keys ^ _MIRROR])
    order = np.argsort(both_ways, axis=None)
    frames, variants = np.divmod(order, both_ways.shape[1])
    return Probes(both_ways.ravel()[order], t[lively].astype(np.float32)[frames], variants >= keys.shape[1], stretch)


def _changes(images: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    return squashed(np.stack([images[2] - images[0], images[3] - images[1]], axis=1))


def squashed(changes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of (hashes, changes in each, HEIGHT, WIDTH), those in which the image changes, and which they are."""
    usual = np.abs(changes).mean(axis=(2, 3), keepdims=True)
    lively = (usual > LEAST_CHANGE).all(axis=(1, 2, 3))
    # Squashed, so that one patch that changes much cannot decide every bit.
    return np.tanh(changes[lively] / (2 * usual[lively])), lively


def cosine_weights(changes: np.ndarray, waves: np.ndarray, zoom: float) -> np.ndarray:
    down, across = _cosines(waves[:, 0], HEIGHT, ROWS, zoom), _cosines(waves[:, 1], WIDTH, COLUMNS, zoom)
    patterns = (down[:, :, None] * across[:, None]).reshape(len(waves), -1)
    return (changes.reshape(-1, HEIGHT * WIDTH) @ patterns.T).reshape(-1, changes.shape[1] * len(waves))


def _cosines(orders: np.ndarray, size: int, part: tuple[float, float], zoom: float) -> np.ndarray:
    places = 0.5 + ((np.arange(size) + 0.5) / size - 0.5) / zoom
    angles = np.interp(places, part, (0, np.pi))
    return (np.cos(orders[:, None] * angles) * np.sqrt(np.sin(angles))).astype(np.float32)


def _variants(waves: np.ndarray, doubtful_bits: int) -> np.ndarray:
    keys = ((waves > 0) @ _BITS)[:, None]
    for doubtful in np.argsort(np.abs(waves))[:, :doubtful_bits].T:
        keys = np.hstack([keys, keys ^ _BITS[doubtful, None]])
    return keys
