"""Choose corners to track, spread over a grid; find a point's neighbours; and trace straight edges."""

from typing import Any

import cv2
import numpy as np

from wildnav_data.reconstruct import simd
from wildnav_data.reconstruct.numerics import inline_kernel, kernel

BLOCK = 5
"""The side of the square over which a corner's gradients are summed."""
NEIGHBOURS = 5
LANES = 16

MIN_EDGE_GRADIENT = 25.0
MIN_EDGE_PX = 14
MAX_BEND_PX = 0.3


@kernel
def corner_strength(grey: np.ndarray) -> np.ndarray:
    """Shi and Tomasi's measure, as OpenCV's cornerMinEigenVal gives it, but undefined within 4 pixels of the edges."""
    height, width = grey.shape
    strength, stride = np.empty((height, width), np.float32), width + 2 * LANES
    if width < LANES:
        return np.zeros_like(strength)
    # Lanes run on past a row's end, into the next row or this padding.
    products, sums = np.zeros((BLOCK, 3, stride), np.float32), np.zeros((3, stride), np.float32)
    for y in range(2, height - 2):
        for x in range(0, width, LANES):
            above, level, below = (y - 1) * width + x, y * width + x, (y + 1) * width + x
            falling, rising = _difference(grey, below + 1, above - 1), _difference(grey, above + 1, below - 1)
            across = falling + rising + 2 * _difference(grey, level + 1, level - 1)
            down = falling - rising + 2 * _difference(grey, below, above)
            for n, own in enumerate((across * across, across * down, down * down)):
                at = (y % BLOCK * 3 + n) * stride + x
                # Whole numbers below 2**24, so the running sum is exact.
                column = simd.load(sums, n * stride + x, LANES) + (own - simd.load(products, at, LANES))
                simd.store(sums, n * stride + x, column)
                simd.store(products, at, own)
        for x in range(0, width, LANES):
            xx, xy, yy = _row_sum(sums, x), _row_sum(sums, stride + x), _row_sum(sums, 2 * stride + x)
            smaller = (xx + yy - simd.sqrt((xx - yy) * (xx - yy) + 4 * xy * xy)) / 2
            simd.store(strength, (y - BLOCK // 2) * width + x + BLOCK // 2, smaller / (4 * BLOCK * 255) ** 2)
    return strength


@inline_kernel
def _difference(grey: np.ndarray, at: int, other: int) -> Any:
    return simd.load(grey, at, LANES) - simd.load(grey, other, LANES)


@inline_kernel
def _row_sum(sums: np.ndarray, at: int) -> Any:
    total = simd.load(sums, at, LANES)
    for offset in range(1, BLOCK):
        total += simd.load(sums, at + offset, LANES)
    return total


@kernel
def replenish(
    strength: np.ndarray, xy: np.ndarray, cell_px: int, margin_px: int, min_strength: float
) -> tuple[np.ndarray, np.ndarray]:
    """Which points to keep (the first two in each cell), and the best corner of each empty cell."""
    height, width = strength.shape
    occupants = np.zeros((height // cell_px + 1, width // cell_px + 1), np.int32)
    crowded = np.zeros((height, width), np.bool_)
    keep, gap = np.empty(len(xy), np.bool_), cell_px // 3
    for i in range(len(xy)):
        x, y = int(xy[i, 0]), int(xy[i, 1])
        occupants[y // cell_px, x // cell_px] += 1
        keep[i] = occupants[y // cell_px, x // cell_px] <= 2
        crowded[max(y - gap, 0) : y + gap + 1, max(x - gap, 0) : x + gap + 1] = True
    corners, count = np.empty((occupants.size, 2), np.float32), 0
    for row in range(occupants.shape[0]):
        for column in range(occupants.shape[1]):
            if occupants[row, column]:
                continue
            best, best_x, best_y = min_strength, -1, -1
            for y in range(max(row * cell_px, margin_px), min((row + 1) * cell_px, height - margin_px)):
                for x in range(max(column * cell_px, margin_px), min((column + 1) * cell_px, width - margin_px)):
                    if strength[y, x] > best and not crowded[y, x]:
                        best, best_x, best_y = strength[y, x], x, y
            if best_x >= 0:
                corners[count, 0], corners[count, 1] = best_x, best_y
                crowded[max(best_y - gap, 0) : best_y + gap + 1, max(best_x - gap, 0) : best_x + gap + 1] = True
                count += 1
    return keep, corners[:count]


@kernel
def nearby_median(wanted_xy: np.ndarray, known_xy: np.ndarray, values: np.ndarray) -> np.ndarray:
    """For each wanted point, the median of `values` (points x columns) over the nearest known points."""
    count = min(NEIGHBOURS, len(known_xy))
    medians = np.zeros((len(wanted_xy), values.shape[1]), np.float32)
    distances, nearest = np.empty(count, np.float32), np.zeros(count, np.int64)
    ordered = np.empty(count, np.float32)
    padded = -(-len(known_xy) // LANES) * LANES
    known, rough = np.full((2, padded), 1e9, np.float32), np.empty(padded, np.float32)
    for j in range(len(known_xy)):
        known[0, j], known[1, j] = known_xy[j, 0], known_xy[j, 1]
    for i in range(len(wanted_xy) if count else 0):
        bound = _neighbour_bound(wanted_xy[i, 0], wanted_xy[i, 1], known, rough)
        distances[:] = 1e30
        for start in range(0, padded, LANES):
            if simd.smallest(simd.load(rough, start, LANES)) > bound:
                continue
            for j in range(start, min(start + LANES, len(known_xy))):
                if rough[j] > bound:
                    continue
                distance = _distance(wanted_xy[i, 0] - known_xy[j, 0], wanted_xy[i, 1] - known_xy[j, 1])
                place = count - 1
                if distance < distances[place]:
                    while place and distance < distances[place - 1]:
                        distances[place], nearest[place] = distances[place - 1], nearest[place - 1]
                        place -= 1
                    distances[place], nearest[place] = distance, j
        for column in range(values.shape[1]):
            for filled, neighbour in enumerate(nearest):
                place = filled
                while place and values[neighbour, column] < ordered[place - 1]:
                    ordered[place] = ordered[place - 1]
                    place -= 1
                ordered[place] = values[neighbour, column]
            medians[i, column] = ordered[count // 2]
    return medians


@kernel
def _distance(across: Any, down: Any) -> Any:
    """Squared. Depth, and so flow, changes faster down the image than across it."""
    return across * across + 3 * (down * down)


@kernel
def _neighbour_bound(x: float, y: float, known: np.ndarray, distances: np.ndarray) -> np.float32:
    """Fill `distances`, and give one within which at least `NEIGHBOURS` lie, and usually few more."""
    count = len(distances)
    closest = _distance(x - simd.load(known, 0, LANES), y - simd.load(known, count, LANES))
    for at in range(0, count, LANES):
        distance = _distance(x - simd.load(known, at, LANES), y - simd.load(known, count + at, LANES))
        simd.store(distances, at, distance)
        closest = simd.minimum(closest, distance)
    bound = np.float32(-1)
    for _ in range(NEIGHBOURS):
        bound = simd.smallest(closest + 1e30 * (closest <= bound))
    return 1.001 * bound  # room for rounding


def straight_edges(image: np.ndarray, sublevels: int) -> np.ndarray:
    """Edges within about 40 degrees of the image's vertical, as x and y of both ends, in pixels."""
    return _trace(cv2.Sobel(image, cv2.CV_32F, 1, 0, scale=1 / sublevels))


@kernel
def _trace(gradient: np.ndarray) -> np.ndarray:
    """Walk down each ridge of the horizontal gradient for as long as it stays straight."""
    height, width = gradient.shape
    used = np.zeros((height, width), np.bool_)
    edges, count = np.empty((height * width // MIN_EDGE_PX, 4), np.float32), 0
    for top in range(2, height - MIN_EDGE_PX, 3):
        for start in range(4, width - 4):
            if abs(gradient[top, start]) < MIN_EDGE_GRADIENT or used[top, start]:
                continue
            sign, x, n = np.sign(gradient[top, start]), start, 0
            sum_x = sum_nx = sum_xx = slope = first_x = 0.0
            while top + n < height - 2 and 4 <= x < width - 4:
                row = gradient[top + n]
                if n and max(sign * row[x - 1], sign * row[x + 1]) > sign * row[x]:
                    x += 1 if sign * row[x + 1] > sign * row[x - 1] else -1
                left, peak, right = sign * row[x - 1], sign * row[x], sign * row[x + 1]
                if peak < MIN_EDGE_GRADIENT or peak < left or peak <= right or used[top + n, x]:
                    break
                offset = x - start + (right - left) / (2 * (2 * peak - left - right))
                if n >= 5 and abs(offset - first_x - slope * n) > 3 * MAX_BEND_PX:
                    break
                used[top + n, x] = True
                sum_x, sum_nx, sum_xx = sum_x + offset, sum_nx + n * offset, sum_xx + offset**2
                n += 1
                if n > 1:
                    slope = (sum_nx - sum_x * (n - 1) / 2) / (n * (n * n - 1) / 12)
                    first_x = sum_x / n - slope * (n - 1) / 2
            scatter = sum_xx - sum_x**2 / max(n, 1) - slope**2 * n * (n * n - 1) / 12
            if n >= MIN_EDGE_PX and scatter < n * MAX_BEND_PX**2:
                edges[count, 0], edges[count, 1] = start + first_x, top
                edges[count, 2], edges[count, 3] = start + first_x + slope * (n - 1), top + n - 1
                count += 1
    return edges[:count].copy()
