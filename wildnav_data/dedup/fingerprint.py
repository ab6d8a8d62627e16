"""What recognises a removed video: hashes of how its image changes, and nothing of how it looks.

Each bit is the sign of one slow cosine in the change from a second to the next. No brightness, contrast or amount of
change is kept, and what stands still cancels out, so no frame can be recovered.
"""

from dataclasses import dataclass

import numpy as np

from wildnav_data.dedup.hashes import DOUBTFUL_BITS, HASH_S, cosine_weights, squashed
from wildnav_data.dedup.index import Candidate, Index
from wildnav_data.dedup.thumbnails import Thumbnails
from wildnav_data.dedup.verification import STRETCHES_TRIED, WINDOW, Match

WAVES = np.array([(down, across) for down in range(8) for across in range(16)])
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
        changes, lively = squashed(np.diff(seconds.images.astype(np.float32), axis=0)[first, None])
        t = np.stack([seconds.t[first], seconds.t[first + 1]], axis=1)[lively]
        return cls(
            Index.of(video_id, seconds), duration_s, t, np.packbits(cosine_weights(changes, WAVES, 1) > 0, axis=1)
        )


def follow_removed(lead: Candidate, shot: Thumbnails, removed: Fingerprint) -> Match | None:
    """A shot that shows the removed video at the lead shows it throughout, as far as that lasts."""
    near = np.flatnonzero(np.abs(removed.t[:, 0] - lead.second) <= WINDOW)
    t, bits = removed.t[near], np.unpackbits(removed.hashes[near], axis=1)
    if lead.mirrored:
        bits = bits ^ (WAVES[:, 1] % 2)
    middle = lead.second + HASH_S / 2
    seen_s = lead.second + lead.offset_s + lead.stretch * HASH_S / 2
    differing, stretch, seen_s = min(
        (_differing(shot, seen_s + shift_s + stretch * (t - middle), bits), stretch, seen_s + shift_s)
        for stretch in STRETCHES_TRIED
        for shift_s in SHIFTS_S
    )
    if differing > MAX_DIFFERING:
        return None
    ends = np.clip(middle + (shot.t[[0, -1]] - seen_s) / stretch, 0, removed.duration_s)
    return Match(ends, seen_s + stretch * (ends - middle) - ends, is_copy=True)


def _differing(shot: Thumbnails, t: np.ndarray, bits: np.ndarray) -> float:
    shown = (shot.t[0] <= t[:, 0]) & (t[:, 1] <= shot.t[-1])
    if shown.sum() < COMPARED_STEPS:
        return 1
    changes, lively = squashed((shot.at(t[shown, 1]) - shot.at(t[shown, 0]))[:, None])
    shares = np.full((len(DOUBTFUL_BITS), len(lively)), 0.5)
    for share, zoom in zip(shares, DOUBTFUL_BITS, strict=True):
        share[lively] = ((cosine_weights(changes, WAVES, zoom) > 0) != bits[shown][lively]).mean(axis=1)
    return float(np.median(shares, axis=1).min())
