"""Keeps tracked points spread over the picture, and finds a point's neighbours."""

import numpy as np

from wildnav_data.reconstruct.numerics.compiled import kernel

NEIGHBOURS = 5


@kernel
def restock(
    strength: np.ndarray, xy: np.ndarray, cell_px: int, margin_px: int, weakest: float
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
            best, best_x, best_y = weakest, -1, -1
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
    for i in range(len(wanted_xy) if count else 0):
        distances[:] = 1e30
        for j in range(len(known_xy)):
            # Depth, and so flow, changes faster down the picture than across it.
            distance = (wanted_xy[i, 0] - known_xy[j, 0]) ** 2 + 3 * (wanted_xy[i, 1] - known_xy[j, 1]) ** 2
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
