"""The rules that flag the frames of a shot that show anything but a walk over level ground."""

import numpy as np

from wildnav_data.reconstruct.gait import is_stepping
from wildnav_data.reconstruct.motion import Motion
from wildnav_data.reconstruct.series import lasting, window_mean
from wildnav_data.screen.rules import MAX_GROUND_ERROR, Masks, velocity
from wildnav_data.screen.settings import ScreenSettings
from wildnav_format.vocabulary import Platform

MAX_CADENCE_HZ = 2.7
CLIMBING_BOB = 0.045
"""As a share of the step's length. On level ground it is about 0.02."""
FLAT = 0.55
"""The share of the low points ahead that must lie on level ground."""
UNEVEN, ROUGH, BROKEN = 0.1, 0.2, 0.33
"""Shares of the points underfoot that do not. Pavement has up to 0.1, or 0.18 where it is wet."""


def level_walk_masks(shot: Motion, platform: Platform, settings: ScreenSettings) -> Masks:
    moving, roughness, stepping = ~shot.still, shot.rough_underfoot, is_stepping(shot)
    # Shallow steps leave the ground nearly flat, but each one heaves the camera.
    heaving = shot.bob * shot.cadence_hz > CLIMBING_BOB * np.abs(velocity(shot))
    climbing = (window_mean(shot.t, heaving, 1) > 0.5) & (roughness > UNEVEN)
    steep = lasting(shot.t, moving & (np.abs(np.degrees(shot.slope_rad)) > settings.max_slope_deg), 1.5)
    # Steps prove that there is ground; a walk without them has to show it.
    unsupported = (
        ((shot.flat_ahead < FLAT) | (roughness > ROUGH)) & ~stepping if platform == "walk" else roughness > BROKEN
    )
    no_ground = lasting(shot.t, moving & unsupported, 3)
    steep &= shot.ground_error <= MAX_GROUND_ERROR
    return {
        "close_up": lasting(shot.t, shot.subject_share > settings.close_up_share, 1.5),
        "wrong_motion": lasting(shot.t, (shot.cadence_hz > MAX_CADENCE_HZ) & (platform == "walk"), 3),
        "stairs": (steep & ~no_ground) | lasting(shot.t, moving & stepping & ((roughness > BROKEN) | climbing), 2),
        "no_ground": no_ground,
    }
