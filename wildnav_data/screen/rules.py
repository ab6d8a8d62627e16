"""The rules that flag the frames of a shot in which the camera does not travel forward, or cannot be followed."""

import numpy as np

from wildnav_data.reconstruct.confidence import local_error
from wildnav_data.reconstruct.motion import Motion
from wildnav_data.reconstruct.series import lasting, stretches, window_mean, window_sum
from wildnav_data.screen.settings import ScreenSettings
from wildnav_format.vocabulary import FUTURE_STEPS

Masks = dict[str, np.ndarray]
"""For each verdict, a mask of the frames that it applies to."""

MIN_TRAVEL = 1.0
"""In camera heights, like the speed below."""
MIN_SPEED = 0.2
SIDESTEP_S = 1.5
SWERVE_S, MAX_SWERVE_RAD = 0.2, 1.0
STANDING_REACH_S = 2
"""A frame counts as standing if most of those within this time do."""
MAX_GROUND_ERROR = 0.12
MAX_TRACKING_ERROR = 0.5
"""The tracking error of a frame that next to no observation agrees with."""
MAX_PITCH_DEG = (-30, 75)


def velocity(shot: Motion) -> np.ndarray:
    """Over about a second, in camera heights: forward plus left times i."""
    return window_sum(shot.t, shot.steps, 0.5) / np.maximum(window_sum(shot.t, shot.step_s, 0.5), 1e-9)


def travel_masks(shot: Motion, settings: ScreenSettings) -> Masks:
    """The verdicts that need no camera height."""
    travel = velocity(shot)
    aside_deg = np.degrees(np.abs(np.angle(travel))) * (np.abs(travel) > MIN_SPEED)
    off_course = lasting(shot.t, aside_deg > settings.max_look_aside_deg, SIDESTEP_S)
    # Someone who stops to look at something shuffles for longer than a sidestep takes, but no farther.
    for stretch in stretches(off_course):
        off_course[stretch] = np.abs(shot.steps[stretch]).sum() >= MIN_TRAVEL
    # An episode's waypoints span five seconds, so a poor moment among good ones costs it little.
    error = np.minimum(local_error(shot), window_mean(shot.t, local_error(shot), FUTURE_STEPS / 2))
    pitch_deg = np.degrees(shot.pitch_rad)
    tilted = (pitch_deg < MAX_PITCH_DEG[0]) | (pitch_deg > MAX_PITCH_DEG[1])
    return {
        "static_camera": lasting(shot.t, window_mean(shot.t, shot.still, STANDING_REACH_S) > 0.5, settings.max_wait_s)
        | goes_nowhere(shot),
        "not_upright": lasting(shot.t, np.abs(shot.roll_rad) > np.pi / 4, 1),
        "backward": off_course & (aside_deg > 120),
        "looking_away": off_course | lasting(shot.t, tilted, 1),
        "no_ground": ~shot.still & (shot.ground_error > MAX_GROUND_ERROR),
        "unreliable": (error > settings.max_error) | (shot.tracking_error > MAX_TRACKING_ERROR) | _swerves(shot),
    }


def _swerves(shot: Motion) -> np.ndarray:
    """Where travel changes its direction at once. The odometry then follows something that crosses the view."""
    times = shot.t + SWERVE_S * np.array([[-1], [0], [1]])
    before, after = np.diff(np.interp(times, shot.t, ground_path(shot, shot.steps)), axis=0) / SWERVE_S
    return (np.minimum(np.abs(before), np.abs(after)) > MIN_SPEED) & (
        np.abs(np.angle(after * before.conj())) > MAX_SWERVE_RAD
    )


def ground_path(shot: Motion, steps: np.ndarray) -> np.ndarray:
    """Where these steps lead at each frame, as x plus y times i."""
    return np.cumsum(steps * np.exp(1j * (np.cumsum(shot.step_yaw_rad) - shot.step_yaw_rad)))


def goes_nowhere(stretch: Motion) -> bool:
    """Whether the camera mostly stands and never travels. If it also travels, standing is a wait."""
    path = ground_path(stretch, stretch.steps * (stretch.ground_error < MAX_GROUND_ERROR))
    return bool(stretch.still.mean() > 0.5 and np.abs(path).max() < MIN_TRAVEL)
