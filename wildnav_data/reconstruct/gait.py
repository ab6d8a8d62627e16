"""Find a walker's steps in the camera's motion, and the distance that they cover."""

import numpy as np

from wildnav_data.reconstruct.motion import Motion
from wildnav_data.reconstruct.numerics import local_line, local_sum
from wildnav_data.reconstruct.series import window_mean
from wildnav_data.reconstruct.trajectory import Height

CADENCES_HZ = np.arange(1.1, 4.5, 0.02)
WINDOW_S = 1.3
MIN_PURITY = 0.4
"""The share of the bobbing that one rhythm must explain."""
MIN_BOB = 0.001
"""In camera heights."""
# People lengthen their steps as they quicken them: the "walk ratio" is about 0.0064 m per step a minute.
STEP_M_PER_HZ = 0.0064 * 60
WALK_RATIO_ERROR = 0.11


def gait(t: np.ndarray, rise: np.ndarray, moving: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Steps a second at each frame, or 0, and the bob's amplitude. `rise` is each frame's upward step.

    The rhythm comes from the camera's rise and fall: a gimbal steadies the angle, but not the height.
    """
    # Rhythms faster than half the frame rate would be mistaken for slower ones.
    rhythms = CADENCES_HZ[: np.searchsorted(CADENCES_HZ, 0.48 / np.median(np.diff(t)))]
    if not len(rhythms) or rhythms[-1] < 2.3:
        return np.zeros(len(t)), np.zeros(len(t))
    height = np.cumsum(rise)[:, None]
    bob = (height - local_line(t, height, 0.25)[0]) * moving[:, None]
    phase = 2 * np.pi * t[:, None] * rhythms
    sums = local_sum(t, np.hstack([moving[:, None], bob**2, bob * np.cos(phase), bob * np.sin(phase)]), WINDOW_S)
    count, power, cosine, sine = np.split(sums, [1, 2, 2 + len(rhythms)], axis=1)
    amplitude = 2 * np.hypot(cosine, sine) / (count + 1e-9)
    best, strongest = amplitude.argmax(axis=1), amplitude.max(axis=1)
    purity = strongest**2 / 2 * count[:, 0] / (power[:, 0] + 1e-18)
    stepping = moving & (purity > MIN_PURITY) & (strongest > MIN_BOB) & (best > 0) & (best < len(rhythms) - 1)
    return np.where(stepping, rhythms[best], 0.0), strongest


def is_stepping(shot: Motion) -> np.ndarray:
    return window_mean(shot.t, shot.cadence_hz > 0, 2) > 0.3


def height_from_gait(motion: Motion) -> Height | None:
    stepping = (motion.cadence_hz > 0) & (motion.step_s > 0)
    seconds = motion.step_s[stepping].sum()
    if seconds < 4 or seconds < 0.4 * motion.step_s[~motion.still].sum():
        return None
    metres = (STEP_M_PER_HZ * motion.cadence_hz**2 * motion.step_s)[stepping].sum()
    heights = np.abs(motion.steps)[stepping].sum()
    return Height(float(metres / heights), WALK_RATIO_ERROR, "gait")
