"""GoPro's GPMF: nested big-endian records of a key, a type, a size and a count (github.com/gopro/gpmf-parser)."""

import math
import struct
from collections.abc import Iterator
from datetime import UTC, datetime

import numpy as np

from wildnav_data.telemetry.fixes import METRES_PER_DOP, Fix

HEADER = struct.Struct(">4scBH")
NUMBERS = {"b": "b", "B": "B", "s": "h", "S": "H", "l": "i", "L": "I", "j": "q", "J": "Q", "f": "f", "d": "d"}
"""GPMF's letters for types, and `struct`'s."""
MIN_LOCK = 2
YEAR_2000_S = datetime(2000, 1, 1, tzinfo=UTC).timestamp()

Stream = dict[bytes, tuple[str, bytes]]
"""The type and the data of each key."""


def is_gpmf(payload: bytes) -> bool:
    return payload.startswith(b"DEVC")


def gpmf_fixes(payload: bytes, start_s: float, end_s: float) -> list[Fix]:
    """A payload's samples lie evenly over its time. A damaged payload has none."""
    streams = [
        {key: (kind, data) for key, kind, data in _records(stream)}
        for _, _, device in _records(payload)
        for name, _, stream in _records(device)
        if name == b"STRM" and b"GPS" in stream
    ]
    # The HERO11 writes both.
    for key, read in (b"GPS9", _gps9), (b"GPS5", _gps5):
        for stream in (stream for stream in streams if key in stream):
            try:
                with np.errstate(all="ignore"):
                    rows = read(stream)
            except (KeyError, ValueError, IndexError, struct.error):
                continue
            times = np.linspace(start_s, end_s, len(rows), endpoint=False)
            return [
                Fix(t, latitude, longitude, dop * METRES_PER_DOP, speed_mps, clock_s)
                for t, (latitude, longitude, speed_mps, clock_s, dop, lock) in zip(times, rows, strict=True)
                if lock >= MIN_LOCK
            ]
    return []


def _gps9(stream: Stream) -> list[tuple[float, ...]]:
    return [
        (latitude, longitude, speed_mps, YEAR_2000_S + days * 86400 + seconds, dop, lock)
        for latitude, longitude, _, speed_mps, _, days, seconds, dop, lock in _scaled(stream, b"GPS9", 9)
    ]


def _gps5(stream: Stream) -> list[tuple[float, ...]]:
    """The lock, the precision and the time come once in a payload, and the time is that of its first sample."""
    lock, dop = _numbers(stream, b"GPSF")[0], _numbers(stream, b"GPSP")[0] / 100
    try:
        clock_s = datetime.strptime(stream[b"GPSU"][1].decode(), "%y%m%d%H%M%S.%f").replace(tzinfo=UTC).timestamp()
    except (KeyError, ValueError):
        clock_s = math.nan
    return [
        (latitude, longitude, speed_mps, math.nan if index else clock_s, dop, lock)
        for index, (latitude, longitude, _, speed_mps, _) in enumerate(_scaled(stream, b"GPS5", 5))
    ]


def _scaled(stream: Stream, key: bytes, columns: int) -> list[list[float]]:
    return (_numbers(stream, key).reshape(-1, columns) / _numbers(stream, b"SCAL")).tolist()


def _numbers(stream: Stream, key: bytes) -> np.ndarray:
    kind, data = stream[key]
    letters = stream[b"TYPE"][1].rstrip(b"\0").decode() if kind == "?" else kind
    return np.array(list(struct.iter_unpack(">" + "".join(NUMBERS[each] for each in letters), data)), float).ravel()


def _records(data: bytes) -> Iterator[tuple[bytes, str, bytes]]:
    position = 0
    while position + HEADER.size <= len(data):
        key, kind, size, count = HEADER.unpack_from(data, position)
        position += HEADER.size
        yield key, kind.decode("latin-1"), data[position : position + size * count]
        position += -(-size * count // 4) * 4
