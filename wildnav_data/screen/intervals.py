"""Verdicts that were reached before reconstruction, laid over the frames that it gave."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from wildnav_data.screen.spans import Span


def steps_within(t: np.ndarray, interval: Span) -> slice:
    """The frames whose step, from the frame before, overlaps the interval."""
    return slice(int(np.searchsorted(t, interval.start_s, "right")), int(np.searchsorted(t, interval.end_s)) + 1)


def credited(spans: list[Span], intervals: Sequence[Span]) -> list[Span]:
    """The spans, with each one that an interval caused saying so."""
    starts, ends = np.array([(span.start_s, span.end_s) for span in spans]).T
    result = list(spans)
    for interval in intervals:
        for index in range(np.searchsorted(ends, interval.start_s, "right"), np.searchsorted(starts, interval.end_s)):
            if (span := spans[index]).verdict == interval.verdict:
                result[index] = replace(span, detail=f"{span.detail} ({interval.detail})")
    return result
