"""Whether a walk is played at the speed at which it was filmed.

Playback that is k times too fast multiplies two things by k: the walker's speed, and the camera height that gait
implies. People differ in both, by a tenth and a fifth, so a change by half is plain and one by a quarter often is not.
"""

import functools
from dataclasses import dataclass

import numpy as np

from wildnav_data.reconstruct.gait import STEP_M_PER_HZ, WALK_RATIO_ERROR
from wildnav_data.reconstruct.motion import Motion
from wildnav_data.reconstruct.series import lasting, stretches, window_mean, window_sum
from wildnav_data.reconstruct.trajectory import NINE_IN_TEN, Height

LOG_SPEEDS = np.linspace(-1.5, 1.5, 101)
"""The playback speeds that are weighed. The middle one is the true speed."""
RETIMED_SHARE, STUTTERING_RETIMED_SHARE = 0.1, 0.5
"""Of all walks, and of those that stutter, which a mere change of frame rate does too."""
RETIMED_SPREAD = 0.45
PACES = ((0.85, 1.25, 0.2), (0.15, 0.7, 0.45))
"""Walking and dawdling: the share of the time, the usual speed in m/s, and the spread of its logarithm."""
SCALE_SLIPS = ((0.97, 0.0), (0.03, 0.4))
"""Now and then the distances are further off than their errors admit, which is no fault of the clock."""
STUTTER_CYCLES = np.linspace(0.3, 0.5, 21)
"""In each frame. Slower rhythms may be the walker's, and so may these where frames are further apart than this."""
MAX_STUTTER_STEP_S = 0.125
MIN_STUTTER = 0.04
"""As a share of the speed. Unedited walks have up to 0.02, and one that skips every fifth frame has 0.07."""
MIN_STUTTER_PURITY = 0.15
REACH_S = 4
SURE = 0.95


@dataclass(frozen=True, slots=True)
class Clock:
    """One value per frame."""

    error: np.ndarray
    """As a share of the distance."""
    is_wrong: np.ndarray


def check_clock(shot: Motion, height: Height | None) -> Clock:
    """`height` must owe nothing to gait. Without one, the clock is trusted."""
    if height is None:
        return Clock(np.zeros(len(shot.t)), np.zeros(len(shot.t), bool))
    _, seconds, second_of = np.unique(shot.t // 1, return_index=True, return_inverse=True)
    retimed_shares = np.where(_stutters(shot), STUTTERING_RETIMED_SHARE, RETIMED_SHARE)
    chances = _likelihoods(shot, height, seconds) * _priors(retimed_shares[seconds])
    chances /= chances.sum(axis=1, keepdims=True)
    middle = len(LOG_SPEEDS) // 2
    # The chance of being at least so far off, either way.
    beyond = np.cumsum((chances[:, :middle] + chances[:, :middle:-1]), axis=1)[:, ::-1]
    bound = (beyond > 0.1).sum(axis=1) * (LOG_SPEEDS[1] - LOG_SPEEDS[0])
    retimed = beyond[second_of, 0]
    # Without steps, a wrong pace is as likely to be a ride as an edit.
    is_sure = lasting(shot.t, (retimed > SURE) & np.isfinite(local_gait_height(shot, REACH_S)), REACH_S)
    is_wrong = np.zeros(len(shot.t), bool)
    for likely in stretches(retimed > 0.5):
        is_wrong[likely] = is_sure[likely].any()
    return Clock(bound[second_of] * _walks(shot) / NINE_IN_TEN, is_wrong)


def local_gait_height(shot: Motion, reach_s: float) -> np.ndarray:
    """The camera's height in metres according to the steps around each frame; NaN where there are too few."""
    speed = window_mean(shot.t, np.abs(shot.steps), 0.5)
    # A cadence is measured over some seconds, so it lags where the walker brakes or sets off.
    slowest = np.minimum(*(np.interp(shot.t + shift_s, shot.t, speed) for shift_s in (-1, 1)))
    fastest = np.maximum(*(np.interp(shot.t + shift_s, shot.t, speed) for shift_s in (-1, 1)))
    stepping = (shot.cadence_hz > 0) & (np.minimum(slowest, speed) > 0.75 * fastest)
    seconds, metres, heights = (
        window_sum(shot.t, values * stepping, reach_s)
        for values in (shot.step_s, STEP_M_PER_HZ * shot.cadence_hz**2 * shot.step_s, np.abs(shot.steps))
    )
    return np.where(seconds > 0.75 * reach_s, metres, np.nan) / np.maximum(heights, 1e-9)


def _walks(shot: Motion) -> np.ndarray:
    return window_sum(shot.t, shot.step_s * ~shot.still, REACH_S) > REACH_S / 2


def _stutters(shot: Motion) -> np.ndarray:
    """Where the speed pulses with the count of frames: an editor retimes a video by skipping or repeating some."""
    speed = np.abs(shot.steps) / np.maximum(shot.step_s, 1e-3)
    pulse, phase = speed - window_mean(shot.t, speed, 0.3), 2j * np.pi * np.arange(len(speed))
    rhythms = (np.abs(window_mean(shot.t, pulse * np.exp(phase * cycles), REACH_S)) for cycles in STUTTER_CYCLES)
    strongest = functools.reduce(np.maximum, rhythms)
    is_pure = strongest**2 > MIN_STUTTER_PURITY * window_mean(shot.t, pulse**2, REACH_S)
    return (
        is_pure & (shot.step_s < MAX_STUTTER_STEP_S) & (strongest > MIN_STUTTER * window_mean(shot.t, speed, REACH_S))
    )


def _priors(retimed_shares: np.ndarray) -> np.ndarray:
    retimed = np.exp(-0.5 * (LOG_SPEEDS / RETIMED_SPREAD) ** 2)
    chances = np.outer(retimed_shares, retimed / retimed.sum())
    chances[:, len(retimed) // 2] += 1 - retimed_shares
    return chances


def _likelihoods(shot: Motion, height: Height, frames: np.ndarray) -> np.ndarray:
    """For these frames by `LOG_SPEEDS`."""
    lengths = np.abs(shot.steps)
    travel = window_sum(shot.t, lengths, REACH_S)
    # Weighing speeds by distance leaves out the waits, and most of the braking.
    speed = window_sum(shot.t, lengths**2 / np.maximum(shot.step_s, 1e-3), REACH_S) / (travel + 1e-9)
    speed_mps = np.where(_walks(shot), np.maximum(speed * height.metres, 0.01), np.nan)
    ground_error = window_sum(shot.t, lengths * shot.ground_error, REACH_S) / (travel + 1e-9)
    scale_variance = height.error**2 + window_mean(shot.t, shot.focal_error, REACH_S) ** 2 + ground_error**2
    gait_miss, gait_weight = _miss(local_gait_height(shot, REACH_S)[frames] / height.metres, WALK_RATIO_ERROR)
    total = np.full((len(frames), len(LOG_SPEEDS)), 1e-300)
    for pace_share, usual_mps, spread in PACES:
        pace_miss, pace_weight = _miss(speed_mps[frames] / usual_mps, spread)
        for slip_share, slip in SCALE_SLIPS:
            # Distances that are too long raise the speed and lower gait's height; this integrates over them.
            variance = scale_variance[frames, None] + slip**2
            slack = 1 + variance * (gait_weight + pace_weight)
            explained = variance * (pace_weight * pace_miss - gait_weight * gait_miss) ** 2 / slack
            misfit = gait_weight * gait_miss**2 + pace_weight * pace_miss**2 - explained
            total += pace_share * slip_share / spread * np.exp(-misfit / 2) / np.sqrt(slack)
    return total


def _miss(ratio: np.ndarray, spread: float) -> tuple[np.ndarray, np.ndarray]:
    """What each playback speed leaves unexplained of a ratio that should be 1, and its weight: none where it is NaN."""
    return np.nan_to_num(np.log(ratio))[:, None] - LOG_SPEEDS, np.isfinite(ratio)[:, None] / spread**2
