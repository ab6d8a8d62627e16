"""A rarity that knows scenes and motion, and does not count boxes.

Each aspect of an episode has a surprisal: minus the log of the share of the other episodes that are like it in that.
The score adds up what each surprisal has over the median one. So an aspect that is ordinary or unknown adds nothing.
"""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wildnav_data.episodes.cutting import EPISODE_STEPS
from wildnav_data.episodes.geometry import THRESHOLDS
from wildnav_data.longtail.columns import Categorical, as_complex
from wildnav_data.longtail.conditions import (
    ABSENT,
    MOVING,
    READERS,
    TRACKED_SCENARIOS,
    UNKNOWN,
    Conditions,
    feature_name,
    in_words,
)
from wildnav_data.longtail.corpus import Corpus
from wildnav_data.longtail.ranking import RARITY_DECIMALS
from wildnav_data.perceive.scene import SCENE_STRIDE_S
from wildnav_format.folder import thread_map
from wildnav_format.snapshot import PublishedFile, Snapshot

NEIGHBOURS_S = 15
"""Episodes of one video within this show the same place, and are no evidence of each other."""
PRIOR_EPISODES = EPISODE_STEPS
"""An episode is taken to be like this many more, so that little is surprising among few."""
REFERENCES = 512
"""Looks and paths are compared with an even sample of this size, which keeps the cost linear."""
ROWS_AT_ONCE = 4096
LOOK_WIDTH = 0.25
"""Of the kernel, as a share of the median squared distance between looks, whose scale differs between models.

It is wide, so that a sunny street is like those of other videos, though each video has a look of its own.
"""
MIN_LOOK_WIDTH = 1e-3
"""Above rounding, for looks that are all the same."""
PATH_WIDTH = 2.0
"""Of the kernel on velocities, in the platform's least changes of speed."""
ASPECTS = {
    ("time_of_day",): 1.0,
    ("weather",): 1.0,
    ("place", "surface"): 0.5,
    (*TRACKED_SCENARIOS, MOVING): 0.5,
}
"""Kinds of condition and their weight. Of several only the rarest counts, so a busy scene cannot pile them up.

`crowd` and `close_person` are left to the look, since they count boxes.
"""
COUNTED_AS = {"overcast": "clear", "sidewalk": "paving"}
"""The scene model is seldom sure of these, which would make them rare though they are common."""
LOOK, PATH = "unusual look", "unusual path"
MIN_REASON_SHARE = 0.2


@dataclass(frozen=True, slots=True)
class SceneRarity:
    parts: list[np.ndarray]
    """What each aspect adds to each episode's score."""
    words: list[Categorical]
    """And what it is there."""
    has_look: np.ndarray

    @property
    def score(self) -> np.ndarray:
        return np.sum(self.parts, axis=0, dtype=float).round(RARITY_DECIMALS)

    def reasons(self, rows: np.ndarray) -> list[list[str]]:
        """In words, the largest first."""
        parts = np.column_stack([part[rows] for part in self.parts])
        counts = (parts >= np.minimum(MIN_REASON_SHARE * parts.sum(axis=1), parts.max(axis=1))[:, None]).sum(axis=1)
        return [
            [self.words[aspect][row] for aspect in order[:count]]
            for row, order, count in zip(rows, np.argsort(-parts, kind="stable"), counts, strict=True)
        ]


def scene_rarity(snapshot: Snapshot, corpus: Corpus, conditions: Conditions, is_suspect: np.ndarray) -> SceneRarity:
    look = _looks(snapshot, corpus, conditions.clock)
    # A wrong path is unusual too.
    parts = [np.nan_to_num(look), _paths(corpus, conditions.clock, ~is_suspect)]
    words = [Categorical([name], np.zeros(len(corpus), np.int8)) for name in (LOOK, PATH)]
    for kinds, weight in ASPECTS.items():
        rarest, codes, names = np.zeros(len(corpus), np.float32), np.zeros(len(corpus), np.int16), list[str]()
        for kind in kinds:
            column = conditions.columns[kind]
            part = weight * _condition(_merged(column), conditions.clock)
            rarest, codes = np.maximum(part, rarest), np.where(part > rarest, len(names) + column.codes, codes)
            names += [in_words(feature_name(kind, value)) for value in column.names]
        parts.append(rarest)
        words.append(Categorical(names, codes))
    return SceneRarity(parts, words, ~np.isnan(look))


def _merged(column: Categorical) -> np.ndarray:
    codes = column.codes.copy()
    for value in COUNTED_AS.keys() & column.names:
        codes[column.equals(value)] = column.names.index(COUNTED_AS[value])
    return codes


def _surprisal(alike: np.ndarray, others: np.ndarray) -> np.ndarray:
    return np.log((others + PRIOR_EPISODES) / (alike + PRIOR_EPISODES))


def _excess(surprisal: np.ndarray) -> np.ndarray:
    return np.maximum(surprisal - np.median(surprisal), 0) if len(surprisal) else surprisal


def _condition(codes: np.ndarray, clock: np.ndarray) -> np.ndarray:
    """The excess surprisal of each episode's value, among those in which it is known."""
    known, excess = np.flatnonzero(codes != UNKNOWN), np.zeros(len(codes), np.float32)
    codes, clock, alike = codes[known], clock[known], np.zeros(len(known))
    for code in np.unique(codes):
        alike[codes == code] = _count_apart(clock[codes == code])
    # Nothing moving, or no crossing, may only mean that none was noticed.
    excess[known] = _excess(_surprisal(alike, _count_apart(clock))) * (codes != ABSENT)
    return excess


def _count_apart(clock: np.ndarray) -> np.ndarray:
    """For each of these ascending times, how many of them are not its neighbours."""
    return len(clock) - np.searchsorted(clock, clock + NEIGHBOURS_S, "right") + clock.searchsorted(clock - NEIGHBOURS_S)


@dataclass(frozen=True, slots=True)
class _Density:
    """A Gaussian kernel's estimate, from an even sample of some episodes."""

    points: np.ndarray
    clock: np.ndarray
    episodes: int
    squared_width: float

    def surprisal(self, points: np.ndarray, clock: np.ndarray) -> np.ndarray:
        starts = range(0, len(points), ROWS_AT_ONCE)
        return np.concatenate([self._of(points[at:][:ROWS_AT_ONCE], clock[at:][:ROWS_AT_ONCE]) for at in starts])

    def _of(self, points: np.ndarray, clock: np.ndarray) -> np.ndarray:
        kernel = _squared_distances(points, self.points)
        kernel *= -1 / self.squared_width
        np.exp(kernel.clip(-30, 0, out=kernel), out=kernel)  # subnormal results would be slow
        near = slice(*np.searchsorted(self.clock, [clock[0] - NEIGHBOURS_S, clock[-1] + NEIGHBOURS_S + 1]))
        is_neighbour = np.abs(clock[:, None] - self.clock[near]) <= NEIGHBOURS_S
        kernel[:, near][is_neighbour] = 0
        each = self.episodes / len(self.points)
        # The sample cannot tell shares apart that are below one of its points.
        unseen = max(each - PRIOR_EPISODES, 0)
        others = len(self.points) - is_neighbour.sum(axis=1)
        return _surprisal(each * kernel.sum(axis=1) + unseen, each * others + unseen)


def _squared_distances(points: np.ndarray, others: np.ndarray) -> np.ndarray:
    squared = points @ (-2 * others.T)
    squared += np.square(points).sum(axis=1)[:, None]
    squared += np.square(others).sum(axis=1)
    return squared


def _sample(rows: np.ndarray) -> np.ndarray:
    """One from each of equal stretches, at random so that it cannot fall in step with videos of one length."""
    edges = np.linspace(0, len(rows), min(REFERENCES, len(rows)) + 1).astype(int)
    return rows[np.random.default_rng(0).integers(edges[:-1], edges[1:])]


def _paths(corpus: Corpus, clock: np.ndarray, is_trusted: np.ndarray) -> np.ndarray:
    """The excess surprisal of each path, among those of its platform."""
    excess = np.zeros(len(corpus), np.float32)
    for platform, limits in THRESHOLDS.items():
        if len(rows := np.flatnonzero(corpus.platform.equals(platform) & is_trusted)):
            steps = np.diff(np.hstack([as_complex(corpus.history[rows, -2:]), as_complex(corpus.future[rows])]))
            points = np.hstack([steps.real, steps.imag]).astype(np.float32)
            sample = _sample(np.arange(len(rows)))
            squared_width = steps.shape[1] * (PATH_WIDTH * limits.speed_change_mps) ** 2
            density = _Density(points[sample], clock[rows[sample]], len(rows), squared_width)
            excess[rows] = _excess(density.surprisal(points, clock[rows]))
    return excess


@dataclass(frozen=True, slots=True)
class _Embedded:
    """A video's mined episodes that have an embedding."""

    file: PublishedFile
    rows: np.ndarray
    """In the corpus."""
    rows_in_file: np.ndarray

    def read(self, rows_in_file: np.ndarray) -> np.ndarray:
        lists = self.file.read(["embedding"])["embedding"]
        return pc.list_flatten(lists).to_numpy().reshape(len(lists), -1)[rows_in_file]


def _looks(snapshot: Snapshot, corpus: Corpus, clock: np.ndarray) -> np.ndarray:
    """The excess surprisal of each embedding, among those of its model. NaN where there is none."""
    starts = np.searchsorted(corpus.video_id.codes, np.arange(len(corpus.video_id.names) + 1))
    files = [
        (file, np.arange(starts[code], starts[code + 1]))
        for code, video_id in enumerate(corpus.video_id.names)
        for file in snapshot.files(video_id, "scene_embeddings")
        if file.rows
    ]

    def find(file: PublishedFile, rows: np.ndarray) -> tuple[str, _Embedded]:
        table, t = file.read(["t", "model"]), corpus.t[rows]
        found = pc.index_in(pa.array(t - t % SCENE_STRIDE_S), table["t"]).fill_null(-1).to_numpy()
        return table["model"][0].as_py(), _Embedded(file, rows[found >= 0], found[found >= 0])

    by_model = defaultdict(list)
    for model, video in thread_map(lambda pair: find(*pair), files):
        if len(video.rows):
            by_model[model].append(video)
    excess = np.full(len(corpus), np.nan, np.float32)
    for videos in by_model.values():
        excess[np.concatenate([video.rows for video in videos])] = _excess(_look_surprisal(videos, clock))
    return excess


def _look_surprisal(videos: list[_Embedded], clock: np.ndarray) -> np.ndarray:
    """The embeddings are read twice, for the sample and then for the scores, since they are too many to hold."""
    rows = np.concatenate([video.rows for video in videos])
    sample, is_sampled = _sample(rows), np.zeros(len(clock), bool)
    is_sampled[sample] = True
    sampled = [video for video in videos if is_sampled[video.rows].any()]
    points = np.concatenate(thread_map(lambda one: one.read(one.rows_in_file[is_sampled[one.rows]]), sampled, READERS))
    distances = _squared_distances(points, points)[np.abs(clock[sample, None] - clock[sample]) > NEIGHBOURS_S]
    squared_width = max(LOOK_WIDTH * float(np.median(distances)), MIN_LOOK_WIDTH) if len(distances) else 1
    density = _Density(points, clock[sample], len(rows), squared_width)

    def score(video: _Embedded) -> np.ndarray:
        distinct, first, each = np.unique(video.rows_in_file, return_index=True, return_inverse=True)
        return density.surprisal(video.read(distinct), clock[video.rows[first]])[each]

    return np.concatenate(thread_map(score, videos, READERS))
