"""The paper's two tails: the rarest 5%, and the union of the worst 3% by ADE and by FDE."""

import math

import numpy as np

RARE_PERCENT = 5
HARD_PERCENT = 3
MIN_ERROR_M = 0.001
"""Labels are rounded to this. A policy that copies the paper's goal has an FDE of rounding alone."""


def top(values: np.ndarray, percent: int) -> np.ndarray:
    """At most that share, rounded up, of the values that are not NaN. Values that tie across the line are all out."""
    ranked = np.sort(values[~np.isnan(values)])[::-1]
    size = math.ceil(len(ranked) * percent / 100)
    return values > ranked[size] if size < len(ranked) else np.zeros(len(values), bool)


def rare(rarity: np.ndarray) -> np.ndarray:
    return top(rarity, RARE_PERCENT)


def worst(errors_m: np.ndarray) -> np.ndarray:
    return top(errors_m, HARD_PERCENT) & (errors_m >= MIN_ERROR_M)


def hard(ade: np.ndarray, fde: np.ndarray) -> np.ndarray:
    return worst(ade) | worst(fde)
