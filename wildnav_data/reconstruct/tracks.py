"""Points followed from frame to frame: all that the later stages know of a clip's pixels."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np


@dataclass(frozen=True, slots=True)
class Tracks:
    aspect: float
    t: np.ndarray
    damaged: np.ndarray
    thumbnails: np.ndarray
    """A few hundred grey pixels per frame, enough to tell one shot from another."""
    detail: np.ndarray
    """Per frame: the mean squared gradient."""
    first_frame: np.ndarray
    """Per track. A track is seen in every frame from its first to its last."""
    offsets: np.ndarray
    """Track i owns rows offsets[i] to offsets[i + 1] of `xy`."""
    xy: np.ndarray
    """In half-diagonals from the image's centre, like `Lens`."""
    edges: np.ndarray
    """Straight edges, twice a second: frame, then x and y of both ends."""

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(self.offsets)

    @property
    def last_frame(self) -> np.ndarray:
        return self.first_frame + self.lengths - 1

    def reversed(self) -> "Tracks":
        """The same tracks with time running backwards."""
        rows = np.repeat(self.offsets[:-1] + self.offsets[1:] - 1, self.lengths) - np.arange(len(self.xy))
        return replace(self, t=-self.t[::-1], first_frame=len(self.t) - 1 - self.last_frame, xy=self.xy[rows])

    def only(self, wanted: np.ndarray) -> "Tracks":
        """The tracks that a mask picks."""
        offsets, xy = np.append(0, np.cumsum(self.lengths[wanted])), self.xy[np.repeat(wanted, self.lengths)]
        return replace(self, first_frame=self.first_frame[wanted], offsets=offsets, xy=xy)

    def spanning(self, first: int, last: int) -> np.ndarray:
        """The tracks that are seen in both frames."""
        return np.flatnonzero((self.first_frame <= first) & (self.last_frame >= last))

    def spanning_each(self, pairs: Iterable[tuple[int, int]]) -> Iterator[np.ndarray]:
        """`spanning` for many pairs of frames, in linear time. Neither frame of a pair may precede the last pair's."""
        by_start, last_frame = np.argsort(self.first_frame, kind="stable"), self.last_frame
        starts, seen, begun = self.first_frame[by_start], by_start[:0], 0
        for first, last in pairs:
            before, begun = begun, int(np.searchsorted(starts, first, "right"))
            seen = np.concatenate([seen, by_start[before:begun]])
            seen = seen[last_frame[seen] >= last]
            yield seen

    def at(self, tracks: np.ndarray, frame: int | np.ndarray) -> np.ndarray:
        return self.xy[self.offsets[tracks] + frame - self.first_frame[tracks]]
