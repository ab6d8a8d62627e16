"""How wrong a frame's step is expected to be. Errors are standard deviations, as shares of the distance."""

import numpy as np

from wildnav_data.reconstruct.clock import local_gait_height
from wildnav_data.reconstruct.motion import Motion
from wildnav_data.reconstruct.series import window_mean, window_sum
from wildnav_data.reconstruct.trajectory import Height

LEAST_ERROR = 0.002
LASTING_GROUND_ERROR, LASTING_TRACKING_ERROR = 0.035, 0.05
"""The odometry's errors below these are mostly noise, which cancels within a few steps. Larger ones last."""
UNSTEADY_ERROR = 0.03
UNSTEADY_RAD = 0.0027
"""A camera whose tilt against the ground wanders by this much has half that error: its height wanders too."""
STRIDE_SLACK = 0.08
"""How far one walker's gait strays from their own habit."""
MIN_LENS_SHARE = 0.35
"""A measured distance makes up for a wrong focal length, but not for the wrong turns that come with it."""


def local_error(motion: Motion) -> np.ndarray:
    """Were the lens and the camera's height known. Standing needs no ground."""
    return window_mean(motion.t, np.hypot(np.where(motion.still, 0, motion.ground_error), motion.tracking_error), 1.0)


def step_error(shot: Motion, height: Height, clock_error: np.ndarray, clean: np.ndarray) -> np.ndarray:
    """For each frame of a shot, of which the `clean` ones are a level walk."""
    errors = np.broadcast_arrays(
        LEAST_ERROR,
        _odometry_error(shot),
        _unsteady_error(shot, clean),
        _stride_error(shot, clean) * (shot.metres_given == 0),
        shot.step_length_error,
        height.error,
        shot.focal_error * max(1 - height.distance_share, MIN_LENS_SHARE),
        shot.zoom_error,
        # A fast clock crowds more steps into a second, and gait then takes each for a longer one.
        clock_error * (1 + height.distance_share),
    )
    return np.linalg.norm(errors, axis=0)


def _odometry_error(shot: Motion) -> np.ndarray:
    ground = window_mean(shot.t, np.where(shot.still, 0, shot.ground_error), 1.0)
    # Blur and noise bias all depths alike, which no number of points averages away.
    tracking = np.hypot(window_mean(shot.t, shot.tracking_error, 1.0), shot.depth_error / 2)
    return np.hypot(
        ground * np.minimum(ground / LASTING_GROUND_ERROR, 1) ** 2,
        tracking * np.minimum(tracking / LASTING_TRACKING_ERROR, 1) ** 2,
    )


def _unsteady_error(shot: Motion, clean: np.ndarray) -> np.ndarray:
    """Distances take the camera's height as fixed, but an arm sinks, a car rocks, and a road dips."""
    wander = np.abs(window_mean(shot.t, shot.pitch_rad, 0.5) - window_mean(shot.t, shot.pitch_rad, 4))
    wander = window_sum(shot.t, wander * clean, 5) / np.maximum(window_sum(shot.t, clean, 5), 1)
    return UNSTEADY_ERROR * (1 - 1 / (1 + (wander / UNSTEADY_RAD) ** 3))


def _stride_error(shot: Motion, clean: np.ndarray) -> np.ndarray:
    """Where steps cover more or less ground than this walker's others, the height, lens or clock has changed."""
    logs = np.log(local_gait_height(shot, 2))
    if not (known := np.isfinite(logs) & clean).any():
        return np.zeros(len(logs))
    return 1.5 * np.fmax(np.abs(logs - np.median(logs[known])) - STRIDE_SLACK, 0)
