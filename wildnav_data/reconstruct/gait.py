"""Find a walker's steps in the camera's motion, and the distance that they cover."""

import numpy as np

from wildnav_data.reconstruct.motion import Motion
from wildnav_data.reconstruct.numerics import local_line, local_sum
from wildnav_data.reconstruct.series import window_mean
from wildnav_data.reconstruct.trajectory import Height

CADENCES_HZ = np.arange(0.7, 4.5, 0.02)
WINDOW_S = 1.3
MIN_RATE_HZ = 3.9
"""Of frames. Below it, too many cadences look alike."""
MIN_PURITY = 0.55
"""The share of the bobbing that one rhythm must explain, less what the sway vouches for."""
SWAY_WEIGHT = 0.4
SLOWEST_USUAL_HZ = 1.1
"""A window holds few cycles of anything slower, so that drift passes for a rhythm more easily."""
MIN_BOB = 0.0006
"""In camera heights."""
MIN_BOB_PER_STEP = 0.004
"""As a share of the step's length. Walkers have 0.007 to 0.04, with gimbals too; cars and bicycles under 0.003."""
# People lengthen their steps as they quicken them: the "walk ratio" is about 0.0064 m per step a minute.
STEP_M_PER_HZ = 0.0064 * 60
WALK_RATIO_ERROR = 0.11


def gait(t: np.ndarray, steps: np.ndarray, up: np.ndarray, moving: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Steps a second at each frame, or 0, and the bob's amplitude, from `steps` (n - 1, 3) in camera heights.

    A walker bobs once a step and sways once a stride. A gimbal steadies the camera's angle, but neither of these.
    """
    rate_hz = 1 / np.median(np.diff(t))
    if not rate_hz > MIN_RATE_HZ:
        return np.zeros(len(t)), np.zeros(len(t))
    rhythms = CADENCES_HZ[: np.searchsorted(CADENCES_HZ, 0.7 * rate_hz)]
    velocity = local_line(t, np.vstack([np.zeros(3), np.cumsum(steps, axis=0)]), 0.7)[1]
    left = np.cross(up, velocity)
    speed = np.linalg.norm(left, axis=1)
    bobs, bob_purities = _spectrum(t, steps, up, moving, rhythms, 0.25)
    sways, sway_purities = _spectrum(t, steps, left / (speed[:, None] + 1e-12), moving, rhythms / 2, 0.5)
    least = np.maximum(MIN_BOB, MIN_BOB_PER_STEP * speed[:, None] / rhythms)
    sway_purities *= sways > least
    # A bob faster than half the frame rate looks just like a slower one, and then only the sway tells them apart.
    best = (bob_purities * (1 + SWAY_WEIGHT * sway_purities)).argmax(axis=1)
    at = np.arange(len(t)), best
    cadence_hz, bob, sway_purity = rhythms[best], bobs[at], sway_purities[at]
    needed = MIN_PURITY - SWAY_WEIGHT * sway_purity + 0.4 * (cadence_hz < SLOWEST_USUAL_HZ)
    stepping = moving & (bob_purities[at] > needed) & (bob > least[at]) & (best > 0) & (best < len(rhythms) - 1)
    has_alias = rate_hz - cadence_hz <= rhythms[-1]
    stepping &= ~has_alias | (sway_purity > 0.3)
    return np.where(stepping, cadence_hz, 0.0), bob


def _spectrum(
    t: np.ndarray, steps: np.ndarray, axis: np.ndarray, moving: np.ndarray, rhythms_hz: np.ndarray, trend_s: float
) -> tuple[np.ndarray, np.ndarray]:
    """Around each frame, each rhythm's amplitude in the motion along the axis, and the share of it that it explains."""
    offset = np.append(0, np.cumsum(np.einsum("ni,ni->n", steps, axis[:-1])))[:, None]
    wave = (offset - local_line(t, offset, trend_s)[0]) * moving[:, None]
    phase = 2 * np.pi * t[:, None] * rhythms_hz
    sums = local_sum(t, np.hstack([moving[:, None], wave**2, wave * np.cos(phase), wave * np.sin(phase)]), WINDOW_S)
    count, power, cosine, sine = np.split(sums, [1, 2, 2 + len(rhythms_hz)], axis=1)
    amplitude = 2 * np.hypot(cosine, sine) / (count + 1e-9)
    return amplitude, np.minimum(amplitude**2 / 2 * count / (power + 1e-18), 1)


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
