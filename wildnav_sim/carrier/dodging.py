"""Choosing a line and a pace that keep clear of people and obstacles."""

import numpy as np

from wildnav_sim.carrier.route import Leg
from wildnav_sim.world.models import HALF_SIZES_M

BODY_RADIUS_M = 0.25
COMFORT_M = 0.3
LINES_M = np.linspace(-1.7, 1.7, 18)
"""To the left of the route: the width of the pavement, less the furniture and an arm's length from the wall."""
PACES = np.array([1.0, 0.7, 0.35])
FORESIGHT_S = np.arange(0.25, 3.6, 0.25)
SETTLING_M = 1.2
"""The distance in which steering closes all but 1/e of the way to a new line. It shrinks with the pace."""
NOTICE_M = 11.0
REACTION_S = 1.5


def clearance_m(points: np.ndarray, props: np.ndarray) -> np.ndarray:
    """The gap (..., props) between a body at points (..., props or 1) and each prop's footprint."""
    local = (points - props["x"] - 1j * props["y"]) * np.exp(-1j * props["yaw"])
    half_m = HALF_SIZES_M[props["model"]] * props["scale"][:, None]
    outside = np.maximum(np.abs(local.real) - half_m[:, 0], 0), np.maximum(np.abs(local.imag) - half_m[:, 1], 0)
    return np.sqrt(outside[0] ** 2 + outside[1] ** 2) - BODY_RADIUS_M


def within(props: np.ndarray, point: complex, reach_m: float) -> np.ndarray:
    return (props["x"] - point.real) ** 2 + (props["y"] - point.imag) ** 2 < reach_m**2


def is_clear(point: complex, velocity: complex, props: np.ndarray, velocities: np.ndarray) -> bool:
    """Whether going straight on touches nothing before there is time to turn."""
    path = point + (velocity - velocities) * FORESIGHT_S[FORESIGHT_S <= REACTION_S, None]
    return bool((clearance_m(path, props) > COMFORT_M / 2).all())


def choose_line(
    leg: Leg,
    point: complex,
    speed_mps: float,
    liked_m: float,
    current_m: float,
    props: np.ndarray,
    velocities: np.ndarray,
    is_tidy: bool,
) -> tuple[float, float]:
    """The line to steer for and the share of `speed_mps` to go at, by trying each a few seconds ahead."""
    local = (point - leg.start) / leg.direction
    # A slow carrier has to look as far ahead as a quick one, or it would notice an obstacle too late to turn.
    seconds = FORESIGHT_S * max(1.0, 1 / abs(speed_mps))
    lines_m = np.append(LINES_M, liked_m)
    ahead_m = PACES[:, None, None] * speed_mps * seconds
    left_m = lines_m[:, None] + (local.imag - lines_m[:, None]) * np.exp(-abs(speed_mps) * seconds / SETTLING_M)
    paths = leg.start + (local.real + ahead_m + 1j * left_m) * leg.direction
    intrusion = np.maximum(1 - clearance_m(paths[..., None] - velocities * seconds[:, None], props) / COMFORT_M, 0)
    # People may be gone by then, or give way; obstacles will not.
    danger = (intrusion**2 * np.where(velocities == 0, 12, 2) / (1 + FORESIGHT_S[:, None] ** 2)).sum(axis=(2, 3))
    effort = 0.04 * np.abs(lines_m - liked_m) + 0.06 * np.abs(lines_m - current_m) + 1.5 * (1 - PACES[:, None])
    if is_tidy:  # it comes back as soon as it can, and would rather pass on the right
        effort += 0.08 * np.abs(lines_m - liked_m) + 0.08 * (lines_m > liked_m + 0.3)
    pace, line = np.unravel_index(np.argmin(danger + effort), danger.shape)
    return float(lines_m[line]), float(PACES[pace])
