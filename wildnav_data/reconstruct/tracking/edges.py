"""Finds long straight edges, which show which way is up."""

import cv2
import numpy as np

from wildnav_data.reconstruct.numerics.compiled import kernel

FAINTEST = 25.0
SHORTEST_PX = 14
MAX_BEND_PX = 0.3


def straight_edges(image: np.ndarray) -> np.ndarray:
    """Edges within about 40 degrees of the picture's vertical, as x and y of both ends, in pixels."""
    return _trace(cv2.Sobel(image, cv2.CV_32F, 1, 0))


@kernel
def _trace(gradient: np.ndarray) -> np.ndarray:
    """Walk down each ridge of the horizontal gradient for as long as it stays straight."""
    height, width = gradient.shape
    used = np.zeros((height, width), np.bool_)
    edges, count = np.empty((height * width // SHORTEST_PX, 4), np.float32), 0
    for top in range(2, height - SHORTEST_PX, 3):
        for start in range(4, width - 4):
            if abs(gradient[top, start]) < FAINTEST or used[top, start]:
                continue
            sign, x, n = np.sign(gradient[top, start]), start, 0
            sum_x = sum_nx = sum_xx = slope = first_x = 0.0
            while top + n < height - 2 and 4 <= x < width - 4:
                row = gradient[top + n]
                if n and max(sign * row[x - 1], sign * row[x + 1]) > sign * row[x]:
                    x += 1 if sign * row[x + 1] > sign * row[x - 1] else -1
                left, peak, right = sign * row[x - 1], sign * row[x], sign * row[x + 1]
                if peak < FAINTEST or peak < left or peak <= right or used[top + n, x]:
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
            if n >= SHORTEST_PX and scatter < n * MAX_BEND_PX**2:
                edges[count, 0], edges[count, 1] = start + first_x, top
                edges[count, 2], edges[count, 3] = start + first_x + slope * (n - 1), top + n - 1
                count += 1
    return edges[:count].copy()
