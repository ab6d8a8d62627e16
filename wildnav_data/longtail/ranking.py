"""The paper's two tails: the rarest 5% by their features, and the union of the worst 3% by ADE and by FDE."""

import math
from dataclasses import dataclass, field, replace
from typing import get_args

import numpy as np
import pyarrow as pa
from scipy import sparse

from wildnav_data.episodes.cutting import EPISODE_STEPS
from wildnav_data.longtail.columns import Categorical, argmax_by_group, combined
from wildnav_data.longtail.conditions import UNKNOWN, Conditions, feature_name, in_words
from wildnav_data.longtail.corpus import Corpus
from wildnav_format.vocabulary import Direction, SpeedTrend

RARE_PERCENT = 5
HARD_PERCENT = 3
MIN_ERROR_M = 0.001
"""Labels are rounded to this. A policy that copies the paper's goal has an FDE of rounding alone."""

JOINT = "joint:"
RARITY_DECIMALS = 9
"""Sums of the same terms in another order must tie."""
_MOTION_PARTS = {
    f"action:{direction}_{trend}": (f"direction:{direction}", f"speed:{trend}")
    for direction in get_args(Direction)
    for trend in get_args(SpeedTrend)
}


def top(values: np.ndarray, percent: int) -> np.ndarray:
    """Mask the highest `percent` (rounded up) of the values that are not NaN. Ties across the cut are all left out."""
    ranked = np.sort(values[~np.isnan(values)])[::-1]
    size = math.ceil(len(ranked) * percent / 100)
    return values > ranked[size] if size < len(ranked) else np.zeros(len(values), bool)


def rare(rarity: np.ndarray) -> np.ndarray:
    return top(rarity, RARE_PERCENT)


def worst(errors_m: np.ndarray) -> np.ndarray:
    return top(errors_m, HARD_PERCENT) & (errors_m >= MIN_ERROR_M)


def hard(ade: np.ndarray, fde: np.ndarray) -> np.ndarray:
    return worst(ade) | worst(fde)


@dataclass(frozen=True, slots=True)
class Features:
    """Each episode as a set of perception and motion features."""

    names: list[str]
    matrix: sparse.csr_array
    """Episodes by features; true where one has the other."""
    known: dict[str, np.ndarray] = field(default_factory=dict)
    """For the features of conditions, the episodes of which it is known whether they have them."""

    @property
    def frequency(self) -> np.ndarray:
        return np.bincount(self.matrix.indices, minlength=len(self.names))

    def rarity(self) -> np.ndarray:
        """The paper's rarity score: the sum of an episode's IDF weights over the root of their number."""
        weights = idf(self.frequency, self.matrix.shape[0])
        return (self.matrix @ weights / np.sqrt(np.diff(self.matrix.indptr))).round(RARITY_DECIMALS)

    def to_arrow(self) -> pa.Array:
        offsets = pa.array(self.matrix.indptr, pa.int32())
        return pa.ListArray.from_arrays(offsets, Categorical(self.names, self.matrix.indices).to_arrow())


def idf(frequency: np.ndarray, episodes: int) -> np.ndarray:
    return np.log((episodes + 1) / (frequency + 1))


def features_of(corpus: Corpus) -> Features:
    objects, episodes = corpus.objects, len(corpus)
    place = combined("{}/{}/{}".format, objects.category, objects.position, objects.depth)
    return joined(
        _motion(corpus.meta_action),
        _block(objects.row, combined("object:{}".format, objects.category), episodes),
        _block(objects.row, combined("place:{}".format, place), episodes),
        _block(objects.row, combined((JOINT + "{}/{}").format, place, corpus.meta_action.take(objects.row)), episodes),
    )


def scene_features_of(conditions: Conditions) -> Features:
    """The features that the paper lacks."""
    blocks, known = [], dict[str, np.ndarray]()
    for kind, column in conditions.columns.items():
        if kind != "action":
            rows, names = np.flatnonzero(column.codes >= 0), [feature_name(kind, value) for value in column.names]
            blocks.append(_block(rows, Categorical(names, column.codes[rows]), len(column.codes)))
            known |= dict.fromkeys(names, column.codes != UNKNOWN)
    return replace(joined(*blocks), known=known)


def joined(*blocks: Features) -> Features:
    names = [name for block in blocks for name in block.names]
    known = {name: episodes for block in blocks for name, episodes in block.known.items()}
    return Features(names, sparse.hstack([block.matrix for block in blocks], format="csr"), known)


def implied_by(name: str) -> tuple[str, ...]:
    """The coarser features that come with an action or a place."""
    kind, _, value = name.partition(":")
    return (f"object:{value.rsplit('/', 2)[0]}",) if kind == "place" else _MOTION_PARTS.get(name, ())


def describe(name: str) -> str:
    kind, _, value = name.partition(":")
    if kind == "place":
        return "{} ({}, {})".format(*value.rsplit("/", 2))
    words = {"direction": f"going {value}", "speed": "steady speed" if value == "keep" else value}
    return words.get(kind) or in_words(name)


def _motion(actions: Categorical) -> Features:
    """The motion features. A meta-action's name holds its direction and speed."""
    own = [(name, *implied_by(name)) for name in map("action:{}".format, actions.names)]
    names = sorted({name for features in own for name in features})
    by_action = sparse.csr_array([[name in features for name in names] for features in own])
    return Features(names, by_action[actions.codes])


def _block(rows: np.ndarray, column: Categorical, episodes: int) -> Features:
    entries = np.ones(len(rows), bool), (rows.astype(np.int32, copy=False), column.codes)
    return Features(column.names, sparse.csr_array(entries, shape=(episodes, len(column.names))))


@dataclass(frozen=True, slots=True)
class HardSet:
    """The hard episodes, one array entry each, grouped into events.

    One stumble makes up to ten overlapping episodes hard, so statistics count events or windows instead.
    """

    rows: np.ndarray
    """In the corpus."""
    ade: np.ndarray
    event: np.ndarray
    """Episodes that share a frame are in one event. Event 0 holds the highest ADE."""
    window: np.ndarray
    """Events cut every ten seconds, so that a minute of failure weighs more than a moment of it."""

    @property
    def worst_of_events(self) -> np.ndarray:
        return argmax_by_group(self.event, self.ade)

    @property
    def windows(self) -> int:
        return len(np.unique(self.window))


def merge_events(corpus: Corpus, is_hard: np.ndarray) -> HardSet:
    rows = np.flatnonzero(is_hard)
    t, ade = corpus.t[rows], corpus.ade[rows]
    begins = (np.diff(corpus.video_id.codes[rows], prepend=-1) != 0) | (np.diff(t, prepend=0) >= EPISODE_STEPS)
    in_order = np.cumsum(begins) - 1
    rank = np.argsort(np.argsort(-ade[argmax_by_group(in_order, ade)], kind="stable"))
    tens = (t - t[begins][in_order]) // EPISODE_STEPS
    return HardSet(rows, ade, rank[in_order], np.cumsum(begins | (np.diff(tens, prepend=0) != 0)) - 1)
