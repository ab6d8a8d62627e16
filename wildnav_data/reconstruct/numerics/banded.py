"""Solves the banded systems that a chain of frames gives, in time linear in its length."""

import numpy as np

from wildnav_data.reconstruct.numerics.compiled import kernel


@kernel
def solve_banded(band: np.ndarray, sides: np.ndarray) -> None:
    """Overwrite each row of `sides` with its solution. `band[i, d]` is entry (i, i + d), and is used up."""
    size, width = band.shape
    for i in range(size):
        reach = min(width, size - i)
        pivot = band[i]
        pivot[0] = max(pivot[0], 1e-12)
        for d in range(1, reach):
            factor, row, tail = pivot[d] / pivot[0], band[i + d], pivot[d:reach]
            for e in range(reach - d):
                row[e] -= factor * tail[e]
            for side in range(len(sides)):
                sides[side, i + d] -= factor * sides[side, i]
    for side in sides:
        for i in range(size - 1, -1, -1):
            total, tail = side[i], side[i:]
            for d in range(1, min(width, size - i)):
                total -= band[i, d] * tail[d]
            side[i] = total / band[i, 0]
