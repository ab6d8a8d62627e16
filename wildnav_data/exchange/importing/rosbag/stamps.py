"""Header stamps: when something was seen, which can be well before its message arrived."""

from typing import Any

import numpy as np

REORDERING_S = 0.5
"""Messages can overtake each other by this much. A stamp further behind means that the clock was set back."""


def stamp_ns(header: Any) -> int:
    return header.stamp.sec * 10**9 + header.stamp.nanosec


def in_order(stamps_s: np.ndarray) -> np.ndarray:
    """From stamps in order of arrival, the indices of those to use, in order of time.

    Where a clock was set back, one time stands for two moments, and neither is used.
    """
    late_s = np.sort(stamps_s[stamps_s < np.maximum.accumulate(stamps_s) - REORDERING_S])
    is_clear = np.searchsorted(late_s, stamps_s - REORDERING_S) == np.searchsorted(late_s, stamps_s + REORDERING_S)
    # Zero is the stamp of a driver that sets none, unless a simulator's clock starts there.
    starts_at_zero = ((stamps_s > 0) & (stamps_s <= 1)).any()
    usable = np.flatnonzero(is_clear & ((stamps_s > 0) | starts_at_zero))
    return usable[np.unique(stamps_s[usable], return_index=True)[1]]
