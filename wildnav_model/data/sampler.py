"""The order of a run's episodes, and their augmentation.

Both are functions of the seed, the batch size and the position in the run. So a run resumes by counting, a step has the
same episodes for any number of ranks and workers, and no list of episodes is kept.
"""

import hashlib
import math
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import ClassVar, NamedTuple

import numpy as np

from wildnav_format.vocabulary import FUTURE_STEPS

CHUNK = 128
"""Consecutive episodes that are read together. Their frames fill nine row groups, and share one with each neighbour."""
MIN_STREAMS = 128
"""How many chunks are being drawn from at any time, over all ranks."""
MIXING_PERIOD = 1000
FEISTEL_ROUNDS = 4


@dataclass(frozen=True, slots=True)
class Augmentation:
    """Changes to a stored episode, against overfitting on a small dataset."""

    is_mirrored: bool = False
    goal_fraction: float | None = None
    """From 0 to 1 along the route beyond the waypoints. None keeps the episode's own goal."""
    is_near: bool = False
    """The goal is one of the waypoints instead, and the path ends there."""

    @classmethod
    def at(
        cls, seed: int, position: int, mirror: bool, redrawn_goal_share: float, near_goal_share: float
    ) -> "Augmentation":
        digest = hashlib.blake2b(f"{seed} {position}".encode(), digest_size=6).digest()
        side, chance, fraction = (number / 2**16 for number in struct.unpack("<3H", digest))
        is_near = chance < redrawn_goal_share * near_goal_share
        return cls(mirror and side < 0.5, fraction if chance < redrawn_goal_share else None, is_near)

    def goal_index(self, route_steps: int) -> int | None:
        """The point of the route that becomes the goal. None keeps the episode's own."""
        if self.is_near and self.goal_fraction is not None:
            return int(self.goal_fraction * FUTURE_STEPS)
        beyond = route_steps - FUTURE_STEPS
        return None if self.goal_fraction is None or not beyond else FUTURE_STEPS + int(self.goal_fraction * beyond)


def mirrored(meta_action: str) -> str:
    return "_".join({"left": "right", "right": "left"}.get(word, word) for word in meta_action.split("_"))


class SampleKey(NamedTuple):
    source: int
    """Which of the mixed sets."""
    episode: int
    stream: int = 0
    """A stream finishes one chunk before it starts another, so the loader keeps one chunk for each."""
    augmentation: Augmentation = Augmentation()


class Sampler:
    """Maps positions in a run to episodes. Each set gives all its episodes once before it gives any again.

    An epoch permutes a set's chunks, shuffles within each, and cuts that sequence into consecutive streams. Each slot
    of the global batch has streams of its own, and draws from them in turn. A rank always fills the same slots, so
    ranks read different chunks, however many there are.
    """

    chunk_size: ClassVar[int] = CHUNK

    def __init__(self, sizes: Sequence[int], weights: Sequence[float], seed: int, batch_size: int) -> None:
        self._sizes, self._seed = sizes, seed
        self._turns = [max(round(MIXING_PERIOD * weight / sum(weights)), 1) for weight in weights]
        # Each set's turns are evenly spaced, so that every batch has about the asked shares.
        spaced = sorted(((turn + 0.5) / n, source, turn) for source, n in enumerate(self._turns) for turn in range(n))
        self._period = [(source, turn) for _, source, turn in spaced]
        per_slot = math.ceil(MIN_STREAMS / batch_size)
        count = batch_size * per_slot
        # Over this many positions, the pattern of sets and streams repeats.
        positions = np.arange(math.lcm(len(self._period), count))
        streams = positions % batch_size * per_slot + positions // batch_size % per_slot
        sources = np.resize([source for source, _ in self._period], len(positions))
        self._streams = [_Streams(streams[sources == source], count, size) for source, size in enumerate(sizes)]

    def __getitem__(self, position: int) -> SampleKey:
        periods, slot = divmod(position, len(self._period))
        source, turn = self._period[slot]
        draw = periods * self._turns[source] + turn
        return SampleKey(source, *self._episode(source, draw, (self._seed, source, draw // self._sizes[source])))

    def _episode(self, source: int, draw: int, key: tuple[int, ...]) -> tuple[int, int]:
        """The episode and the stream of a set's draw. `key` seeds its epoch."""
        index, stream = self._streams[source].locate(draw)
        slot, offset = divmod(index, CHUNK)
        return int(_shuffled_chunk(self._sizes[source], key, slot)[offset]), stream


class _Streams:
    """Divides each epoch of one set among the streams, giving each as many episodes as it has draws in that epoch."""

    def __init__(self, cycle: np.ndarray, count: int, size: int) -> None:
        """`cycle` is the stream of each of the set's draws, until the pattern repeats."""
        self._cycle, self._size = cycle, size
        self._per_cycle = np.bincount(cycle, minlength=count)
        self._earlier = np.empty_like(cycle)
        """For each draw of the cycle, how many before it are of the same stream."""
        self._earlier[np.argsort(cycle, kind="stable")] = np.concatenate([np.arange(n) for n in self._per_cycle])
        self._start_epoch(0)

    def locate(self, draw: int) -> tuple[int, int]:
        """The draw's index in its epoch's shuffled sequence, and its stream."""
        if (epoch := draw // self._size) != self._epoch:
            self._start_epoch(epoch)
        cycles, offset = divmod(draw, len(self._cycle))
        stream = int(self._cycle[offset])
        done = int(cycles * self._per_cycle[stream] + self._earlier[offset] - self._before[stream])
        # Odd streams run backwards, so that two streams reach the chunk between them together, and it is read once.
        return self._bounds[stream + 1] - 1 - done if stream % 2 else self._bounds[stream] + done, stream

    def _start_epoch(self, epoch: int) -> None:
        self._epoch, self._before = epoch, self._counts(epoch * self._size)
        self._bounds = [0, *np.cumsum(self._counts((epoch + 1) * self._size) - self._before).tolist()]

    def _counts(self, draws: int) -> np.ndarray:
        """How many of the set's first draws each stream has."""
        cycles, rest = divmod(draws, len(self._cycle))
        return cycles * self._per_cycle + np.bincount(self._cycle[:rest], minlength=len(self._per_cycle))


@lru_cache(maxsize=4096)
def _shuffled_chunk(size: int, key: tuple[int, ...], slot: int) -> np.ndarray:
    first = CHUNK * _chunk_at(slot, size // CHUNK, key)
    return first + np.random.default_rng([*key, slot]).permutation(min(CHUNK, size - first))


class WindowSampler(Sampler):
    """The order of runs that wildnav 0.4 or earlier began, kept so that they resume exactly.

    It shuffles the episodes of 128 small chunks together, so every rank reads most of the chunks.
    """

    chunk_size = 16
    WINDOW_CHUNKS = 128

    def _episode(self, source: int, draw: int, key: tuple[int, ...]) -> tuple[int, int]:
        window, offset = divmod(draw % self._sizes[source], self.chunk_size * self.WINDOW_CHUNKS)
        episode, stream = self._window(self._sizes[source], key, window)[offset].tolist()
        return episode, stream

    @classmethod
    @lru_cache(maxsize=64)
    def _window(cls, size: int, key: tuple[int, ...], window: int) -> np.ndarray:
        """Rows of an episode and its chunk's index in the window."""
        length, first = cls.chunk_size, window * cls.WINDOW_CHUNKS
        slots = range(first, min(first + cls.WINDOW_CHUNKS, -(-size // length)))
        chunks = np.array([_chunk_at(slot, size // length, key) for slot in slots])
        episodes = (length * chunks[:, None] + np.arange(length)).ravel()
        shuffled = np.random.default_rng([*key, window]).permutation(np.count_nonzero(episodes < size))
        return np.column_stack([episodes[shuffled], shuffled // length])


SAMPLERS: dict[int, type[Sampler]] = {1: WindowSampler, 2: Sampler}
"""By the `sampler_version` that a run records."""


def _chunk_at(slot: int, whole_chunks: int, key: tuple[int, ...]) -> int:
    """A keyed permutation of the chunks that needs no table: a Feistel network, repeated until it lands in range.

    A last, short chunk stays last, so that every other starts at a multiple of the chunk size.
    """
    if slot >= whole_chunks:
        return slot
    side = 1 << -(-whole_chunks.bit_length() // 2)
    while True:
        left, right = divmod(slot, side)
        for step in range(FEISTEL_ROUNDS):
            mixed = int.from_bytes(hashlib.blake2b(repr((key, step, right)).encode(), digest_size=8).digest())
            left, right = right, left ^ mixed % side
        if (slot := left * side + right) < whole_chunks:
            return slot
