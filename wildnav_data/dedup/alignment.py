"""Lays an original's seconds over a video, allowing for a trim, another speed, a crop, a mirror and another tone."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from wildnav_data.dedup.thumbnails import HEIGHT, WIDTH, Thumbnails

FRAME_S = 0.1
NOISE = 0.3
"""Grey levels by which encoding again changes a glimpse."""
MOST_CROP = 0.2
MAX_STRETCH = 1.13
MOST_MISMATCH = 0.5
"""As a share of the change itself. Unrelated pictures give 1 or more."""
LEAST_CHANGE = 8 * NOISE
X, Y = np.meshgrid(np.linspace(-1, 1, WIDTH, dtype=np.float32), np.linspace(-1, 1, HEIGHT, dtype=np.float32))
_DAMPING = np.diag([300, 300, 300, 300, 300, 30, 30, 3000])
"""Holds still whatever some seconds say nothing about, as during a wait."""


@dataclass(frozen=True, slots=True)
class Alignment:
    offset_s: float
    """The video's time less the original's, at the original's `anchor_s`."""
    anchor_s: float
    stretch: float
    """The video's seconds for each of the original's. Exactly 1, as most copies have, is never refined."""
    mirrored: bool
    crop: tuple[float, ...] = (0, 0, 0, 0)
    """Shift and stretch across, then down, as shares of half the picture."""
    tone: tuple[float, ...] = (1, 0)
    """Of the original's grey level, and of its square."""

    def offsets_s(self, t: np.ndarray) -> np.ndarray:
        return self.offset_s + (self.stretch - 1) * (t - self.anchor_s)


class Overlay(NamedTuple):
    """Pictures at the original's seconds."""

    seen: np.ndarray
    per_frame: np.ndarray
    """How the video changes there in FRAME_S."""
    source: np.ndarray
    """The original, cropped like the video."""
    expected: np.ndarray
    """And toned like it."""
    shared: np.ndarray
    """The pixels that both have."""


def overlay(alignment: Alignment, video: Thumbnails, original: Thumbnails) -> Overlay:
    t = original.t + alignment.offsets_s(original.t)
    before, seen, after = np.split(video.at(np.concatenate([t - FRAME_S / 2, t, t + FRAME_S / 2])), 3)
    shift_x, stretch_x, shift_y, stretch_y = alignment.crop
    across, shared_x = _resampling(X[0] * (1 + stretch_x) + shift_x)
    down, shared_y = _resampling(Y[:, 0] * (1 + stretch_y) + shift_y)
    source = down @ original.images[:, :, :: -1 if alignment.mirrored else 1].astype(np.float32) @ across.T
    expected = alignment.tone[0] * source + alignment.tone[1] * _squared(source)
    return Overlay(seen, after - before, source, expected, np.outer(shared_y, shared_x))


def refined(alignment: Alignment, video: Thumbnails, original: Thumbnails, rounds: int) -> Alignment:
    """Gauss-Newton on the changes between seconds, with little weight on the pixels under a watermark."""
    middle = original.t.mean()
    alignment = replace(alignment, offset_s=float(alignment.offsets_s(middle)), anchor_s=middle)
    from_middle_s = (original.t - middle).astype(np.float32)[:, None, None] * (alignment.stretch != 1)
    for _ in range(rounds):
        seen, per_frame, source, expected, shared = overlay(alignment, video, original)
        down, across = np.gradient(expected, 2 / (HEIGHT - 1), 2 / (WIDTH - 1), axis=(1, 2))
        later = -per_frame / FRAME_S
        slopes = np.stack([later, across, across * X, down, down * Y, source, _squared(source), later * from_middle_s])
        slopes = np.diff(slopes, axis=1)[:, :, shared].reshape(len(slopes), -1)
        errors = np.diff(seen - expected, axis=0)[:, shared].ravel()
        weighted = slopes / (1 + (errors / (2 * np.median(np.abs(errors)) + NOISE)) ** 2)
        change = np.linalg.solve(weighted @ slopes.T + _DAMPING, weighted @ errors)
        alignment = replace(
            alignment,
            offset_s=alignment.offset_s + float(np.clip(change[0], -FRAME_S, FRAME_S)),
            crop=tuple(np.clip(alignment.crop + change[1:5], -MOST_CROP, MOST_CROP).tolist()),
            tone=tuple(np.clip(alignment.tone + change[5:7], (0.5, -1), (2, 1)).tolist()),
            stretch=float(np.clip(alignment.stretch + change[7], 1 / MAX_STRETCH, MAX_STRETCH)),
        )
    return alignment


def agreement(alignment: Alignment, video: Thumbnails, original: Thumbnails) -> tuple[np.ndarray, np.ndarray]:
    """From each second to the next: whether the two go alike, and whether enough changes for that to mean anything."""
    laid = overlay(alignment, video, original)
    seen, expected = laid.seen[:, laid.shared], laid.expected[:, laid.shared]
    changes, errors = np.abs(np.diff(seen, axis=0)), np.abs(np.diff(seen - expected, axis=0))
    # Sky and bare ground agree between any two walks, so only the half that changes most has a say.
    telling = np.argsort(changes + np.abs(np.diff(expected, axis=0)))[:, seen.shape[1] // 2 :]
    change, error = (np.median(np.take_along_axis(each, telling, axis=1), axis=1) for each in (changes, errors))
    # Two different scenes that both stand still change alike, too.
    looks_alike = _spread(seen - expected) < 0.7 * _spread(seen) + 4 * NOISE
    return (error < MOST_MISMATCH * change + 3 * NOISE) & looks_alike[1:] & looks_alike[:-1], change > LEAST_CHANGE


def _spread(images: np.ndarray) -> np.ndarray:
    return np.median(np.abs(images - np.median(images, axis=1, keepdims=True)), axis=1)


def _resampling(places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Lanczos weights for a row of pixels from -1 to 1, and which of the places lie in it."""
    size = len(places)
    distances = (np.clip(places, -1, 1)[:, None] + 1) * (size - 1) / 2 - np.arange(size, dtype=np.float32)
    weights = np.sinc(distances) * np.sinc(distances / 3) * (np.abs(distances) < 3)
    return weights / weights.sum(axis=1, keepdims=True), np.abs(places) <= 1 + 0.5 / size


def _squared(source: np.ndarray) -> np.ndarray:
    return (source - 128) ** 2 / 256
