"""The rhythm of steps, from the camera's rise and fall. A gimbal steadies the angle, but not the height."""

import numpy as np

from wildnav_data.reconstruct.numerics.smoothing import local_line, local_sum

CADENCES_HZ = np.arange(1.1, 4.5, 0.02)
WINDOW_S = 1.3
PUREST = 0.4
"""The share of the bobbing that one rhythm must explain."""
FAINTEST = 0.001
"""In camera heights."""


def gait(t: np.ndarray, rise: np.ndarray, moving: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Steps a second at each frame, or 0, and the bob's amplitude. `rise` is each frame's upward step."""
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
    stepping = moving & (purity > PUREST) & (strongest > FAINTEST) & (best > 0) & (best < len(rhythms) - 1)
    return np.where(stepping, rhythms[best], 0.0), strongest
