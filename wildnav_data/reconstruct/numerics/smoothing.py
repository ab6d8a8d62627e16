"""Smoothing along time."""

import numpy as np

from wildnav_data.reconstruct.numerics.banded import solve_banded

REACH_SQUARED = 200
"""In sigmas squared. The bell is held level from there, as numbers near underflow are slow."""
TIMES_AT_ONCE = 1024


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
