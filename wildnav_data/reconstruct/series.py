"""Operations on per-frame values, at a cost linear in their number."""

import numpy as np


def stretches(mask: np.ndarray) -> list[slice]:
    """The unbroken runs of True."""
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False))
    return [slice(int(start), int(stop)) for start, stop in edges.reshape(-1, 2)]


def window_sum(t: np.ndarray, values: np.ndarray, reach_s: float) -> np.ndarray:
    """The sum over the frames within `reach_s` of each."""
    total = np.append(0, np.cumsum(values))
    # The slack keeps rounding from deciding about a frame that is exactly `reach_s` away.
    return total[np.searchsorted(t, t + reach_s + 0.01)] - total[np.searchsorted(t, t - reach_s - 0.01)]


def window_mean(t: np.ndarray, values: np.ndarray, reach_s: float) -> np.ndarray:
    return window_sum(t, values, reach_s) / window_sum(t, np.ones(len(t)), reach_s)


def typical(logs: np.ndarray) -> float:
    """The mean of the logarithms that are not far from the rest: as sturdy as a median, and more precise."""
    gaps = np.abs(logs - np.median(logs))
    return float(logs[gaps <= max(0.3, 4.5 * np.median(gaps))].mean())


def lasting(t: np.ndarray, mask: np.ndarray, min_s: float) -> np.ndarray:
    """The stretches of the mask that last this long, or all the time."""
    found = np.zeros(len(t), bool)
    for stretch in stretches(mask):
        found[stretch] = t[stretch.stop - 1] - t[stretch.start] >= min_s or mask.all()
    return found
