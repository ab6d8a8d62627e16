"""The fingerprint of a removed video: hashes of how its image changes, and nothing of how it looks.

Each bit is the sign of one low DCT term of the change from a second to the next. No brightness, contrast or amount of
change is kept, and what stands still cancels out, so no frame can be recovered.
"""

from dataclasses import dataclass

import numpy as np

from wildnav_data.dedup.hashes import HASH_S, WEAK_BITS, dct_coefficients, normalised_changes
from wildnav_data.dedup.index import Candidate, Index
from wildnav_data.dedup.thumbnails import Thumbnails
from wildnav_data.dedup.verification import STRETCHES_TRIED, WINDOW, Match

FREQUENCIES = np.array([(down, across) for down in range(8) for across in range(16)])
COMPARED_STEPS = 6
MAX_DIFFERING = 0.25
"""The share of bits, in the median step. Unrelated footage has about half."""
SHIFTS_S = (-0.1, -0.05, 0, 0.05, 0.1)


@dataclass(frozen=True, slots=True)
class Fingerprint:
    index: Index
    duration_s: float
    t: np.ndarray
    """Where each step starts and ends, (steps, 2). Those in which nothing changes are left out."""
    hashes: np.ndarray
    """Packed bits, a row for each step."""

    @classmethod
    def of(cls, video_id: str, duration_s: float, seconds: Thumbnails) -> "Fingerprint":
        first = np.flatnonzero(np.diff(np.rint(seconds.t)) == 1)
        changes, moving = normalised_changes(np.diff(seconds.images.astype(np.float32), axis=0)[first, None])
        t = np.stack([seconds.t[first], seconds.t[first + 1]], axis=1)[moving]
        return cls(
            Index.of(video_id, seconds),
            duration_s,
            t,
            np.packbits(dct_coefficients(changes, FREQUENCIES, 1) > 0, axis=1),
        )


def verify_removed(candidate: Candidate, shot: Thumbnails, removed: Fingerprint) -> Match | None:
    """Verifies a candidate by hashes. A shot that matches there is taken to match for as long as the original lasts."""
    near = np.flatnonzero(np.abs(removed.t[:, 0] - candidate.second) <= WINDOW)
    t, bits = removed.t[near], np.unpackbits(removed.hashes[near], axis=1)
    if candidate.mirrored:
        bits = bits ^ (FREQUENCIES[:, 1] % 2)
    middle = candidate.second + HASH_S / 2
    video_s = candidate.second + candidate.offset_s + candidate.stretch * HASH_S / 2
    differing, stretch, video_s = min(
        (_differing(shot, video_s + shift_s + stretch * (t - middle), bits), stretch, video_s + shift_s)
        for stretch in STRETCHES_TRIED
        for shift_s in SHIFTS_S
    )
    if differing > MAX_DIFFERING:
        return None
    ends = np.clip(middle + (shot.t[[0, -1]] - video_s) / stretch, 0, removed.duration_s)
    return Match(ends, video_s + stretch * (ends - middle) - ends, is_copy=True)


def _differing(shot: Thumbnails, t: np.ndarray, bits: np.ndarray) -> float:
    shown = (shot.t[0] <= t[:, 0]) & (t[:, 1] <= shot.t[-1])
    if shown.sum() < COMPARED_STEPS:
        return 1
    changes, moving = normalised_changes((shot.at(t[shown, 1]) - shot.at(t[shown, 0]))[:, None])
    shares = np.full((len(WEAK_BITS), len(moving)), 0.5)
    for share, zoom in zip(shares, WEAK_BITS, strict=True):
        share[moving] = ((dct_coefficients(changes, FREQUENCIES, zoom) > 0) != bits[shown][moving]).mean(axis=1)
    return float(np.median(shares, axis=1).min())
