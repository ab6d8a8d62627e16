"""One stumble makes up to ten overlapping episodes hard. Whatever counts evidence goes by these units instead."""

from dataclasses import dataclass

import numpy as np

from wildnav_data.episodes.cutting import EPISODE_STEPS
from wildnav_data.longtail.columns import highest_by_group
from wildnav_data.longtail.corpus import Corpus


@dataclass(frozen=True, slots=True)
class HardSet:
    """The arrays have one entry for each hard episode."""

    rows: np.ndarray
    """In the corpus."""
    ade: np.ndarray
    event: np.ndarray
    """Episodes that share a frame are in one event. Event 0 holds the highest ADE."""
    piece: np.ndarray
    """An event cut every ten seconds, so that a minute of failure weighs more than a moment of it."""

    @property
    def worst_of_events(self) -> np.ndarray:
        return highest_by_group(self.event, self.ade)

    @property
    def pieces(self) -> int:
        return len(np.unique(self.piece))


def merge_events(corpus: Corpus, is_hard: np.ndarray) -> HardSet:
    rows = np.flatnonzero(is_hard)
    t, ade = corpus.t[rows], corpus.ade[rows]
    begins = (np.diff(corpus.video_id.codes[rows], prepend=-1) != 0) | (np.diff(t, prepend=0) >= EPISODE_STEPS)
    in_order = np.cumsum(begins) - 1
    rank = np.argsort(np.argsort(-ade[highest_by_group(in_order, ade)], kind="stable"))
    tens = (t - t[begins][in_order]) // EPISODE_STEPS
    return HardSet(rows, ade, rank[in_order], np.cumsum(begins | (np.diff(tens, prepend=0) != 0)) - 1)
