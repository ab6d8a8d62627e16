"""The 20 meta-actions, from an episode's history and future alone. The first rule that fits names the action."""

from collections.abc import Sequence
from itertools import pairwise
from statistics import fmean
from typing import cast

from numpy.typing import ArrayLike

from wildnav_data.episodes.geometry import (
    FORWARD,
    THRESHOLDS,
    Thresholds,
    angle_deg,
    as_points,
    closing_direction,
    heading,
    relative_to,
    speeds_mps,
)
from wildnav_format.vocabulary import Direction, MetaAction, Platform, SpeedTrend

TURN_DEG = 25
SHARP_TURN_DEG = 60
TURN_BACK_DEG = 135
SPEED_CHANGE_SHARE = 0.2
"""At speed, a change must also be this share of the present speed."""
ROUGHNESS_FACTOR = 1.5
"""A change of under this many times the speed's roughness must last."""
CREEPING_SHARE = 0.6
"""Of the standing speed. Whoever gets round a corner no slower than this has not stopped."""


def meta_action(history: ArrayLike, future: ArrayLike, platform: Platform) -> MetaAction:
    limits = THRESHOLDS[platform]
    past, ahead = as_points(history), as_points(future)
    # The first speed ends now, the second is centred on now, and the other four lie wholly in the future.
    speeds = speeds_mps(past[-3:] + ahead, limits)

    start, finish = heading(past, ahead, limits), closing_direction([0j, *ahead], limits)
    turn_deg, end = angle_deg(start, finish), relative_to(ahead[-1], start)
    farthest_m = max(map(abs, ahead))
    direction, stays = _direction(turn_deg, end.imag, limits), farthest_m < limits.in_place_m

    creeps_round = direction != "straight" and not stays and min(speeds[2:]) >= CREEPING_SHARE * limits.standing_mps
    if _halts(speeds[1:], limits) and not creeps_round:
        return _step_aside(speeds[0], ahead[-1], limits) or "stop"
    if stays:
        return "wait"

    ends_behind = abs(end) >= limits.in_place_m and abs(angle_deg(FORWARD, end)) >= TURN_BACK_DEG
    comes_back = abs(end) < min(limits.in_place_m, farthest_m - limits.sidestep_m / 2)
    if abs(turn_deg) >= TURN_BACK_DEG or ends_behind or comes_back:
        return "turn_back"

    if direction == "straight" and (sidestep := _sidestep(start, finish, ahead, limits)):
        return sidestep
    return cast(MetaAction, f"{direction}_{_steady_trend(past + ahead, speeds, limits)}")


def speed_trend(first_mps: float, later_mps: Sequence[float], limits: Thresholds) -> SpeedTrend:
    """The trend of the largest change, so that slowing for someone and then going on is still slowing down."""
    change_mps = max((speed - first_mps for speed in later_mps), key=abs)
    sets_off = first_mps < limits.standing_mps and change_mps >= limits.standing_mps
    if not sets_off and abs(change_mps) < max(limits.speed_change_mps, SPEED_CHANGE_SHARE * first_mps):
        return "keep"
    return "speed_up" if change_mps > 0 else "slow_down"


def _steady_trend(path: Sequence[complex], speeds: Sequence[float], limits: Thresholds) -> SpeedTrend:
    """Unevenly spaced frames make the speed jump. A change that may be such a jump must show over four seconds."""
    trend = speed_trend(speeds[0], speeds[2:], limits)
    steps = [abs(end - start) for start, end in pairwise(path)]
    accelerations = [after - before for before, after in pairwise(steps)]
    roughness_mps = fmean(abs(after - before) for before, after in pairwise(accelerations))
    stands_out = max(abs(speed - speeds[0]) for speed in speeds[2:]) >= ROUGHNESS_FACTOR * roughness_mps
    lasts = speed_trend(fmean(steps[:4]), [fmean(steps[-4:])], limits) == trend
    return trend if stands_out or lasts else "keep"


def _halts(speeds: Sequence[float], limits: Thresholds) -> bool:
    return any(
        speed < limits.standing_mps and max(speeds[:index]) - speed >= limits.speed_change_mps
        for index, speed in enumerate(speeds[1:], start=1)
    )


def _step_aside(speed_mps: float, end: complex, limits: Thresholds) -> MetaAction | None:
    """Detects a short move to one side, from standing to standing."""
    sideways = max(limits.sidestep_m, 2 * abs(end.real)) <= abs(end.imag) <= 3 * limits.sidestep_m
    if speed_mps < limits.standing_mps and sideways:
        return "sidestep_left" if end.imag > 0 else "sidestep_right"
    return None


def _direction(turn_deg: float, end_left_m: float, limits: Thresholds) -> Direction:
    if abs(turn_deg) >= SHARP_TURN_DEG:
        return "sharp_left" if turn_deg > 0 else "sharp_right"
    # A path that rejoins its line after a swerve also ends at an angle, but it does not end on that side.
    if abs(turn_deg) >= TURN_DEG and end_left_m * turn_deg > 0 and abs(end_left_m) >= limits.sidestep_m:
        return "left" if turn_deg > 0 else "right"
    return "straight"


def _sidestep(start: complex, finish: complex, ahead: Sequence[complex], limits: Thresholds) -> MetaAction | None:
    """Detects a path that leaves its line and then bends back, which a slight turn never does."""
    if not finish:
        return None
    off_line_m = max((relative_to(point, start).imag for point in ahead), key=abs)
    bent_back_m = relative_to(ahead[-1], finish).imag
    bends_back = off_line_m * bent_back_m > 0 and abs(bent_back_m) >= max(limits.sidestep_m, abs(off_line_m) / 2)
    if abs(off_line_m) >= limits.sidestep_m and bends_back:
        return "sidestep_left" if off_line_m > 0 else "sidestep_right"
    return None
