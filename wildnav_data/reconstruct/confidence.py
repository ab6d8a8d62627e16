"""How wrong a frame's path is expected to be."""

import numpy as np

from wildnav_data.reconstruct.motion import Motion
from wildnav_data.reconstruct.series import window_mean
from wildnav_data.reconstruct.trajectory import Height

HALVING_ERROR = 0.15


def local_error(motion: Motion) -> np.ndarray:
    """As a share of the distance, were the lens and the camera's height known. Standing needs no ground."""
    return window_mean(motion.t, np.hypot(np.where(motion.still, 0, motion.ground_error), motion.tracking_error), 1.0)


def confidence(motion: Motion, height: Height) -> np.ndarray:
    # Gait measures the distance itself, so it makes up for a wrong focal length.
    lens_error = 0 if height.source == "gait" else motion.focal_error
    # Blur and noise bias all depths alike, which no number of points averages away.
    variance = local_error(motion) ** 2 + (motion.depth_error / 2) ** 2 + height.error**2 + lens_error**2
    return confidence_of(np.sqrt(variance))


def confidence_of(relative_error: np.ndarray) -> np.ndarray:
    """1 for no expected error, halving with every `HALVING_ERROR`."""
    return 0.5 ** (relative_error / HALVING_ERROR)


def relative_error_of(confidence: np.ndarray) -> np.ndarray:
    return HALVING_ERROR * np.log2(1 / np.clip(confidence, 1e-9, 1))
