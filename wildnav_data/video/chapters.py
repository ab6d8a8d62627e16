"""Recognise the files into which a camera splits a long recording. Names suggest them, and the frames decide."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from wildnav_data.io.paths import Location
from wildnav_data.video.sources import Source
from wildnav_format.errors import SourceError

if TYPE_CHECKING:
    import numpy as np

CHAPTER_NAMES = tuple(
    re.compile(pattern + r"\.(?:mp4|mov)", re.IGNORECASE)
    for pattern in (
        r"(?P<camera>G[HX])(?P<chapter>\d\d)(?P<recording>\d{4})",  # GoPro since the HERO6
        r"(?P<camera>G)(?:OPR|P(?P<chapter>\d\d))(?P<recording>\d{4})",  # GOPR0123, GP010123 and so on
        r"(?P<camera>DJI)_(?P<recording>\d{4})_(?P<chapter>\d{3})",
        # These DJI names count files, whether or not a new recording has begun.
        r"(?P<camera>DJI)_(?:\d{14}_)?(?P<chapter>\d{4})(?P<recording>(?:_[A-Z])?)",
    )
)
THUMBNAIL_PX, MAX_SHIFT_PX = 128, 12
MAX_LOST_S = 0.1
"""At a join. More would make the walker seem to leap."""
CHANGE_MARGIN = 1.25
NOISE = 0.5
"""In grey levels. A chapter begins with a keyframe, which differs a little even from the same view."""


def previous_chapters(sources: Sequence[Source]) -> dict[int, int]:
    """By index, the file that each one would continue, going by the names in a folder.

    Files that are described differently stay apart, and so do those with a pose file, whose times are one file's.
    """
    numbered = {
        (replace(source, path=source.path.parent, name=chapter[0], gpx=None), chapter[1]): at
        for at, source in enumerate(sources)
        if not (source.address or source.poses) and (chapter := chapter_of(source.path.name))
    }
    return {
        at: numbered[alike, number - 1] for (alike, number), at in numbered.items() if (alike, number - 1) in numbered
    }


def chapter_of(name: str) -> tuple[str, int] | None:
    """What a file's name shares with the other chapters of its recording, and its number among them."""
    for kind, pattern in enumerate(CHAPTER_NAMES):
        if match := pattern.fullmatch(name):
            return f"{kind} {match['camera']} {match['recording']}".upper(), int(match["chapter"] or 0)
    return None


def continues(before: Location, after: Location) -> bool:
    """Whether the view changes no more between the two files than it does within them in MAX_LOST_S."""
    from wildnav_data.video.decode import decode
    from wildnav_data.video.probe import probe_file

    try:
        first, second = probe_file(before)[0], probe_file(after)[0]
        is_alike = replace(first, duration_s=0, fps=0, track=None) == replace(second, duration_s=0, fps=0, track=None)
        if not is_alike or abs(first.fps / second.fps - 1) > 0.02:
            return False
        lag = max(1, round(MAX_LOST_S * first.fps))
        reach_s, rate_hz = (lag + 1) / first.fps, 2 * first.fps
        ending = list(decode(before, first, max(0, first.duration_s - reach_s), first.duration_s, rate_hz))
        opening = list(decode(after, second, 0, reach_s, rate_hz))[: lag + 1]
        if not (ending and opening) or any(frame.damaged for frame in (*ending, *opening)):
            return False
        earlier, last, next_one, later = (
            frame.grey(THUMBNAIL_PX, THUMBNAIL_PX) for frame in (ending[0], ending[-1], opening[0], opening[-1])
        )
    except SourceError:  # that file fails by itself, with its cause
        return False
    within = map(max, _changes(earlier, last), _changes(next_one, later))
    return all(
        across <= CHANGE_MARGIN * most + NOISE for across, most in zip(_changes(last, next_one), within, strict=True)
    )


def _changes(one: "np.ndarray", other: "np.ndarray") -> tuple[float, float]:
    """As they are, and after the best shift: a shaken camera turns as far in a moment as in a second."""
    import cv2

    middle = one[MAX_SHIFT_PX:-MAX_SHIFT_PX, MAX_SHIFT_PX:-MAX_SHIFT_PX]
    squares = cv2.matchTemplate(other, middle, cv2.TM_SQDIFF).clip(0) / middle.size
    return float(squares[MAX_SHIFT_PX, MAX_SHIFT_PX] ** 0.5), float(squares.min() ** 0.5)
