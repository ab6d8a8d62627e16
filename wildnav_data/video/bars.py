"""Find black bars around the image.

A night scene is dark too, so darkness is not enough: bars come in pairs of equal width, end in a straight sharp
edge, and stay black all through the video.
"""

from collections.abc import Iterable

import numpy as np

BLACK = 8  # of 255, above the noise that compression leaves in a bar
# A line belongs to the image when this share of it is lit, which leaves room for a logo or subtitles in a bar.
LIT_SHARE = 0.5
MIN_BAR = 0.01
MIN_IMAGE_SHARE = 0.2
RINGING_PX = 8
UNEVEN_PX = 4


def find_bars(samples: Iterable[np.ndarray]) -> tuple[int, int]:
    """The width of each side bar and the height of the top and bottom bars, in pixels of the grey samples.

    Takes no further sample once the image has reached the edges, which usually the first one does.
    """
    brightest = None
    for grey in samples:
        brightest = grey if brightest is None else np.maximum(brightest, grey)
        lit = brightest > BLACK
        if all(edges.mean(axis=1).max() > LIT_SHARE for edges in _edges(lit)):
            return 0, 0
    return (0, 0) if brightest is None else (_bar_height(brightest.T), _bar_height(brightest))


def _edges(lit: np.ndarray) -> list[np.ndarray]:
    """For each axis, the two lines that even the thinnest bars would cover."""
    return [lines[[inset := int(len(lines) * MIN_BAR / 2), -1 - inset]] for lines in (lit, lit.T)]


def _bar_height(brightest: np.ndarray) -> int:
    lit = (brightest > BLACK).mean(axis=1)
    if lit.max() < MIN_IMAGE_SHARE:
        return 0
    lit /= lit.max()  # bars on the other two sides darken every line alike
    level = brightest.mean(axis=1)
    top, bottom = _edge(lit, level), _edge(lit[::-1], level[::-1])
    bar = max(top, bottom)
    is_pair = min(top, bottom) >= MIN_BAR * len(lit) and abs(top - bottom) <= UNEVEN_PX
    return bar if is_pair and 1 - 2 * bar / len(lit) >= MIN_IMAGE_SHARE else 0


def _edge(lit: np.ndarray, level: np.ndarray) -> int:
    """The first line of the image, or 0 if the darkness before it does not end as a bar does."""
    rough = int(np.argmax(lit > LIT_SHARE))
    steps = np.diff(level[rough - 1 : rough + RINGING_PX + 1])
    if rough == 0 or steps.size == 0:
        return 0
    edge = rough + int(np.argmax(steps))
    outside = level[: max(1, edge - 2)]
    inside = level[edge : edge + 3].mean()
    is_sharp = inside > 3 * outside[-1] and inside - np.median(outside) > BLACK / 2
    return edge if is_sharp else 0
