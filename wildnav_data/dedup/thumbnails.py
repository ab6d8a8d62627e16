"""Thumbnails: a video's frames, so small and blurred that they identify nobody."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

WIDTH, HEIGHT = 24, 14
BLUR_SIGMA = 0.55
"""In pixels of a thumbnail. Without the blur, a thumbnail could not be resampled to undo a crop."""
MAX_BLEND_S = 0.6


@dataclass(frozen=True, slots=True)
class Thumbnails:
    t: np.ndarray
    images: np.ndarray
    """Grey levels, (len(t), HEIGHT, WIDTH), whatever the video's shape."""

    @classmethod
    def of(cls, t: np.ndarray, greys: np.ndarray) -> "Thumbnails":
        _, height, width = greys.shape
        return cls(t, (_downsampling(height, HEIGHT) @ greys @ _downsampling(width, WIDTH).T).astype(np.float16))

    @classmethod
    def joined(cls, parts: Sequence["Thumbnails"]) -> "Thumbnails":
        t, images = np.empty(0), np.empty((0, HEIGHT, WIDTH), np.float16)
        return cls(np.concatenate([t, *(p.t for p in parts)]), np.concatenate([images, *(p.images for p in parts)]))

    def __getitem__(self, frames: slice | np.ndarray) -> "Thumbnails":
        return Thumbnails(self.t[frames], self.images[frames])

    def each_second(self) -> "Thumbnails":
        return self[nearest_to_seconds(self.t)]

    def at(self, times: np.ndarray) -> np.ndarray:
        """Interpolates images at these times, holding the last one through a gap. Needs at least two frames."""
        after = np.clip(np.searchsorted(self.t, times, "right"), 1, len(self.t) - 1)
        gap_s = self.t[after] - self.t[after - 1]
        share = np.clip(1 - (self.t[after] - times) / np.minimum(gap_s, MAX_BLEND_S), 0, 1)
        first = self.images[after - 1].astype(np.float32)
        return first + share.astype(np.float32)[:, None, None] * (self.images[after] - first)


def nearest_to_seconds(t: np.ndarray) -> np.ndarray:
    """The index of the time nearest to each whole second that has one. `t` is sorted."""
    seconds = np.rint(t)
    nearest_first = np.lexsort((np.abs(t - seconds), seconds))
    return nearest_first[np.diff(seconds, prepend=-1) > 0]


def _downsampling(old: int, new: int) -> np.ndarray:
    distances = (np.arange(old) + 0.5) * new / old - (np.arange(new)[:, None] + 0.5)
    weights = np.exp(-0.5 * (distances / BLUR_SIGMA) ** 2)
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)
