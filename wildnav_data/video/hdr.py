"""Tone-map HLG and PQ pictures to sRGB, by the curves of ITU-R BT.2100 and the reference white of BT.2408."""

from functools import cache

import numpy as np

PQ, HLG = 16, 18  # transfer characteristics, as numbered in ITU-T H.273
REFERENCE_WHITE_NITS = 203
HLG_PEAK_NITS = 1000
HLG_SYSTEM_GAMMA = 1.2
# Light up to this share of reference white is kept as it is; the rest is squeezed into what remains.
KNEE = 0.4
BT2020_LUMINANCE = np.array([0.2627, 0.6780, 0.0593], np.float32)
BT709_FROM_BT2020 = np.array(
    [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]], np.float32
)
LEVELS = 1 << 16


def tone_map(rgb16: np.ndarray, transfer: int) -> np.ndarray:
    """8-bit sRGB from 16-bit BT.2020 signal values."""
    light = _light_by_level(transfer).take(rgb16)
    if transfer == HLG:
        gain = (light @ BT2020_LUMINANCE) ** (HLG_SYSTEM_GAMMA - 1) * (HLG_PEAK_NITS / REFERENCE_WHITE_NITS)
        light *= gain[..., None]
    light = np.maximum(light @ BT709_FROM_BT2020.T, 0)
    # Each channel on its own, so that highlights fade to white as they do in an ordinary camera.
    excess = np.maximum(light - KNEE, 0)
    light -= excess * excess / (excess + (1 - KNEE))
    return _srgb_by_level().take((light * (LEVELS - 1)).astype(np.uint16))


@cache
def grey_by_level(transfer: int) -> np.ndarray:
    """The 8-bit grey of each 16-bit luma value. Cutting PQ to 8 bits directly would halve its contrast."""
    ramp = np.arange(LEVELS, dtype=np.uint16)
    return tone_map(np.stack([ramp] * 3, axis=-1), transfer)[:, 1].copy()


@cache
def _light_by_level(transfer: int) -> np.ndarray:
    """PQ gives displayed light, as a share of reference white. HLG gives the scene's light, from 0 to 1."""
    signal = np.linspace(0, 1, LEVELS)
    if transfer == HLG:
        light = np.where(signal <= 0.5, signal**2 / 3, (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12)
    else:
        root = signal ** (1 / 78.84375)
        nits = 10_000 * (np.maximum(root - 0.8359375, 0) / (18.8515625 - 18.6875 * root)) ** (1 / 0.1593017578125)
        light = nits / REFERENCE_WHITE_NITS
    return light.astype(np.float32)


@cache
def _srgb_by_level() -> np.ndarray:
    light = np.linspace(0, 1, LEVELS)
    signal = np.where(light <= 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)
    return np.round(255 * signal).astype(np.uint8)
