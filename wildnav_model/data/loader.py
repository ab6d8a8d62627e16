"""Batches of the episodes at given positions."""

from collections import OrderedDict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, ClassVar, Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
from torch import Tensor
from torch.utils.data import DataLoader

from wildnav_format.errors import RunError
from wildnav_format.objects import PERSON
from wildnav_format.snapshot import Shard
from wildnav_format.vocabulary import FUTURE_STEPS, HISTORY_STEPS
from wildnav_model.data.batch import Batch, Objects
from wildnav_model.data.episodes import Episodes, Part, points
from wildnav_model.data.images import stacked
from wildnav_model.data.sampler import CHUNK, WINDOW_CHUNKS, Augmentation, SampleKey, mirrored
from wildnav_model.task import Task

PAST = range(1 - HISTORY_STEPS, 1)
PAST_AND_FUTURE = range(1 - HISTORY_STEPS, FUTURE_STEPS + 1)


class FrameSource(Protocol):
    is_encoded: ClassVar[bool]

    def fetch(self, shard: Shard, seconds: Collection[int]) -> Callable[[range, bool], Iterator[np.ndarray]]:
        """Does the reading that neighbours share, and returns what gives each its frames, mirrored or not."""


@dataclass(frozen=True, slots=True)
class _Sample:
    row: dict[str, Any]
    history: np.ndarray
    goal: np.ndarray
    route: np.ndarray
    """It begins with the waypoints."""
    objects: tuple[np.ndarray, ...]
    frames: Callable[[range, bool], Iterator[np.ndarray]] | None


class Loader:
    """Keeps a window of chunks for each set, so its memory does not depend on their sizes."""

    def __init__(
        self,
        sets: Sequence[Episodes],
        task: Task,
        frames: FrameSource | None,
        offsets: range = PAST,
        with_rationales: bool = False,
        with_objects: bool = False,
    ) -> None:
        self._sets, self._frames, self._offsets, self._with_objects = sets, frames, offsets, with_objects
        self._meta_actions = {name: index for index, name in enumerate(task.meta_actions)}
        self._columns = ["episode_id", "t", "platform", "meta_action", "arrived"] + ["rationale_text"] * with_rationales
        self._chunks: list[OrderedDict[int, list[_Sample]]] = [OrderedDict() for _ in sets]

    def __getstate__(self) -> dict[str, Any]:
        """Workers that are not forked, as from Python 3.14 on, read their own chunks."""
        return vars(self) | {"_chunks": [OrderedDict() for _ in self._sets]}

    def __getitem__(self, picks: Sequence[SampleKey]) -> Batch:
        shown = [(self._sample(pick.source, pick.episode), pick.variant) for pick in picks]
        rows = [sample.row for sample, _ in shown]
        redrawn = [variant.goal_index(len(sample.route)) for sample, variant in shown]
        goals = [s.goal if index is None else s.route[index] for (s, _), index in zip(shown, redrawn, strict=True)]
        sides = torch.tensor([[1.0, -1.0 if variant.is_mirrored else 1.0] for _, variant in shown])
        actions = [mirrored(s.row["meta_action"]) if v.is_mirrored else s.row["meta_action"] for s, v in shown]
        ends = [index if variant.is_near else None for (_, variant), index in zip(shown, redrawn, strict=True)]
        routes = torch.from_numpy(np.stack([_path(s.route, end) for (s, _), end in zip(shown, ends, strict=True)]))
        future, onward = (routes * sides[:, None]).split(FUTURE_STEPS, dim=1)
        return Batch(
            history=torch.from_numpy(np.stack([sample.history for sample, _ in shown])) * sides[:, None],
            goal=torch.from_numpy(np.stack(goals)) * sides,
            future=future,
            onward=onward,
            platforms=[row["platform"] for row in rows],
            episode_ids=[row["episode_id"] for row in rows],
            meta_action=torch.tensor([self._meta_actions[name] for name in actions]),
            arrived=torch.tensor([row["arrived"] for row in rows]),
            has_own_goal=torch.tensor([float(index is None) for index in redrawn]),
            rationales=[row.get("rationale_text") for row in rows],
            objects=_objects([sample for sample, _ in shown], sides) if self._with_objects else None,
            **self._frames_of(shown),
        )

    def batches(self, picks: Iterable[Sequence[SampleKey]], workers: int = 0) -> Iterator[Batch]:
        """In order. Workers take them in turn."""
        # Its own generator, or starting it would draw from the one that dropout uses.
        loader = DataLoader(self, batch_size=None, sampler=picks, num_workers=workers, generator=torch.Generator())
        try:
            yield from loader
        except RunError as error:  # a worker's comes with its traceback in the message
            raise RunError(str(error).rpartition(f"{type(error).__name__}: ")[2].strip()) from None

    def _frames_of(self, shown: list[tuple[_Sample, Augmentation]]) -> dict[str, Any]:
        if self._frames is None:
            return {}
        first, end = self._offsets.start, self._offsets.stop
        each = (s.frames(range(s.row["t"] + first, s.row["t"] + end), v.is_mirrored) for s, v in shown if s.frames)
        frames = stacked(chain.from_iterable(each), len(shown) * len(self._offsets)).unflatten(0, (len(shown), -1))
        # ImageSource keep their channels last in memory. Moving them would cost half as much as decoding.
        return split_features(frames) if self._frames.is_encoded else {"images": frames.movedim(-1, 2)}

    def _sample(self, source: int, index: int) -> _Sample:
        chunks, (chunk, place) = self._chunks[source], divmod(index, CHUNK)
        if chunk not in chunks:
            parts = self._sets[source].between(chunk * CHUNK, (chunk + 1) * CHUNK).parts
            chunks[chunk] = [sample for part in parts for sample in self._read(part)]
            if len(chunks) > WINDOW_CHUNKS:
                chunks.popitem(last=False)
        chunks.move_to_end(chunk)
        return chunks[chunk][place]

    def _read(self, part: Part) -> Iterator[_Sample]:
        table = part.read([*self._columns, "history", "goal", "route", *["objects"] * self._with_objects])
        rows = table.select(self._columns).to_pylist()
        seconds = {row["t"] + offset for row in rows for offset in self._offsets}
        frames = self._frames.fetch(part.shard, seconds) if self._frames else None
        history, routes = points(table["history"], HISTORY_STEPS, 2), table["route"].combine_chunks()
        route = np.split(points(routes.flatten(), 2), np.cumsum(routes.value_lengths()))
        objects = nearest_objects(table["objects"]) if self._with_objects else ()
        for index, goal in enumerate(points(table["goal"], 2)):
            yield _Sample(rows[index], history[index], goal, route[index], tuple(of[index] for of in objects), frames)


def _path(route: np.ndarray, end: int | None) -> np.ndarray:
    """The waypoints and as many again. It stays at `end`, or is NaN once the route has run out."""
    path = np.full((2 * FUTURE_STEPS, 2), np.nan, np.float32)
    path[: len(route)] = route[: len(path)]
    if end is not None:
        path[end:] = route[end]
    return path


def _objects(samples: list[_Sample], sides: Tensor) -> Objects:
    positions, *rest = (torch.from_numpy(np.stack(of)) for of in zip(*(s.objects for s in samples), strict=True))
    return Objects(positions * sides[:, None], *rest)


def split_features(features: Tensor) -> dict[str, Any]:
    """A Batch's fields, from the features of five frames or of ten."""
    observations, coming = features[:, :HISTORY_STEPS], features[:, HISTORY_STEPS:]
    return {"features": observations, "future_features": coming if coming.numel() else None}


MAX_OBJECTS = 12
PADDING_M = 100.0
"""Fills the unused places: too far away to matter."""


def nearest_objects(column: pa.ChunkedArray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each episode, the fields of `batch.Objects`. A dataset lists the nearest first."""
    lists = column.combine_chunks()
    objects, owners = pc.list_flatten(lists), pc.list_parent_indices(lists).to_numpy()
    found = np.column_stack([objects.field(name).to_numpy(zero_copy_only=False) for name in ("x_m", "y_m")])
    placed = np.flatnonzero(np.isfinite(found).all(axis=1))
    ranks = np.arange(len(placed)) - np.searchsorted(owners[placed], owners[placed])
    kept, ranks = placed[ranks < MAX_OBJECTS], ranks[ranks < MAX_OBJECTS]
    positions, is_person = (
        np.full((len(lists), MAX_OBJECTS, 2), PADDING_M, np.float32),
        np.zeros((len(lists), MAX_OBJECTS), bool),
    )
    positions[owners[kept], ranks] = found[kept]
    is_person[owners[kept], ranks] = pc.equal(objects.field("category"), PERSON).to_numpy(zero_copy_only=False)[kept]
    return positions, is_person, lists.is_valid().to_numpy(zero_copy_only=False)
