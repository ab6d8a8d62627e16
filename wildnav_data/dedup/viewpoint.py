"""Tells a copy from another walk down the same street.

The two can look equally like the original. But editing changes grey levels and moves the whole picture once, whereas
another walk moves the camera: differently at each step, and more for the near ground than the far. At another speed the
camera must agree more closely, since a second walk is far more likely to differ in speed than a copy is.
"""

from typing import NamedTuple

import numpy as np

from wildnav_data.dedup.alignment import FRAME_S, NOISE, Alignment, X, Y, overlay
from wildnav_data.dedup.glimpses import HEIGHT, WIDTH, Glimpses

ROUNDS = 4
MOST_JITTER = 0.0026
SHAKE_SHARE = 0.45
"""Of the video's own shake, which a blend of two frames cannot follow, and which so passes for jitter."""
FLATTENED = 0.5
"""The correlation between jitter and shake at which all of that share is excused."""
MOST_PARALLAX = 0.0058
SAME_SPEED = 0.007
MAX_JITTER_AT_OTHER_SPEED = 0.0012


class Disparity(NamedTuple):
    """Of some seconds, less what noise explains. Lengths are shares of the picture's width."""

    jitter: float
    """How far the picture shifts and rolls against the original from second to second."""
    parallax: float
    """How far its lower edge is displaced against its middle, in a way that no crop could."""
    drift: float
    """Seconds gained on the original in each second."""


def is_same_viewpoint(samples: list[Disparity]) -> bool:
    jitter, parallax, drift = np.abs(np.median(samples, axis=0))
    return bool(
        parallax < MOST_PARALLAX and jitter < (MOST_JITTER if drift < SAME_SPEED else MAX_JITTER_AT_OTHER_SPEED)
    )


def disparity(alignment: Alignment, video: Glimpses, original: Glimpses) -> Disparity:
    """Explains what is left after alignment by each pixel's own tone, each second's pose, and one lasting warp."""
    seen, per_frame, _, expected, shared = overlay(alignment, video, original)
    down, across = (WIDTH * slope for slope in np.gradient(expected, axis=(1, 2)))
    aspect, low = HEIGHT / WIDTH, np.maximum(Y, 0)
    exposure = [expected - 128, np.full_like(expected, 30)]
    poses = np.stack([per_frame, across, down, across * Y * aspect - down * X, *exposure], axis=-1)[:, shared]
    warps = [across * Y, down * X, across * low, down * low, across, down, across * X, down * Y]
    warping = _centred(np.stack(warps, axis=-1)[:, shared])
    errors, levels = (seen - expected)[:, shared], _centred(expected[:, shared])
    posed = warped = np.zeros_like(errors)
    for _ in range(ROUNDS):
        left = _centred(errors - posed - warped)
        left -= levels * (left * levels).sum(axis=0) / (levels**2 + 4).sum(axis=0)
        variance = (left**2).mean(axis=0)
        weights = 1 / (variance + np.median(variance) + NOISE**2 / 4) / (1 + left**2 / (4 * variance + NOISE**2))
        pose = _fit(poses, left + posed, weights)
        unposed, posed = left + posed, (poses * pose[:, None]).sum(axis=-1)
        warp = _fit(warping.reshape(-1, len(warps)), (unposed - posed + warped).ravel(), weights.ravel())
        warped = warping @ warp
    t = original.t + alignment.offsets_s(original.t)
    shake = _fit(poses, (video.at(t - FRAME_S) + video.at(t + FRAME_S) - 2 * seen)[:, shared], weights)
    moves, shakes = (pose - np.median(pose, axis=0))[:, 1:4], shake[:, 1:4]
    # Blending flattens the video's shake. Jitter of any other kind is another camera's.
    correlation = np.vdot(moves, shakes) / (np.linalg.norm(moves) * np.linalg.norm(shakes) + 1e-12)
    excused = float(np.interp(correlation, (0, FLATTENED), (0, SHAKE_SHARE)))
    jitter = _typical_length(moves) - excused * _typical_length(shakes)
    parallax = _parallax(warp, warping.reshape(-1, len(warps)), weights.ravel())
    return Disparity(max(jitter, 0), parallax, _drift(original.t, t - original.t - FRAME_S * pose[:, 0]))


def _parallax(warp: np.ndarray, causes: np.ndarray, weights: np.ndarray) -> float:
    # Across and down at the lower edge. A turn of the whole picture cancels out.
    lower_edge = np.array([[1, HEIGHT / WIDTH, 1, 0, 0, 0, 0, 0], [0, 0, 0, 1, 0, 0, 0, 0]])
    variance = np.trace(lower_edge @ np.linalg.solve((causes.T * weights) @ causes + np.eye(len(warp)), lower_edge.T))
    # Neighbouring pixels err together, so the true error is about three times what they give.
    return max(float(np.linalg.norm(lower_edge @ warp) - 3 * np.sqrt(variance)), 0)


def _drift(t: np.ndarray, lead_s: np.ndarray) -> float:
    (slope, _), covariance = np.polyfit(t - t[0], lead_s, 1, cov=True)
    return float(np.sign(slope) * max(abs(slope) - np.sqrt(covariance[0, 0]), 0))


def _fit(causes: np.ndarray, effects: np.ndarray, weights: np.ndarray) -> np.ndarray:
    weighted = (causes * weights[..., None]).swapaxes(-1, -2)
    return np.linalg.solve(weighted @ causes + np.eye(causes.shape[-1]), weighted @ effects[..., None])[..., 0]


def _centred(values: np.ndarray) -> np.ndarray:
    return values - values.mean(axis=0)


def _typical_length(moves: np.ndarray) -> float:
    return float(np.median(np.linalg.norm(moves, axis=1)))
