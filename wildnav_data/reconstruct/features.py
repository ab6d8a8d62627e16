"""The tracker's compiled kernels: affine patch alignment, corner selection on a grid, and straight edges.

Optical flow from frame to frame drifts, because a patch grows and shears as the camera nears it. Matching against
the patch as it first looked does not.
"""

from typing import Any

import cv2
import numpy as np

from wildnav_data.reconstruct import simd
from wildnav_data.reconstruct.numerics import kernel

RADIUS = 5
SIDE = 2 * RADIUS + 1
AREA = SIDE * SIDE
ITERATIONS = 6
# Holds back the warp where the texture says little about it, relative to the patch's own gradient energy.
WARP_DAMPING = 0.3

_ROW, _COLUMN = (axis.ravel().astype(np.float32) for axis in np.mgrid[-RADIUS : RADIUS + 1, -RADIUS : RADIUS + 1])

NEIGHBOURS = 5
LANES = 16

MIN_EDGE_GRADIENT = 25.0
MIN_EDGE_PX = 14
MAX_BEND_PX = 0.3


@kernel
def _sample(image: np.ndarray, x: float, y: float, warp: np.ndarray, radius: int, patch: np.ndarray) -> bool:
    reach_x = radius * (abs(warp[0]) + abs(warp[1]))
    reach_y = radius * (abs(warp[2]) + abs(warp[3]))
    if not (reach_x <= x < image.shape[1] - 1.01 - reach_x and reach_y <= y < image.shape[0] - 1.01 - reach_y):
        return False
    side = 2 * radius + 1
    for row in range(side):
        u = np.float32(x - radius * warp[0] + (row - radius) * warp[1])
        v = np.float32(y - radius * warp[2] + (row - radius) * warp[3])
        for column in range(side):
            left, top = np.int32(u), np.int32(v)
            across, down = u - np.float32(left), v - np.float32(top)
            # Unsigned indices spare Numba its check for negative ones.
            i, j, one = np.uint32(top), np.uint32(left), np.uint32(1)
            upper = image[i, j] + across * (image[i, j + one] - image[i, j])
            lower = image[i + one, j] + across * (image[i + one, j + one] - image[i + one, j])
            patch[np.uint32(row * side + column)] = upper + down * (lower - upper)
            u += warp[0]
            v += warp[2]
    return True


@kernel
def _invert(matrix: np.ndarray) -> None:
    """In place, for a positive definite matrix."""
    for pivot in range(len(matrix)):
        scale = 1 / matrix[pivot, pivot]
        matrix[pivot, pivot] = 1
        for column in range(len(matrix)):
            matrix[pivot, column] *= scale
        for row in range(len(matrix)):
            if row != pivot:
                factor = matrix[row, pivot]
                matrix[row, pivot] = 0
                for column in range(len(matrix)):
                    matrix[row, column] -= factor * matrix[pivot, column]


@kernel
def capture(image: np.ndarray, xy: np.ndarray, slots: np.ndarray, templates: np.ndarray, warps: np.ndarray) -> None:
    """Remember how the points look now.

    Row 0 of a template is the patch at unit contrast; rows 1 to 6 turn a difference from it into a warp's update.
    """
    wide = np.empty((SIDE + 2) ** 2, np.float32)
    basis = np.empty((6, AREA), np.float32)
    normal = np.empty((6, 6))
    for slot in slots:
        template, warp = templates[slot], warps[slot]
        warp[0], warp[1], warp[2], warp[3] = 1, 0, 0, 1
        template[:] = 0
        if not _sample(image, xy[slot, 0], xy[slot, 1], warp, RADIUS + 1, wide):
            continue
        for row in range(SIDE):
            for column in range(SIDE):
                at, n = (row + 1) * (SIDE + 2) + column + 1, row * SIDE + column
                template[0, n] = wide[at]
                basis[0, n] = (wide[at + 1] - wide[at - 1]) / 2
                basis[1, n] = (wide[at + SIDE + 2] - wide[at - SIDE - 2]) / 2
        gain = _normalise(template[0])
        for n in range(AREA):
            basis[0, n] *= gain
            basis[1, n] *= gain
            basis[2, n], basis[3, n] = basis[0, n] * _COLUMN[n], basis[0, n] * _ROW[n]
            basis[4, n], basis[5, n] = basis[1, n] * _COLUMN[n], basis[1, n] * _ROW[n]
        for a in range(6):
            # Brightness and contrast are free, so what looks like either says nothing about the warp.
            mean, along = basis[a].sum() / np.float32(AREA), _dot(basis[a], template[0])
            for n in range(AREA):
                basis[a, n] -= mean + along * template[0, n]
            for b in range(a + 1):
                normal[a, b] = normal[b, a] = _dot(basis[a], basis[b])
        energy = normal[0, 0] + normal[1, 1] + 1e-6
        for a in range(6):
            normal[a, a] += energy * (1e-3 if a < 2 else WARP_DAMPING)
        _invert(normal)
        for a in range(6):
            for b in range(6):
                factor = np.float32(normal[a, b])
                for n in range(AREA):
                    template[a + 1, n] += factor * basis[b, n]


@kernel
def _dot(a: np.ndarray, b: np.ndarray) -> np.float32:
    total = np.float32(0)
    for n in range(AREA):
        total += a[n] * b[n]
    return total


@kernel
def _normalise(patch: np.ndarray) -> np.float32:
    mean = np.float32(0)
    for n in range(AREA):
        mean += patch[n]
    for n in range(AREA):
        patch[n] -= mean / np.float32(AREA)
    gain = np.float32(1 / np.sqrt(_dot(patch, patch) + 1e-3))
    for n in range(AREA):
        patch[n] *= gain
    return gain


@kernel
def align(
    image: np.ndarray, guesses: np.ndarray, slots: np.ndarray, templates: np.ndarray, warps: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each point's position, its warp, and its correlation with the template (0 where it left the image)."""
    found, fitted, correlation = guesses.copy(), warps[slots], np.zeros(len(slots), np.float32)
    patch, step = np.empty(AREA, np.float32), np.empty(6, np.float32)
    for i, slot in enumerate(slots):
        template, warp = templates[slot], fitted[i]
        for _ in range(ITERATIONS):
            if not _sample(image, found[i, 0], found[i, 1], warp, RADIUS, patch):
                correlation[i] = 0
                break
            _normalise(patch)
            correlation[i] = _dot(patch, template[0])
            for a in range(6):
                step[a] = _dot(patch, template[a + 1])
            a00, a01, a10, a11 = warp[0], warp[1], warp[2], warp[3]
            warp[0], warp[1] = a00 - a00 * step[2] - a01 * step[4], a01 - a00 * step[3] - a01 * step[5]
            warp[2], warp[3] = a10 - a10 * step[2] - a11 * step[4], a11 - a10 * step[3] - a11 * step[5]
            found[i, 0] -= warp[0] * step[0] + warp[1] * step[1]
            found[i, 1] -= warp[2] * step[0] + warp[3] * step[1]
            if step[0] ** 2 + step[1] ** 2 < 0.05**2:
                break
    return found, fitted, correlation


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


def straight_edges(image: np.ndarray) -> np.ndarray:
    """Edges within about 40 degrees of the image's vertical, as x and y of both ends, in pixels."""
    return _trace(cv2.Sobel(image, cv2.CV_32F, 1, 0))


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
