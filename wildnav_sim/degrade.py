"""Seeded image degradations, for testing the pipeline's robustness. None of them moves the scene."""

from collections.abc import Callable, Iterable, Iterator

import cv2
import numpy as np

from wildnav_format.errors import UsageError

Degradation = Callable[[np.ndarray, float, np.random.Generator, np.random.Generator], np.ndarray]
"""Takes an image, a strength, and two random streams: one that repeats for every frame, and one that does not."""


def _to_uint8(image: np.ndarray) -> np.ndarray:
    return np.clip(image + 0.5, 0, 255).astype(np.uint8)


def night(rgb: np.ndarray, strength: float, fixed: np.random.Generator, fresh: np.random.Generator) -> np.ndarray:
    tint = np.array([1.0, 0.9, 0.7] if fixed.random() < 0.5 else [0.8, 0.9, 1.0]) ** strength
    signal = rgb * (0.15**strength * tint).astype(np.float32)
    # Shot noise and read noise, as a sensor at high gain has them.
    return _to_uint8(signal + strength * np.sqrt(signal + 16) * fresh.standard_normal(rgb.shape, np.float32))


def rain(rgb: np.ndarray, strength: float, fixed: np.random.Generator, fresh: np.random.Generator) -> np.ndarray:
    height, width = rgb.shape[:2]
    count = round(500 * strength)
    starts = fresh.uniform(-0.1, 1.05, (count, 2)) * (width, height)
    falls = fresh.uniform(0.03, 0.12, (count, 1)) * height * (fixed.uniform(-0.3, 0.3), 1)
    streaks = np.zeros((height, width), np.uint8)
    lines = list(np.stack([starts, starts + falls], axis=1).astype(np.int32))
    cv2.polylines(streaks, lines, False, 130, max(1, height // 360), cv2.LINE_AA)
    return _blend_with_grey(rgb, streaks / np.float32(255) + 0.12 * strength, 205)


def motion_blur(rgb: np.ndarray, strength: float, fixed: np.random.Generator, fresh: np.random.Generator) -> np.ndarray:
    """A streak centred on each point, of another length and direction in each frame, as an unsteady hand makes."""
    reach = strength * fresh.uniform(0.3, 1) * 0.015 * max(rgb.shape) * np.exp(1j * fresh.uniform(0, np.pi))
    points, half = np.linspace(-reach, reach, 64), int(abs(reach)) + 1
    across, down = (
        np.maximum(1 - np.abs(np.arange(-half, half + 1) - part[:, None]), 0) for part in (points.real, points.imag)
    )
    return cv2.filter2D(rgb, -1, down.T @ across / len(points))


def watermark(rgb: np.ndarray, strength: float, fixed: np.random.Generator, fresh: np.random.Generator) -> np.ndarray:
    """Text that stays put while the scene moves. The first line lies over the ground, where it misleads most."""
    height, width = rgb.shape[:2]
    ink, scale = np.zeros((height, width), np.uint8), width / 640
    for text, lowest in [("CITY WALK 4K", 0.92), ("SUBSCRIBE", 0.15), ("12:45  18 C", 0.75), ("PREVIEW", 0.55)][
        : 1 + int(3 * strength)
    ]:
        origin = int(fixed.uniform(0.02, 0.55) * width), int((lowest - fixed.uniform(0, 0.05)) * height)
        cv2.putText(ink, text, origin, cv2.FONT_HERSHEY_DUPLEX, 1.2 * scale, 255, max(1, round(2 * scale)), cv2.LINE_AA)
    return _blend_with_grey(rgb, ink * np.float32(strength**0.3 / 255), 255)


def low_texture(rgb: np.ndarray, strength: float, fixed: np.random.Generator, fresh: np.random.Generator) -> np.ndarray:
    """Faint detail goes and outlines stay, as under snow or heavy noise reduction."""
    smooth = cv2.GaussianBlur(rgb, (0, 0), 0.008 * max(rgb.shape)).astype(np.float32)
    detail, faint = rgb - smooth, 30 * strength
    return _to_uint8(smooth + detail - np.clip(detail, -faint, faint))


def fog(rgb: np.ndarray, strength: float, fixed: np.random.Generator, fresh: np.random.Generator) -> np.ndarray:
    """An image has no depth, so the fog thickens from its bottom to its middle, as over level ground."""
    distance = np.interp(np.linspace(0, 1, len(rgb)), [0.5, 0.65, 1], [2.2, 1.3, 0.7])
    return _blend_with_grey(
        rgb, (1 - np.exp(-strength * distance[:, None])).astype(np.float32), fixed.uniform(185, 215)
    )


def _blend_with_grey(rgb: np.ndarray, opacity: np.ndarray, grey: float) -> np.ndarray:
    return _to_uint8(rgb + (np.float32(grey) - rgb) * opacity[..., None])


DEGRADATIONS: dict[str, Degradation] = {
    degradation.__name__: degradation for degradation in (night, rain, motion_blur, watermark, low_texture, fog)
}


def degrade(frames: Iterable[np.ndarray], kind: str, strength: float, seed: int = 0) -> Iterator[np.ndarray]:
    """Degrade each frame. Strength runs from 0, which changes nothing, to 1, about the worst that people publish."""
    if kind not in DEGRADATIONS:
        raise UsageError(f"There is no degradation {kind!r}. Use one of: {', '.join(DEGRADATIONS)}.")
    if not 0 <= strength <= 1:
        raise UsageError(f"Cannot degrade with strength {strength}. Give a value from 0 to 1.")
    fresh = np.random.default_rng([seed, 1])
    return (DEGRADATIONS[kind](rgb, strength, np.random.default_rng([seed, 2]), fresh) for rgb in frames)
