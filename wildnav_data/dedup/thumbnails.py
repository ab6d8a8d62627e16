"""A video as pictures so small and soft that they show nobody."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

WIDTH, HEIGHT = 24, 14
SOFTNESS = 0.55
"""Of the blur, in pixels of a glimpse. Without it, a glimpse could not be resampled to undo a crop."""
LONGEST_BLEND_S = 0.6


@dataclass(frozen=True, slots=True)
class Thumbnails:
    t: np.ndarray
    images: np.ndarray
    """Grey levels, (len(t), HEIGHT, WIDTH), whatever the video's shape."""

    @classmethod
    def of(cls, t: np.ndarray, greys: np.ndarray) -> "Thumbnails":
        _, height, width = greys.shape
        return cls(t, (_shrinking(height, HEIGHT) @ greys @ _shrinking(width, WIDTH).T).astype(np.float16))

    @classmethod
    def joined(cls, parts: Sequence["Thumbnails"]) -> "Thumbnails":
        t, images = np.empty(0), np.empty((0, HEIGHT, WIDTH), np.float16)
        return cls(np.concatenate([t, *(p.t for p in parts)]), np.concatenate([images, *(p.images for p in parts)]))

    def __getitem__(self, frames: slice | np.ndarray) -> "Thumbnails":
        return Thumbnails(self.t[frames], self.images[frames])

    def each_second(self) -> "Thumbnails":
        return self[nearest_to_seconds(self.t)]

    def at(self, times: np.ndarray) -> np.ndarray:
        """Blends of the frames on either side. Through a gap, the picture is held. It takes two frames at least."""
        after = np.clip(np.searchsorted(self.t, times, "right"), 1, len(self.t) - 1)
        gap_s = self.t[after] - self.t[after - 1]
        share = np.clip(1 - (self.t[after] - times) / np.minimum(gap_s, LONGEST_BLEND_S), 0, 1)
        first = self.images[after - 1].astype(np.float32)
        return first + share.astype(np.float32)[:, None, None] * (self.images[after] - first)


def nearest_to_seconds(t: np.ndarray) -> np.ndarray:
    """Of rising times, the index of the one nearest to each whole second that has one."""
    seconds = np.rint(t)
    nearest_first = np.lexsort((np.abs(t - seconds), seconds))
    return nearest_first[np.diff(seconds, prepend=-1) > 0]


def _shrinking(old: int, new: int) -> np.ndarray:
    distances = (np.arange(old) + 0.5) * new / old - (np.arange(new)[:, None] + 0.5)
    weights = np.exp(-0.5 * (distances / SOFTNESS) ** 2)
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)
