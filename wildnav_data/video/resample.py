"""Reduce a plane of pixels with a triangle filter, as FFmpeg's bilinear scaler does, in a fraction of its time.

Whole rows are mixed first, which SIMD does well, and the columns then become the rows of a much smaller image.
"""

from functools import lru_cache

import cv2
import numpy as np
from numba import njit

_kernel = njit(cache=True, nogil=True, fastmath={"contract"})


def reduce_plane(
    plane: np.ndarray, bits: int, rows: range, columns: range, width: int, height: int, table: np.ndarray
) -> np.ndarray:
    """These rows and columns of the plane, at the given size. `table` has the result for each 16-bit level."""
    plane = plane.view()
    plane.flags.writeable = False  # so that Numba compiles for one kind of array
    shorter = _mix_rows(plane, *_taps(rows, height, 1 << (16 - bits)))
    return cv2.transpose(_look_up(_mix_rows(cv2.transpose(shorter), *_taps(columns, width, 1)), table))


@lru_cache(maxsize=16)
def _taps(lines: range, count: int, gain: int) -> tuple[np.ndarray, np.ndarray]:
    """For each of `count` new lines, the lines that are mixed into it and their weights. Their number is even."""
    scale = len(lines) / count
    centres, reach = (np.arange(count)[:, None] + 0.5) * scale - 0.5, max(scale, 1)
    near = np.floor(centres - reach) + 1 + np.arange(2 * np.ceil(reach))
    weights = np.maximum(reach - np.abs(near - centres), 0)
    weights *= gain / weights.sum(axis=1, keepdims=True)
    return np.array(lines)[near.clip(0, len(lines) - 1).astype(int)], weights.astype(np.float32)


@_kernel
def _mix_rows(plane: np.ndarray, sources: np.ndarray, weights: np.ndarray) -> np.ndarray:
    width = plane.shape[1]
    mixed, sums = np.empty((len(sources), width), np.uint16), np.empty(width, np.float32)
    for y in range(len(sources)):
        sums[:] = 0.5
        for tap in range(0, sources.shape[1], 2):
            first, second = plane[sources[y, tap]], plane[sources[y, tap + 1]]
            a, b = weights[y, tap], weights[y, tap + 1]
            for x in range(width):
                sums[x] += a * np.float32(first[x]) + b * np.float32(second[x])
        row = mixed[y]
        for x in range(width):
            row[x] = min(np.int32(sums[x]), np.int32(0xFFFF))
    return mixed


@_kernel
def _look_up(levels: np.ndarray, table: np.ndarray) -> np.ndarray:
    """NumPy's `take` first widens the indexes, which takes longer than all the filtering."""
    found = np.empty(levels.shape, np.uint8)
    for y in range(len(levels)):
        for x in range(levels.shape[1]):
            found[y, x] = table[levels[y, x]]
    return found
