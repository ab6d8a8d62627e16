"""How the inner loops are compiled, a banded linear solver, and smoothing along time."""

from functools import partial

import numpy as np
from numba import njit

# Every fast-math flag but those that assume finite numbers: a solve that diverges must show as NaN, and be rejected.
_FAST_MATH = {"nsz", "arcp", "contract", "afn", "reassoc"}
_compile = partial(njit, cache=True, nogil=True, error_model="numpy", fastmath=_FAST_MATH)
kernel = _compile()
inline_kernel = _compile(forceinline=True)

REACH_SQUARED = 200
"""In sigmas squared. The bell is held level from there, as numbers near underflow are slow."""
TIMES_AT_ONCE = 1024


@kernel
def solve_banded(band: np.ndarray, sides: np.ndarray) -> None:
    """Solve a symmetric banded system in linear time, overwriting each row of `sides` with its solution.

    `band[i, d]` is entry (i, i + d), and is used up.
    """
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


def local_sum(t: np.ndarray, values: np.ndarray, sigma_s: float) -> np.ndarray:
    """Sums over the first axis under a bell of height 1. `t` rises."""
    reach_s, sums = sigma_s * REACH_SQUARED**0.5, np.empty(values.shape)
    for start in range(0, len(t), TIMES_AT_ONCE):
        own = t[start : start + TIMES_AT_ONCE]
        near = slice(*np.searchsorted(t, (own[0] - reach_s, own[-1] + reach_s)))
        bell = np.exp(-0.5 * np.minimum(((own[:, None] - t[near]) / sigma_s) ** 2, REACH_SQUARED))
        sums[start : start + TIMES_AT_ONCE] = np.tensordot(bell, values[near], 1)
    return sums


def local_line(t: np.ndarray, values: np.ndarray, sigma_s: float) -> tuple[np.ndarray, np.ndarray]:
    """Value and slope of a line fitted around each time, which unlike a mean is not pulled inwards at the ends."""
    t = (t - t[0])[:, None]
    sums = local_sum(t[:, 0], np.hstack([np.ones_like(t), t, t * t, values, t * values]), sigma_s)
    mean_t, mean_tt, mean, mean_t_value = np.split(sums[:, 1:] / sums[:, :1], [1, 2, 2 + values.shape[1]], axis=1)
    slope = (mean_t_value - mean_t * mean) / (mean_tt - mean_t**2 + 1e-9)
    return mean + slope * (t - mean_t), slope


def random_walk(information: np.ndarray, pull: np.ndarray, step_variance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The likeliest drifting value and its variance, given each sample's information and information times value."""
    stiffness = 1 / step_variance
    band = np.zeros((len(pull), 2))
    band[:, 0] = information + np.append(stiffness, 0) + np.append(0, stiffness)
    band[:-1, 1] = -stiffness
    diagonal, mirrored, value = band[:, 0].copy(), band[::-1].copy(), pull[None].copy()
    mirrored[:-1, 1] = -stiffness[::-1]
    solve_banded(band, value)
    # Eliminating from each end leaves on the diagonal what that side knows.
    solve_banded(mirrored, pull[None].copy())
    return value[0], 1 / np.maximum(band[:, 0] + mirrored[::-1, 0] - diagonal, 1e-9)
