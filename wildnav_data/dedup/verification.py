"""Verifies a candidate: grows it to the whole matching interval, and tells a copy from another walk down the street.

The two can look equally like the original. But editing changes grey levels and moves the whole image once, whereas
another walk moves the camera: differently at each step, and more for the near ground than the far. At another speed the
camera must agree more closely, since a second walk is far more likely to differ in speed than a copy is.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from wildnav_data.dedup.alignment import FRAME_S, NOISE, Alignment, X, Y, agreement, overlay, refined
from wildnav_data.dedup.hashes import HASH_S
from wildnav_data.dedup.index import Candidate
from wildnav_data.dedup.thumbnails import HEIGHT, WIDTH, Thumbnails

WINDOW = 10
"""Seconds that are aligned together."""
MAX_BAD_STEPS = 2
"""A flash, or a caption that appears, spoils this many steps from one second to the next."""
MAX_GAP_S = 10
"""A match ends at a longer gap in the original's seconds, where the video may show footage of its own."""
MIN_MOVING_STEPS = 4
MAX_WINDOWS = 15
STRETCHES_TRIED = np.arange(89, 114) / 100

ITERATIONS = 4
MAX_JITTER = 0.0026
SHAKE_SHARE = 0.45
"""The share of the video's own shake that passes for jitter, since a blend of two frames cannot follow it."""
FULL_SHAKE_CORRELATION = 0.5
"""The correlation between jitter and shake at which all of that share is excused."""
MAX_PARALLAX = 0.0058
SAME_SPEED = 0.007
MAX_JITTER_AT_OTHER_SPEED = 0.0012


@dataclass(frozen=True, slots=True)
class Match:
    """Seconds of an original that look like the video."""

    t: np.ndarray
    offsets_s: np.ndarray
    is_copy: bool


class Disparity(NamedTuple):
    """How the viewpoint differs over some seconds, less noise. Lengths are shares of the image's width."""

    jitter: float
    """How far the image shifts and rolls against the original from second to second."""
    parallax: float
    """How far its lower edge is displaced against its middle, in a way that no crop could."""
    drift: float
    """Seconds gained on the original in each second."""


def verify(candidate: Candidate, video: Thumbnails, original: Thumbnails) -> Match | None:
    """Grows a candidate to a match within `original`. None if the two differ at the candidate itself."""
    original = _unbroken_part(original, candidate.second)
    start = int(np.searchsorted(original.t, candidate.second - 0.5))
    hashed = original[start : start + HASH_S + 1]
    if len(hashed.t) < HASH_S:
        return None
    alignment = refined(
        Alignment(candidate.offset_s, candidate.second, candidate.stretch, candidate.mirrored),
        video,
        hashed,
        iterations=6,
    )
    if agreement(alignment, video, hashed)[0].mean() < 0.5:
        return None
    alignment = _at_best_speed(alignment, video, original[max(start - WINDOW, 0) : start + HASH_S + WINDOW])
    offsets_s, moving = alignment.offsets_s(original.t), np.zeros(len(original.t), bool)
    ahead, alignment = _extend(alignment, video, original[start:], offsets_s[start:], moving[start:])
    end = start + ahead
    # Back from within the match, so that the first window has something to hold on to.
    turn = slice(min(end - 1, start + HASH_S), None, -1)
    alignment = replace(alignment, offset_s=float(offsets_s[turn.start]), anchor_s=original.t[turn.start])
    behind, alignment = _extend(alignment, video, original[turn], offsets_s[turn], moving[turn])
    matched = slice(turn.start + 1 - behind, end)
    is_copy = _is_copy(alignment, video, original[matched], offsets_s[matched], moving[matched])
    return Match(original.t[matched], offsets_s[matched], is_copy)


def _at_best_speed(alignment: Alignment, video: Thumbnails, around: Thumbnails) -> Alignment:
    """Searches for the speed over a longer window, since the three seconds of a hash are too few to tell it."""
    tried = [replace(alignment, stretch=stretch) for stretch in STRETCHES_TRIED]
    agreeing = np.array([agreement(each, video, around)[0].sum() for each in tried])
    best = STRETCHES_TRIED[agreeing == agreeing.max()]
    return replace(alignment, stretch=1.0 if 1 in best else float(np.median(best)))


def _unbroken_part(original: Thumbnails, second: int) -> Thumbnails:
    starts = np.flatnonzero(np.diff(original.t) > MAX_GAP_S) + 1
    part = np.searchsorted(original.t[starts], second + 0.5)
    return original[slice(*np.concatenate([[0], starts, [len(original.t)]])[part : part + 2])]


def _extend(
    alignment: Alignment, video: Thumbnails, original: Thumbnails, offsets_s: np.ndarray, moving: np.ndarray
) -> tuple[int, Alignment]:
    """How many seconds agree from the first on. Fills in their offsets, and which of them are evidence."""
    count = 1
    while count < len(original.t):
        window = original[count - 1 : count + WINDOW - 1]
        agrees, changes = agreement(alignment, video, window)
        t = (window.t + alignment.offsets_s(window.t))[1:]
        steps = np.flatnonzero(agrees & (video.t[0] - FRAME_S <= t) & (t < video.t[-1] + FRAME_S))
        steps = steps[np.logical_and.accumulate(np.diff(steps, prepend=-1) <= MAX_BAD_STEPS + 1)]
        if not len(steps):
            break
        moving[count + steps] |= changes[steps]
        before, count = count, count + int(steps[-1]) + 1
        if changes[steps].sum() >= HASH_S:
            alignment = refined(alignment, video, original[max(count - WINDOW, 0) : count], iterations=2)
        offsets_s[before:count] = alignment.offsets_s(original.t[before:count])
    return count, alignment


def _is_copy(
    alignment: Alignment, video: Thumbnails, original: Thumbnails, offsets_s: np.ndarray, moving: np.ndarray
) -> bool:
    """Whether the viewpoint is the same. Waits and darkness are part of a copy, but no evidence for one."""
    evidence = np.flatnonzero(moving)
    if len(evidence) < MIN_MOVING_STEPS or len(original.t) <= MIN_MOVING_STEPS + 1:
        return False
    windows = np.array_split(np.union1d(evidence, max(evidence[0] - 1, 0)), max(1, round(len(evidence) / WINDOW)))
    samples = []
    for seconds in windows[:: len(windows) // MAX_WINDOWS + 1]:
        behind_s = offsets_s[seconds] - alignment.offsets_s(original.t[seconds])
        start = replace(alignment, offset_s=alignment.offset_s + float(np.median(behind_s)))
        samples.append(_disparity(refined(start, video, original[seconds], iterations=4), video, original[seconds]))
    return _is_same_viewpoint(samples)


def _is_same_viewpoint(samples: list[Disparity]) -> bool:
    jitter, parallax, drift = np.abs(np.median(samples, axis=0))
    return bool(parallax < MAX_PARALLAX and jitter < (MAX_JITTER if drift < SAME_SPEED else MAX_JITTER_AT_OTHER_SPEED))


def _disparity(alignment: Alignment, video: Thumbnails, original: Thumbnails) -> Disparity:
    """Fits the residuals of an alignment with a tone for each pixel, a pose for each second, and one constant warp."""
    observed, per_frame, _, expected, shared = overlay(alignment, video, original)
    down, across = (WIDTH * slope for slope in np.gradient(expected, axis=(1, 2)))
    aspect, low = HEIGHT / WIDTH, np.maximum(Y, 0)
    exposure = [expected - 128, np.full_like(expected, 30)]
    poses = np.stack([per_frame, across, down, across * Y * aspect - down * X, *exposure], axis=-1)[:, shared]
    warps = [across * Y, down * X, across * low, down * low, across, down, across * X, down * Y]
    warping = _centred(np.stack(warps, axis=-1)[:, shared])
    errors, levels = (observed - expected)[:, shared], _centred(expected[:, shared])
    posed = warped = np.zeros_like(errors)
    for _ in range(ITERATIONS):
        residuals = _centred(errors - posed - warped)
        residuals -= levels * (residuals * levels).sum(axis=0) / (levels**2 + 4).sum(axis=0)
        variance = (residuals**2).mean(axis=0)
        weights = 1 / (variance + np.median(variance) + NOISE**2 / 4) / (1 + residuals**2 / (4 * variance + NOISE**2))
        pose = _fit(poses, residuals + posed, weights)
        unposed, posed = residuals + posed, (poses * pose[:, None]).sum(axis=-1)
        warp = _fit(warping.reshape(-1, len(warps)), (unposed - posed + warped).ravel(), weights.ravel())
        warped = warping @ warp
    t = original.t + alignment.offsets_s(original.t)
    shake = _fit(poses, (video.at(t - FRAME_S) + video.at(t + FRAME_S) - 2 * observed)[:, shared], weights)
    moves, shakes = (pose - np.median(pose, axis=0))[:, 1:4], shake[:, 1:4]
    # Blending flattens the video's shake. Jitter of any other kind is another camera's.
    correlation = np.vdot(moves, shakes) / (np.linalg.norm(moves) * np.linalg.norm(shakes) + 1e-12)
    excused = float(np.interp(correlation, (0, FULL_SHAKE_CORRELATION), (0, SHAKE_SHARE)))
    jitter = _typical_length(moves) - excused * _typical_length(shakes)
    parallax = _parallax(warp, warping.reshape(-1, len(warps)), weights.ravel())
    return Disparity(max(jitter, 0), parallax, _drift(original.t, t - original.t - FRAME_S * pose[:, 0]))


def _parallax(warp: np.ndarray, design: np.ndarray, weights: np.ndarray) -> float:
    # Across and down at the lower edge. A turn of the whole image cancels out.
    lower_edge = np.array([[1, HEIGHT / WIDTH, 1, 0, 0, 0, 0, 0], [0, 0, 0, 1, 0, 0, 0, 0]])
    variance = np.trace(lower_edge @ np.linalg.solve((design.T * weights) @ design + np.eye(len(warp)), lower_edge.T))
    # Neighbouring pixels err together, so the true error is about three times what they give.
    return max(float(np.linalg.norm(lower_edge @ warp) - 3 * np.sqrt(variance)), 0)


def _drift(t: np.ndarray, offsets_s: np.ndarray) -> float:
    (slope, _), covariance = np.polyfit(t - t[0], offsets_s, 1, cov=True)
    return float(np.sign(slope) * max(abs(slope) - np.sqrt(covariance[0, 0]), 0))


def _fit(design: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
    weighted = (design * weights[..., None]).swapaxes(-1, -2)
    return np.linalg.solve(weighted @ design + np.eye(design.shape[-1]), weighted @ targets[..., None])[..., 0]


def _centred(values: np.ndarray) -> np.ndarray:
    return values - values.mean(axis=0)


def _typical_length(moves: np.ndarray) -> float:
    return float(np.median(np.linalg.norm(moves, axis=1)))
