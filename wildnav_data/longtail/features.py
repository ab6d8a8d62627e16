"""Each episode as a set of perception and motion features, and the paper's rarity score."""

from dataclasses import dataclass
from typing import get_args

import numpy as np
import pyarrow as pa
from scipy import sparse

from wildnav_data.longtail.columns import Coded, combined
from wildnav_data.longtail.corpus import Corpus
from wildnav_format.vocabulary import Direction, SpeedTrend

JOINT = "joint:"
RARITY_DECIMALS = 9
"""Sums of the same terms in another order must tie."""
_MOTION_PARTS = {
    f"action:{direction}_{trend}": (f"direction:{direction}", f"speed:{trend}")
    for direction in get_args(Direction)
    for trend in get_args(SpeedTrend)
}


@dataclass(frozen=True, slots=True)
class Features:
    names: list[str]
    matrix: sparse.csr_array
    """Episodes by features; true where one has the other."""

    @property
    def frequency(self) -> np.ndarray:
        return np.bincount(self.matrix.indices, minlength=len(self.names))

    def rarity(self) -> np.ndarray:
        weights = idf(self.frequency, self.matrix.shape[0])
        return (self.matrix @ weights / np.sqrt(np.diff(self.matrix.indptr))).round(RARITY_DECIMALS)

    def to_arrow(self) -> pa.Array:
        offsets = pa.array(self.matrix.indptr, pa.int32())
        return pa.ListArray.from_arrays(offsets, Coded(self.names, self.matrix.indices).to_arrow())


def idf(frequency: np.ndarray, episodes: int) -> np.ndarray:
    return np.log((episodes + 1) / (frequency + 1))


def features_of(corpus: Corpus) -> Features:
    seen, episodes = corpus.objects, len(corpus)
    place = combined("{}/{}/{}".format, seen.category, seen.position, seen.depth)
    blocks = [
        _motion(corpus.meta_action),
        _block(seen.row, combined("object:{}".format, seen.category), episodes),
        _block(seen.row, combined("place:{}".format, place), episodes),
        _block(seen.row, combined((JOINT + "{}/{}").format, place, corpus.meta_action.take(seen.row)), episodes),
    ]
    names = [name for block in blocks for name in block.names]
    return Features(names, sparse.hstack([block.matrix for block in blocks], format="csr"))


def implied_by(name: str) -> tuple[str, ...]:
    """The coarser features that come with an action or a place."""
    kind, _, value = name.partition(":")
    return (f"object:{value.rsplit('/', 2)[0]}",) if kind == "place" else _MOTION_PARTS.get(name, ())


def in_words(name: str) -> str:
    kind, _, value = name.partition(":")
    if kind == "place":
        return "{} ({}, {})".format(*value.rsplit("/", 2))
    return {"direction": f"going {value}", "speed": "steady speed" if value == "keep" else value}.get(kind, value)


def _motion(actions: Coded) -> Features:
    """A meta-action's name holds the verdicts of the rules on direction and speed."""
    own = [(name, *implied_by(name)) for name in map("action:{}".format, actions.names)]
    names = sorted({name for features in own for name in features})
    by_action = sparse.csr_array([[name in features for name in names] for features in own])
    return Features(names, by_action[actions.codes])


def _block(rows: np.ndarray, column: Coded, episodes: int) -> Features:
    entries = np.ones(len(rows), bool), (rows, column.codes)
    return Features(column.names, sparse.csr_array(entries, shape=(episodes, len(column.names))))
