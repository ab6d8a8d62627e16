"""Whether a walk is played at the speed at which it was filmed.

Playback that is k times too fast multiplies two things by k: the walker's speed, and the camera height that gait
implies. People differ in these by a fifth and a tenth, so a change by half is plain. A change by a quarter is not,
unless the edit left a trace: a stutter, or a moment at which both jump.
"""

import functools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from wildnav_data.reconstruct.gait import STEP_M_PER_HZ, WALK_RATIO_ERROR
from wildnav_data.reconstruct.motion import Motion
from wildnav_data.reconstruct.series import lasting, stretches, window_mean, window_sum
from wildnav_data.reconstruct.trajectory import NINE_IN_TEN, Height

LOG_SPEEDS = np.linspace(-1.5, 1.5, 101)
"""The playback speeds that are weighed. The middle one is the true speed."""
RETIMED_SHARE, TRACED_RETIMED_SHARE = 0.1, 0.5
"""The prior chances of an edit without a trace and with one."""
RETIMED_SPREAD = 0.45
SCALE_SLIPS = ((0.97, 0.0), (0.03, 0.4))
"""Chances and sizes. Now and then distances are further off than their errors admit, through no fault of the clock."""
REACH_S = 4
DROPPING_CHANCE = 0.75

# A change between usual frame rates stutters too, but at a whole number of hertz: 30 to 24 at 6, which shows as 4.
RETIMING_HZ = (2.5, 2.6, 2.7, 3.3, 3.4, 3.5, 3.6, 3.7, 4.3, 4.4, 4.5, 4.6, 4.7)
AMBIGUOUS_HZ = (5.0,)
"""Of half the speed and of one and a half times, but also of a change between 25 and 30 frames a second."""
MAX_STUTTER_STEP_S = 0.125
"""With frames further apart, such rhythms may be the walker's."""
MIN_STUTTER = 0.04
"""As a share of the speed. Unedited walks have up to 0.02, and one that skips every fifth frame has 0.07."""
MIN_STUTTER_PURITY = 0.15
MIN_JUMP = 0.15
STUTTER_ERROR = 0.16
"""The least error of a walk that stutters at `RETIMING_HZ`. A brisk one that was slowed looks ordinary otherwise."""


class Pace(NamedTuple):
    """The spreads are of logarithms."""

    share_of_time: float
    speed_mps: float
    speed_spread: float
    walk_ratio_spread: float


WALKING, DAWDLING = Pace(0.85, 1.25, 0.23, WALK_RATIO_ERROR), Pace(0.15, 0.7, 0.45, 0.18)


@dataclass(frozen=True, slots=True)
class Clock:
    """One value per frame."""

    error: np.ndarray
    """As a share of the distance."""
    is_wrong: np.ndarray


def check_clock(shot: Motion, height: Height | None) -> Clock:
    """`height` must owe nothing to gait. Without one, the clock is trusted."""
    walks = np.isfinite(speed := _walking_speed(shot, REACH_S))
    if height is None or not walks.any():
        return Clock(np.zeros(len(shot.t)), np.zeros(len(shot.t), bool))
    gait_height_m = local_gait_height(shot, REACH_S)
    _, seconds, second_of = np.unique(shot.t // 1, return_index=True, return_inverse=True)
    evidence = speed * height.metres, gait_height_m / height.metres, _scale_variance(shot, height)
    stutters = _stutters(shot, RETIMING_HZ)
    has_trace = stutters | _stutters(shot, AMBIGUOUS_HZ) | _jumps(shot)
    retimed_shares = np.where(has_trace, TRACED_RETIMED_SHARE, RETIMED_SHARE)
    chances = _priors(retimed_shares[seconds]) * _likelihoods(*(values[seconds, None] for values in evidence))
    chances /= chances.sum(axis=1, keepdims=True)
    middle = len(LOG_SPEEDS) // 2
    # The chance of being at least one step of speed off, either way, then two steps, and so on.
    beyond = np.cumsum(chances[:, :middle] + chances[:, :middle:-1], axis=1)[:, ::-1]
    error = (beyond > 0.1).sum(axis=1)[second_of] * (LOG_SPEEDS[1] - LOG_SPEEDS[0]) / NINE_IN_TEN
    error = np.maximum(error, STUTTER_ERROR * stutters)
    retimed = beyond[second_of, 0]
    # Without steps, a wrong pace is as likely to be a ride as an edit.
    is_sure = lasting(shot.t, (retimed > DROPPING_CHANCE) & np.isfinite(gait_height_m), REACH_S)
    is_wrong = np.zeros(len(shot.t), bool)
    for likely in stretches(retimed > 0.5):
        is_wrong[likely] = is_sure[likely].any()
    # Most edits are of a whole shot, so a doubt about most of it is one about the rest.
    return Clock(np.maximum(error * walks, np.median(error[walks])), is_wrong)


def local_gait_height(shot: Motion, reach_s: float) -> np.ndarray:
    """The camera's height in metres according to the steps around each frame; NaN where there are too few."""
    length = window_mean(shot.t, np.abs(shot.steps), 0.5)
    # A cadence is measured over some seconds, so it lags where the walker brakes or sets off.
    around = np.array([np.interp(shot.t + shift_s, shot.t, length) for shift_s in (-1, 0, 1)])
    stepping = (shot.cadence_hz > 0) & (around.min(axis=0) > 0.75 * around.max(axis=0))
    seconds, metres, heights = (
        window_sum(shot.t, values * stepping, reach_s)
        for values in (shot.step_s, STEP_M_PER_HZ * shot.cadence_hz**2 * shot.step_s, np.abs(shot.steps))
    )
    return np.where(seconds > 0.75 * reach_s, metres, np.nan) / np.maximum(heights, 1e-9)


def _walking_speed(shot: Motion, reach_s: float) -> np.ndarray:
    """In camera heights a second; NaN in a wait."""
    walks = window_sum(shot.t, shot.step_s * ~shot.still, reach_s) > reach_s / 2
    speed = _mean_by_distance(shot, np.abs(shot.steps) / np.maximum(shot.step_s, 1e-3), reach_s)
    return np.where(walks, np.maximum(speed, 0.01), np.nan)


def _scale_variance(shot: Motion, height: Height) -> np.ndarray:
    return height.error**2 + shot.focal_error**2 + _mean_by_distance(shot, shot.ground_error, REACH_S) ** 2


def _mean_by_distance(shot: Motion, values: np.ndarray, reach_s: float) -> np.ndarray:
    """This leaves out the waits, and most of the braking."""
    lengths = np.abs(shot.steps)
    return window_sum(shot.t, lengths * values, reach_s) / (window_sum(shot.t, lengths, reach_s) + 1e-9)


def _stutters(shot: Motion, rhythms_hz: tuple[float, ...]) -> np.ndarray:
    """Where the speed pulses at one of these rates: an editor retimes a video by skipping or repeating frames."""
    speed = np.abs(shot.steps) / np.maximum(shot.step_s, 1e-3)
    pulse, phase = speed - window_mean(shot.t, speed, 0.3), 2j * np.pi * shot.t
    rhythms = (np.abs(window_mean(shot.t, pulse * np.exp(phase * hz), REACH_S)) for hz in rhythms_hz)
    strongest = functools.reduce(np.maximum, rhythms)
    is_pure = strongest**2 > MIN_STUTTER_PURITY * window_mean(shot.t, pulse**2, REACH_S)
    is_strong = strongest > MIN_STUTTER * window_mean(shot.t, speed, REACH_S)
    return is_pure & is_strong & (window_mean(shot.t, shot.step_s, 1) < MAX_STUTTER_STEP_S)


def _jumps(shot: Motion) -> np.ndarray:
    """Within half a minute of where speed and gait's height jump the same way.

    A change of pace moves only the first. Stairs, or a fault of the scale, move them opposite ways.
    """
    speed, gait = (
        np.interp(shot.t + 3.5, shot.t, logs) - np.interp(shot.t - 3.5, shot.t, logs)
        for logs in np.log([_walking_speed(shot, 2), local_gait_height(shot, 2)])
    )
    jumps = (np.minimum(speed, gait) > MIN_JUMP) | (np.maximum(speed, gait) < -MIN_JUMP)
    return window_sum(shot.t, lasting(shot.t, jumps, 1), 30) > 0


def _priors(retimed_shares: np.ndarray) -> np.ndarray:
    retimed = np.exp(-0.5 * (LOG_SPEEDS / RETIMED_SPREAD) ** 2)
    chances = np.outer(retimed_shares, retimed / retimed.sum())
    chances[:, len(retimed) // 2] += 1 - retimed_shares
    return chances


def _likelihoods(speed_mps: np.ndarray, gait_ratio: np.ndarray, scale_variance: np.ndarray) -> np.ndarray:
    """From columns of evidence, one column for each of `LOG_SPEEDS`. A NaN is no evidence."""
    total = np.full((len(speed_mps), len(LOG_SPEEDS)), 1e-300)
    for pace in (WALKING, DAWDLING):
        pace_miss, pace_weight = _miss(speed_mps / pace.speed_mps, pace.speed_spread)
        gait_miss, gait_weight = _miss(gait_ratio, pace.walk_ratio_spread)
        peak = pace.share_of_time * np.sqrt(np.maximum(pace_weight, 1) * np.maximum(gait_weight, 1))
        for slip_share, slip in SCALE_SLIPS:
            # Distances that are too long raise the speed and lower gait's height; this integrates over them.
            variance = scale_variance + slip**2
            slack = 1 + variance * (gait_weight + pace_weight)
            explained = variance * (pace_weight * pace_miss - gait_weight * gait_miss) ** 2 / slack
            misfit = gait_weight * gait_miss**2 + pace_weight * pace_miss**2 - explained
            total += peak * slip_share * np.exp(-misfit / 2) / np.sqrt(slack)
    return total


def _miss(ratio: np.ndarray, spread: float) -> tuple[np.ndarray, np.ndarray]:
    """What each playback speed leaves unexplained of a ratio that should be 1, and its weight."""
    return np.nan_to_num(np.log(ratio)) - LOG_SPEEDS, np.isfinite(ratio) / spread**2
