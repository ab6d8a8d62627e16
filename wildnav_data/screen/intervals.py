"""Verdicts that were reached before reconstruction, laid over the frames that it gave."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from wildnav_data.screen.spans import DUPLICATE, Span


def steps_within(t: np.ndarray, interval: Span) -> slice:
    """The frames whose step, from the frame before, overlaps the interval."""
    return slice(int(np.searchsorted(t, interval.start_s, "right")), int(np.searchsorted(t, interval.end_s)) + 1)


def credited(spans: list[Span], intervals: Sequence[Span]) -> list[Span]:
    """The spans, with each one that an interval caused saying so."""
    spans = [
        part for span in spans for part in (_by_original(span, intervals) if span.verdict == DUPLICATE else [span])
    ]
    starts, ends = np.array([(span.start_s, span.end_s) for span in spans]).T
    result = list(spans)
    for interval in intervals:
        for index in range(np.searchsorted(ends, interval.start_s, "right"), np.searchsorted(starts, interval.end_s)):
            if (span := spans[index]).verdict == interval.verdict != DUPLICATE:
                result[index] = replace(span, detail=f"{span.detail} ({interval.detail})")
    return result


def _by_original(span: Span, intervals: Sequence[Span]) -> list[Span]:
    """Repeats of several originals may follow each other, and each gets a span of its own."""
    own = {each for each in intervals if each.verdict == DUPLICATE}
    repeats = sorted((r for r in own if r.start_s < span.end_s and r.end_s > span.start_s), key=lambda r: r.start_s)
    edges = [span.start_s, *(repeat.start_s for repeat in repeats[1:]), span.end_s]
    return [Span(edges[at], edges[at + 1], DUPLICATE, repeat.detail) for at, repeat in enumerate(repeats)] or [span]
