"""The rules that flag the frames of a shot that show anything but travel over level ground."""

import numpy as np

from wildnav_data.reconstruct.confidence import local_error
from wildnav_data.reconstruct.motion import Motion
from wildnav_data.reconstruct.scale import Height
from wildnav_data.reconstruct.series import stretches, window_mean, window_sum
from wildnav_data.screen.settings import ScreenSettings
from wildnav_format.vocabulary import PLATFORMS, Platform

Masks = dict[str, np.ndarray]
"""For each verdict, a mask of the frames that it applies to."""

MIN_TRAVEL = 1.0
"""In camera heights, like the speed below."""
MIN_SPEED = 0.2
SIDESTEP_S = 1.5
STANDING_REACH_S = 2
"""A frame counts as standing if most of those within this time do."""
RIDE_WINDOW_S = 90
MAX_CADENCE_HZ = 2.7
CLIMBING_BOB = 0.045
"""As a share of the step's length. On level ground it is about 0.02."""
FLAT = 0.55
"""The share of the low points ahead that must lie on level ground."""
UNEVEN, ROUGH, BROKEN = 0.1, 0.2, 0.33
"""Shares of the points underfoot that do not. Pavement has up to 0.1, or 0.18 where it is wet."""
MAX_GROUND_ERROR = 0.12
MAX_TRACKING_ERROR = 0.5
"""The tracking error of a frame that next to no observation agrees with."""
MAX_PITCH_DEG = (-30, 75)
MAX_HEIGHT_CHANGE = 0.15
"""External poses that put the camera this much higher or lower than usual have lost their scale."""


def content_masks(shot: Motion, platform: Platform, settings: ScreenSettings) -> Masks:
    """The verdicts that need no camera height."""
    velocity = window_sum(shot.t, shot.steps, 0.5) / np.maximum(window_sum(shot.t, shot.step_s, 0.5), 1e-9)
    aside_deg = np.degrees(np.abs(np.angle(velocity))) * (np.abs(velocity) > MIN_SPEED)
    off_course = _lasting(shot.t, aside_deg > settings.max_look_aside_deg, SIDESTEP_S)
    pitch_deg = np.degrees(shot.pitch_rad)
    tilted = (pitch_deg < MAX_PITCH_DEG[0]) | (pitch_deg > MAX_PITCH_DEG[1]) | (np.abs(shot.roll_rad) > np.pi / 4)
    moving, roughness = ~shot.still, shot.rough_underfoot
    stepping = _stepping(shot)
    # Shallow steps leave the ground nearly flat, but each one heaves the camera.
    heaving = shot.bob * shot.cadence_hz > CLIMBING_BOB * np.abs(velocity)
    climbing = (window_mean(shot.t, heaving, 1) > 0.5) & (roughness > UNEVEN)
    steep = _lasting(shot.t, moving & (np.abs(np.degrees(shot.slope_rad)) > settings.max_slope_deg), 1.5)
    # Steps prove that there is ground; a walk without them has to show it.
    unsupported = (
        ((shot.flat_ahead < FLAT) | (roughness > ROUGH)) & ~stepping if platform == "walk" else roughness > BROKEN
    )
    no_ground = _lasting(shot.t, moving & unsupported, 3) | (moving & (shot.ground_error > MAX_GROUND_ERROR))
    return {
        "close_up": _lasting(shot.t, shot.subject_share > settings.close_up_share, 1.5),
        "static_camera": _lasting(shot.t, window_mean(shot.t, shot.still, STANDING_REACH_S) > 0.5, settings.max_wait_s)
        | goes_nowhere(shot),
        "backward": off_course & (aside_deg > 120),
        "looking_away": off_course | _lasting(shot.t, tilted, 1),
        "wrong_motion": _lasting(shot.t, (shot.cadence_hz > MAX_CADENCE_HZ) & (platform == "walk"), 3),
        "stairs": (steep & ~no_ground) | _lasting(shot.t, moving & stepping & ((roughness > BROKEN) | climbing), 2),
        "no_ground": no_ground,
        "unreliable": (local_error(shot) > settings.max_error) | (shot.tracking_error > MAX_TRACKING_ERROR),
    }


def speed_masks(shot: Motion, platform: Platform, height: Height) -> Masks:
    """The verdicts that need metric scale."""
    limits = PLATFORMS[platform]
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
    return {
        "bad_poses": rescaled & (shot.metres_given > 0) & ~shot.still,
        "wrong_motion": fast | (riding & ~_stepping(shot)),
        "unreliable": leaps,
    }


def goes_nowhere(stretch: Motion) -> bool:
    """Whether the camera mostly stands and never travels. If it also travels, standing is a wait."""
    headings = np.cumsum(stretch.step_yaw_rad) - stretch.step_yaw_rad
    path = np.cumsum(stretch.steps * (stretch.ground_error < MAX_GROUND_ERROR) * np.exp(1j * headings))
    return bool(stretch.still.mean() > 0.5 and np.abs(path).max() < MIN_TRAVEL)


def _stepping(shot: Motion) -> np.ndarray:
    return window_mean(shot.t, shot.cadence_hz > 0, 2) > 0.3


def _lasting(t: np.ndarray, mask: np.ndarray, min_s: float) -> np.ndarray:
    lasting = np.zeros(len(t), bool)
    for stretch in stretches(mask):
        lasting[stretch] = t[stretch.stop - 1] - t[stretch.start] >= min_s or mask.all()
    return lasting
