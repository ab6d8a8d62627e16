"""Splits by hash, so that adding data never moves an episode."""

import unicodedata
from bisect import bisect_right
from itertools import accumulate

from wildnav_data.episodes.draws import draw
from wildnav_data.episodes.settings import EpisodeSettings
from wildnav_format.vocabulary import SPLITS, Split


def block_of(t: int, settings: EpisodeSettings) -> int:
    """No episode, route or goal crosses from one block to the next. A video that is not divided is one block."""
    return t // settings.block_s if settings.split_by == "block" else 0


def split_of(video_id: str, city: str, t: int, settings: EpisodeSettings) -> Split:
    if settings.split_by == "city":
        # "New York" and "new york " on different sides of the split would be a leak.
        position = draw("city", " ".join(unicodedata.normalize("NFKC", city).casefold().split()))
    else:
        position = draw(settings.split_by, video_id, block_of(t, settings))

    ends = list(accumulate(getattr(settings.shares, split) for split in SPLITS))
    return SPLITS[bisect_right(ends, position * ends[-1])]
