"""Checking the numbers that a caller gives. A network answers nonsense with a plan that looks like any other."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from wildnav_format.errors import UsageError
from wildnav_format.vocabulary import FUTURE_STEPS, HISTORY_STEPS
from wildnav_model.policies.steps import MIN_STEP_M


class Limits(NamedTuple):
    speed_mps: float
    acceleration_mps2: float
    """Of speeding up."""
    braking_mps2: float
    """Of any change of velocity, so of turning too."""


LIMITS = {"walk": Limits(4, 2.5, 4), "robot": Limits(5, 3, 5), "drive": Limits(70, 7, 12)}
"""Beyond what the factory keeps of each, errors of scale included. A walker or a robot may stop dead from top speed."""
MAX_GOAL_M = 5_000
ORIGIN_TOLERANCE_M = 0.001
MAX_SPEED_UP = 2
"""What a `paper` goal may ask for, as a multiple of the pace so far."""


class InputError(UsageError, ValueError):
    """A frame or a number that cannot be planned from."""


class OdometryError(InputError):
    """A history that the platform cannot have travelled. A later one may be sound again."""


def numbers(given: ArrayLike, shape: tuple[int, ...], name: str, form: str) -> np.ndarray:
    """A float64 copy."""
    try:
        array = np.asarray(given)
    except ValueError:
        raise InputError(f"{name} must be {form}, but its rows differ in length.") from None
    if array.dtype.kind not in "iuf":
        raise InputError(f"{name} must be {form}, but it holds something that is not a number.")
    if array.shape != shape:
        raise InputError(f"{name} must be {form}, but its shape is {array.shape}.")
    if not np.isfinite(array).all():
        raise InputError(f"{name} holds NaN or infinity. Give finite numbers.")
    return array.astype(np.float64)


def checked_history(given: ArrayLike, platform: str) -> np.ndarray:
    history = numbers(given, (HISTORY_STEPS, 2), "history", f"{HISTORY_STEPS} positions [x, y] in metres")
    if np.abs(history[-1]).max() > ORIGIN_TOLERANCE_M:
        raise InputError(
            f"history must end at 0,0, but it ends at {history[-1, 0]:g},{history[-1, 1]:g}. Give the oldest position "
            "first, and all of them as seen from the camera now: x forward, y left."
        )
    history[-1] = 0  # CityWalker would take the bearing of a rounding error
    history = _as_stored(history)
    if fault := _impossible_motion(history, LIMITS[platform]):
        others = [name for name, limits in LIMITS.items() if not _impossible_motion(history, limits)]
        raise OdometryError(
            f"history {fault} for the platform {platform}. Give metres, one second apart, and check that the odometry "
            f"did not jump.{f' If the platform is {others[-1]}, say so.' if others else ''}"
        )
    return history


def checked_goal(given: ArrayLike) -> np.ndarray:
    goal = numbers(given, (2,), "goal", "one position [x, y] in metres")
    if (distance_m := np.hypot(*goal)) > MAX_GOAL_M:
        raise InputError(
            f"goal is {distance_m:.4g} m from the camera, and the limit is {MAX_GOAL_M:,}. Give metres, in the same "
            "axes as the other positions."
        )
    return _as_stored(goal)


def checked_platform(given: str) -> str:
    if given not in MIN_STEP_M:
        raise InputError(f"platform must be one of {', '.join(MIN_STEP_M)}, not {given!r:.40}.")
    return given


def check_paper_goal(history: np.ndarray, goal: np.ndarray, platform: str) -> None:
    """A run that learnt such goals is there in five seconds, however far that is."""
    reach_m = FUTURE_STEPS * MAX_SPEED_UP * max(_top_speed_mps(history), MIN_STEP_M[platform])
    if (distance_m := np.hypot(*goal)) > reach_m:
        raise InputError(
            f"This run learnt 'paper' goals, which say where to be in {FUTURE_STEPS} s, so it would sprint to one "
            f"{distance_m:.1f} m away. Give the point of your route that is {FUTURE_STEPS} s ahead (at this pace, "
            f"within {reach_m:.1f} m), or train on a dataset built with --goal far."
        )


def _impossible_motion(history: np.ndarray, limits: Limits) -> str | None:
    """A policy goes on at the pace that it finds, so it would answer a jump with a sprint."""
    velocities = np.diff(history, axis=0)
    speeds = np.hypot(*velocities.T)
    for what, values, limit in (
        ("moves {:.4g} m", speeds, limits.speed_mps),
        ("speeds up by {:.3g} m/s", np.diff(speeds), limits.acceleration_mps2),
        ("changes its velocity by {:.3g} m/s", np.hypot(*np.diff(velocities, axis=0).T), limits.braking_mps2),
    ):
        if values.max() > limit:
            return f"{what.format(values.max())} in a second, and the limit is {limit:g}"
    return None


def _as_stored(positions_m: np.ndarray) -> np.ndarray:
    """To the millimetre, as datasets keep them. Five seconds on, half a millimetre of history is several."""
    return positions_m.round(3) + 0.0


def _top_speed_mps(history: np.ndarray) -> float:
    return float(np.hypot(*np.diff(history, axis=0).T).max())
