"""What is kept of a GPS recording: times, speeds, and a path that says neither where it lies nor which way it faces."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

WGS84_RADIUS_M, WGS84_ECCENTRICITY_SQUARED = 6378137.0, 0.00669438
METRES_PER_DOP = 2.5
MAX_ERROR_M = 5 * METRES_PER_DOP
"""A dilution of precision under 5 counts as good."""


class Fix(NamedTuple):
    """As a receiver with a lock gives it. What it does not say is NaN."""

    t: float
    latitude_deg: float
    longitude_deg: float
    error_m: float = math.nan
    speed_mps: float = math.nan
    clock_s: float = math.nan


@dataclass(frozen=True, slots=True)
class Fixes:
    t: np.ndarray
    """Rising."""
    position_m: np.ndarray
    """Complex. From the first fix, with the farthest on the real axis."""
    error_m: np.ndarray
    speed_mps: np.ndarray
    """Over the ground. A receiver has it from the Doppler shift, far more precisely than from its positions."""
    clock_s: np.ndarray
    """The satellites' time, from any origin."""


@dataclass(frozen=True, slots=True)
class Gps:
    embedded: Fixes | None = None
    """Its `t` is the video's."""
    logged: Fixes | None = None
    """From a GPX file. Its `t` starts at 0, at an unknown time of the video."""
    created_s: float | None = None
    """When the video says that it was made, in the log's `t`. Cameras write local time or UTC, at the start or end."""


def relative_fixes(fixes: Sequence[Fix]) -> Fixes | None:
    """Those that are precise enough, one for each time."""
    rows = np.array(fixes, float).reshape(-1, len(Fix._fields))
    t, latitude, longitude, error_m = rows.T[:4]
    # Receivers write zeros until they know better.
    is_placed = (np.abs(latitude) <= 90) & (np.abs(longitude) <= 360) & ((latitude != 0) | (longitude != 0))
    rows = rows[is_placed & np.isfinite(t) & ~(error_m > MAX_ERROR_M)]
    t, latitude, longitude, error_m, speed_mps, clock_s = rows[np.unique(rows[:, 0], return_index=True)[1]].T.copy()
    if len(t) < 2:
        return None
    latitude, longitude = np.radians(latitude), np.unwrap(np.radians(longitude))
    flattening = 1 - WGS84_ECCENTRICITY_SQUARED * np.sin(latitude[1:]) ** 2
    east = np.diff(longitude) * np.cos((latitude[1:] + latitude[:-1]) / 2) / flattening**0.5
    north = np.diff(latitude) * (1 - WGS84_ECCENTRICITY_SQUARED) / flattening**1.5
    position_m = np.append(0, np.cumsum(WGS84_RADIUS_M * (east + 1j * north)))
    position_m *= np.exp(-1j * np.angle(position_m[np.abs(position_m).argmax()]))
    return Fixes(t, position_m, error_m, speed_mps, clock_s - clock_s[np.isfinite(clock_s).argmax()])
