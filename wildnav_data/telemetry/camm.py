"""Google's Camera Motion Metadata: little-endian packets (developers.google.com/streetview/publish/camm-spec)."""

import math
import struct

from wildnav_data.telemetry.fixes import Fix

HEADER = struct.Struct("<HH")
"""Zero, and the type."""
POSITION, FULL_FIX = 5, 6
BODIES = {
    **dict.fromkeys((0, 2, 3, 4, 7), struct.Struct("<3f")),
    1: struct.Struct("<2i"),
    POSITION: struct.Struct("<3d"),
    FULL_FIX: struct.Struct("<di2d7f"),
}
MIN_LOCK = 2
CLOCK_RANGE_S = (1e8, 1e10)
"""Seconds since 1980, or since 1970 as some cameras have it. Anything else is in another unit, or not set."""


def is_camm(payload: bytes) -> bool:
    return _body(payload, 0) is not None


def camm_fixes(payload: bytes, start_s: float, end_s: float) -> list[Fix]:
    """A payload may hold several packets of one time."""
    fixes, position = [], 0
    while found := _body(payload, position):
        kind, values = found
        position += HEADER.size + BODIES[kind].size
        if kind == POSITION:
            fixes.append(Fix(start_s, *values[:2]))
        elif kind == FULL_FIX and values[1] >= MIN_LOCK:
            clock_s, _, latitude, longitude, _, error_m, _, east_mps, north_mps, _, _ = values
            clock_s = clock_s if CLOCK_RANGE_S[0] < clock_s < CLOCK_RANGE_S[1] else math.nan
            fixes.append(Fix(start_s, latitude, longitude, error_m, math.hypot(east_mps, north_mps), clock_s))
    return fixes


def _body(payload: bytes, position: int) -> tuple[int, tuple[float, ...]] | None:
    try:
        zero, kind = HEADER.unpack_from(payload, position)
        return None if zero else (kind, BODIES[kind].unpack_from(payload, position + HEADER.size))
    except (KeyError, struct.error):
        return None
