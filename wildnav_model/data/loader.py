"""Builds batches from episodes in Parquet files.

A rank reads each chunk of episodes once, in threads and ahead of time. Its workers only decode, so their number does
not change what is read.
"""

from collections import deque
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any, ClassVar, Protocol
from weakref import WeakValueDictionary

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
from wildnav_model.data.dataset import Episodes, Part, points
from wildnav_model.data.images import stacked
from wildnav_model.data.sampler import CHUNK, Augmentation, SampleKey, mirrored
from wildnav_model.task import Task

PAST = range(1 - HISTORY_STEPS, 1)
PAST_AND_FUTURE = range(1 - HISTORY_STEPS, FUTURE_STEPS + 1)
READ_THREADS = 8
READ_AHEAD_BATCHES = 16
MAX_OBJECTS = 12
PADDING_M = 100.0
"""The position of padding objects: too far away to matter."""


class FrameSource(Protocol):
    is_encoded: ClassVar[bool]

    def fetch(self, shard: Shard, seconds: Collection[int]) -> Mapping[int, Any]:
        """Reads from the dataset what `load` needs for each second."""

    def load(self, fetched: Sequence[Any], is_mirrored: bool) -> Iterator[np.ndarray]:
        """Turns what was fetched into images or features. It runs in a worker, if there are any."""


@dataclass(frozen=True, slots=True)
class _Sample:
    row: dict[str, Any]
    history: np.ndarray
    goal: np.ndarray
    route: np.ndarray
    """It begins with the waypoints."""
    objects: tuple[np.ndarray, ...]
    frames: list[Any]
    """As `FrameSource.fetch` gave them."""


_Samples = list[tuple[_Sample, Augmentation]]
_Chunk = Future[list[_Sample]]


class Loader:
    """Loads episodes with their frames at `offsets` seconds. Its memory does not depend on the sizes of the sets."""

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
        self._collator = _Collator({name: index for index, name in enumerate(task.meta_actions)}, frames)
        self._columns = ["episode_id", "t", "platform", "meta_action", "arrived"] + ["rationale_text"] * with_rationales

    def batches(
        self, keys: Iterable[Sequence[SampleKey]], workers: int = 0, chunk_size: int = CHUNK
    ) -> Iterator[Batch]:
        """Yields a batch for each list of keys, in order."""
        # Its threads start at the first read, which is after the workers have been forked.
        threads = ThreadPoolExecutor(READ_THREADS)
        samples = self._samples(self._request(keys, chunk_size, threads))
        try:
            # Its own generator, or starting it would draw from the one that dropout uses.
            yield from DataLoader(
                self._collator, batch_size=None, sampler=samples, num_workers=workers, generator=torch.Generator()
            )
        except RunError as error:  # a worker's comes with its traceback in the message
            raise RunError(str(error).rpartition(f"{type(error).__name__}: ")[2].strip()) from None
        finally:
            threads.shutdown(wait=False, cancel_futures=True)

    def _request(
        self, keys: Iterable[Sequence[SampleKey]], chunk_size: int, threads: ThreadPoolExecutor
    ) -> Iterator[list[tuple[_Chunk, int, Augmentation]]]:
        """Starts reading each batch's chunks. A chunk stays in memory while some stream is drawing from it."""
        chunks: WeakValueDictionary[tuple[int, int], _Chunk] = WeakValueDictionary()
        current: dict[tuple[int, int], _Chunk] = {}
        for batch in keys:
            requests = []
            for source, episode, stream, augmentation in batch:
                number, offset = divmod(episode, chunk_size)
                if (chunk := chunks.get((source, number))) is None:
                    episodes = self._sets[source].between(number * chunk_size, (number + 1) * chunk_size)
                    chunk = chunks[source, number] = threads.submit(self._read_chunk, episodes)
                current[source, stream] = chunk
                requests.append((chunk, offset, augmentation))
            yield requests

    def _samples(self, requests: Iterator[list[tuple[_Chunk, int, Augmentation]]]) -> Iterator[_Samples]:
        pending = deque(islice(requests, READ_AHEAD_BATCHES))
        while pending:
            yield [(chunk.result()[offset], augmentation) for chunk, offset, augmentation in pending.popleft()]
            pending.extend(islice(requests, 1))

    def _read_chunk(self, episodes: Episodes) -> list[_Sample]:
        return [sample for part in episodes.parts for sample in self._read(part)]

    def _read(self, part: Part) -> Iterator[_Sample]:
        table = part.read([*self._columns, "history", "goal", "route", *["objects"] * self._with_objects])
        rows = table.select(self._columns).to_pylist()
        seconds = {row["t"] + offset for row in rows for offset in self._offsets}
        fetched = self._frames.fetch(part.shard, seconds) if self._frames else None
        history, routes = points(table["history"], HISTORY_STEPS, 2), table["route"].combine_chunks()
        route = np.split(points(routes.flatten(), 2), np.cumsum(routes.value_lengths()))
        objects = nearest_objects(table["objects"]) if self._with_objects else ()
        for index, (row, goal) in enumerate(zip(rows, points(table["goal"], 2), strict=True)):
            frames = [] if fetched is None else [fetched[row["t"] + offset] for offset in self._offsets]
            yield _Sample(row, history[index], goal, route[index], tuple(of[index] for of in objects), frames)


@dataclass(frozen=True, slots=True)
class _Collator:
    """Decodes, augments and stacks samples. To DataLoader it is a dataset, whose indices are the samples themselves."""

    meta_actions: dict[str, int]
    frames: FrameSource | None

    def __getitem__(self, samples: _Samples) -> Batch:
        rows = [sample.row for sample, _ in samples]
        redrawn = [augmentation.goal_index(len(sample.route)) for sample, augmentation in samples]
        goals = [s.goal if index is None else s.route[index] for (s, _), index in zip(samples, redrawn, strict=True)]
        sides = torch.tensor([[1.0, -1.0 if augmentation.is_mirrored else 1.0] for _, augmentation in samples])
        actions = [mirrored(s.row["meta_action"]) if a.is_mirrored else s.row["meta_action"] for s, a in samples]
        paths = [_path(s.route, index if a.is_near else None) for (s, a), index in zip(samples, redrawn, strict=True)]
        future, onward = (torch.from_numpy(np.stack(paths)) * sides[:, None]).split(FUTURE_STEPS, dim=1)
        return Batch(
            history=torch.from_numpy(np.stack([sample.history for sample, _ in samples])) * sides[:, None],
            goal=torch.from_numpy(np.stack(goals)) * sides,
            future=future,
            onward=onward,
            platforms=[row["platform"] for row in rows],
            episode_ids=[row["episode_id"] for row in rows],
            meta_action=torch.tensor([self.meta_actions[name] for name in actions]),
            arrived=torch.tensor([row["arrived"] for row in rows]),
            has_own_goal=torch.tensor([float(index is None) for index in redrawn]),
            rationales=[row.get("rationale_text") for row in rows],
            objects=_objects([sample for sample, _ in samples], sides) if samples[0][0].objects else None,
            **self._frame_fields(samples),
        )

    def _frame_fields(self, samples: _Samples) -> dict[str, Any]:
        if self.frames is None:
            return {}
        each = (self.frames.load(sample.frames, augmentation.is_mirrored) for sample, augmentation in samples)
        count = sum(len(sample.frames) for sample, _ in samples)
        frames = stacked(chain.from_iterable(each), count).unflatten(0, (len(samples), -1))
        # Images keep their channels last in memory. Moving them would cost half as much as decoding.
        return split_features(frames) if self.frames.is_encoded else {"images": frames.movedim(-1, 2)}


def _path(route: np.ndarray, end: int | None) -> np.ndarray:
    """The route's first ten points. The path stays at `end`, or is NaN once the route has run out."""
    path = np.full((2 * FUTURE_STEPS, 2), np.nan, np.float32)
    path[: len(route)] = route[: len(path)]
    if end is not None:
        path[end:] = route[end]
    return path


def _objects(samples: list[_Sample], sides: Tensor) -> Objects:
    positions, *rest = (torch.from_numpy(np.stack(of)) for of in zip(*(s.objects for s in samples), strict=True))
    return Objects(positions * sides[:, None], *rest)


def split_features(features: Tensor) -> dict[str, Any]:
    """Splits the features of five or ten frames into a Batch's fields."""
    past, future = features[:, :HISTORY_STEPS], features[:, HISTORY_STEPS:]
    return {"features": past, "future_features": future if future.numel() else None}


def nearest_objects(column: pa.ChunkedArray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Converts the `objects` column to the fields of `batch.Objects`. A dataset lists the nearest first."""
    lists = column.combine_chunks()
    objects, owners = pc.list_flatten(lists), pc.list_parent_indices(lists).to_numpy()
    found = np.column_stack([objects.field(name).to_numpy(zero_copy_only=False) for name in ("x_m", "y_m")])
    placed = np.flatnonzero(np.isfinite(found).all(axis=1))
    ranks = np.arange(len(placed)) - np.searchsorted(owners[placed], owners[placed])
    kept, ranks = placed[ranks < MAX_OBJECTS], ranks[ranks < MAX_OBJECTS]
    positions = np.full((len(lists), MAX_OBJECTS, 2), PADDING_M, np.float32)
    is_person = np.zeros((len(lists), MAX_OBJECTS), bool)
    positions[owners[kept], ranks] = found[kept]
    is_person[owners[kept], ranks] = pc.equal(objects.field("category"), PERSON).to_numpy(zero_copy_only=False)[kept]
    return positions, is_person, lists.is_valid().to_numpy(zero_copy_only=False)
