"""Aligns an original with a video, allowing for a trim, another speed, a crop, a mirror and another tone."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from wildnav_data.dedup.thumbnails import HEIGHT, WIDTH, Thumbnails

FRAME_S = 0.1
NOISE = 0.3
"""Grey levels by which encoding again changes a thumbnail."""
MAX_CROP = 0.2
MAX_STRETCH = 1.13
MAX_MISMATCH = 0.5
"""As a share of the change itself. Unrelated images give 1 or more."""
MIN_CHANGE = 8 * NOISE
X, Y = np.meshgrid(np.linspace(-1, 1, WIDTH, dtype=np.float32), np.linspace(-1, 1, HEIGHT, dtype=np.float32))
_DAMPING = np.diag([300, 300, 300, 300, 300, 30, 30, 3000])
"""Keeps parameters fixed where the seconds do not constrain them, as during a wait."""


@dataclass(frozen=True, slots=True)
class Alignment:
    offset_s: float
    """The video's time less the original's, at the original's `anchor_s`."""
    anchor_s: float
    stretch: float
    """The video's seconds for each of the original's. Exactly 1, as most copies have, is never refined."""
    mirrored: bool
    crop: tuple[float, ...] = (0, 0, 0, 0)
    """Shift and stretch across, then down, as shares of half the image."""
    tone: tuple[float, ...] = (1, 0)
    """The coefficients of the original's grey level and of its square."""

    def offsets_s(self, t: np.ndarray) -> np.ndarray:
        return self.offset_s + (self.stretch - 1) * (t - self.anchor_s)


class Overlay(NamedTuple):
    """The video and the original, sampled at the original's seconds."""

    observed: np.ndarray
    per_frame: np.ndarray
    """How the video changes there in FRAME_S."""
    source: np.ndarray
    """The original, cropped like the video."""
    expected: np.ndarray
    """`source`, toned like the video."""
    shared: np.ndarray
    """The pixels that both have."""


def overlay(alignment: Alignment, video: Thumbnails, original: Thumbnails) -> Overlay:
    t = original.t + alignment.offsets_s(original.t)
    before, observed, after = np.split(video.at(np.concatenate([t - FRAME_S / 2, t, t + FRAME_S / 2])), 3)
    shift_x, stretch_x, shift_y, stretch_y = alignment.crop
    across, shared_x = _resampling(X[0] * (1 + stretch_x) + shift_x)
    down, shared_y = _resampling(Y[:, 0] * (1 + stretch_y) + shift_y)
    source = down @ original.images[:, :, :: -1 if alignment.mirrored else 1].astype(np.float32) @ across.T
    expected = alignment.tone[0] * source + alignment.tone[1] * _squared(source)
    return Overlay(observed, after - before, source, expected, np.outer(shared_y, shared_x))


def refined(alignment: Alignment, video: Thumbnails, original: Thumbnails, iterations: int) -> Alignment:
    """Refines an alignment by Gauss-Newton on the changes between seconds. Robust weights ignore a watermark."""
    middle = original.t.mean()
    alignment = replace(alignment, offset_s=float(alignment.offsets_s(middle)), anchor_s=middle)
    from_middle_s = (original.t - middle).astype(np.float32)[:, None, None] * (alignment.stretch != 1)
    for _ in range(iterations):
        observed, per_frame, source, expected, shared = overlay(alignment, video, original)
        down, across = np.gradient(expected, 2 / (HEIGHT - 1), 2 / (WIDTH - 1), axis=(1, 2))
        later = -per_frame / FRAME_S
        jacobian = np.stack(
            [later, across, across * X, down, down * Y, source, _squared(source), later * from_middle_s]
        )
        jacobian = np.diff(jacobian, axis=1)[:, :, shared].reshape(len(jacobian), -1)
        errors = np.diff(observed - expected, axis=0)[:, shared].ravel()
        weighted = jacobian / (1 + (errors / (2 * np.median(np.abs(errors)) + NOISE)) ** 2)
        change = np.linalg.solve(weighted @ jacobian.T + _DAMPING, weighted @ errors)
        alignment = replace(
            alignment,
            offset_s=alignment.offset_s + float(np.clip(change[0], -FRAME_S, FRAME_S)),
            crop=tuple(np.clip(alignment.crop + change[1:5], -MAX_CROP, MAX_CROP).tolist()),
            tone=tuple(np.clip(alignment.tone + change[5:7], (0.5, -1), (2, 1)).tolist()),
            stretch=float(np.clip(alignment.stretch + change[7], 1 / MAX_STRETCH, MAX_STRETCH)),
        )
    return alignment


def agreement(alignment: Alignment, video: Thumbnails, original: Thumbnails) -> tuple[np.ndarray, np.ndarray]:
    """Two masks over the steps between seconds: where the two change alike, and where they change enough to tell."""
    aligned = overlay(alignment, video, original)
    observed, expected = aligned.observed[:, aligned.shared], aligned.expected[:, aligned.shared]
    changes, errors = np.abs(np.diff(observed, axis=0)), np.abs(np.diff(observed - expected, axis=0))
    # Sky and bare ground agree between any two walks, so only the half that changes most counts.
    most_changed = np.argsort(changes + np.abs(np.diff(expected, axis=0)))[:, observed.shape[1] // 2 :]
    change, error = (np.median(np.take_along_axis(each, most_changed, axis=1), axis=1) for each in (changes, errors))
    # Two different scenes that both stand still change alike, too.
    looks_alike = _spread(observed - expected) < 0.7 * _spread(observed) + 4 * NOISE
    return (error < MAX_MISMATCH * change + 3 * NOISE) & looks_alike[1:] & looks_alike[:-1], change > MIN_CHANGE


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
