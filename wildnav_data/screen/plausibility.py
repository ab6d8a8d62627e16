"""The rules that flag metres which the platform cannot have travelled."""

import numpy as np

from wildnav_data.reconstruct.gait import is_stepping
from wildnav_data.reconstruct.motion import Motion
from wildnav_data.reconstruct.series import window_sum
from wildnav_data.screen.rules import MAX_GROUND_ERROR, Masks
from wildnav_data.screen.segments import ShotHeight
from wildnav_format.vocabulary import PLATFORMS, Platform

RIDE_WINDOW_S = 90
WALKER_HEIGHTS_M = (0.8, 2.3)
"""From the hip to arm's length overhead."""
MAX_HEIGHT_CHANGE = 0.15
"""External poses that put the camera this much higher or lower than usual have lost their scale."""


def speed_masks(shot: Motion, platform: Platform, measured: ShotHeight) -> Masks:
    """The verdicts that need metric scale."""
    limits, height = PLATFORMS[platform], measured.height
    duration_s = np.maximum(window_sum(shot.t, shot.step_s, 1.5), 1e-9)
    speed_mps = height.metres * window_sum(shot.t, np.abs(shot.steps), 1.5) / duration_s
    step_s = np.maximum(shot.step_s[1:], 1e-3)
    change_mps = height.metres * np.abs(np.diff(shot.steps[1:] / step_s))
    leaps = np.zeros(len(shot.t), bool)
    leaps[2:] = change_mps > limits.top_acceleration_mps2 * step_s[1:]
    fast = (speed_mps > limits.top_speed_mps * (1 + 2 * height.error)) & (shot.ground_error < MAX_GROUND_ERROR)
    # A car that brakes and waits at a light is still a car.
    riding = window_sum(shot.t, fast, RIDE_WINDOW_S) > 0.4 * window_sum(shot.t, ~shot.still, RIDE_WINDOW_S)
    rescaled = np.abs(shot.height_m / height.metres - 1) > MAX_HEIGHT_CHANGE + 2 * shot.ground_error
    low, high = WALKER_HEIGHTS_M
    is_odd_height = platform == "walk" and height.source != "given" and not low < height.metres < high
    return {
        "bad_poses": rescaled & (shot.metres_given > 0) & ~shot.still,
        "wrong_motion": fast | (riding & ~is_stepping(shot)),
        "wrong_clock": measured.is_retimed | (is_odd_height and measured.is_retimed.any()),
        "wrong_height": np.full(len(shot.t), is_odd_height),
        "unreliable": leaps,
    }
