"""Which episode comes at each position of a run.

It is a function of the seed and the position alone. So a run resumes by counting, any number of ranks and workers
divides the same sequence, and no list of episodes is kept.
"""

import hashlib
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from wildnav_format.vocabulary import FUTURE_STEPS

CHUNK = 16
"""Neighbours that are read together, since they share row groups and images."""
WINDOW_CHUNKS = 128
"""Drawn from the whole set, and shuffled together."""
MIXING_PERIOD = 1000
FEISTEL_ROUNDS = 4


class Order:
    def __init__(self, sizes: Sequence[int], weights: Sequence[float], seed: int) -> None:
        self._sizes, self._seed = sizes, seed
        self._turns = [max(round(MIXING_PERIOD * weight / sum(weights)), 1) for weight in weights]
        # Each set's turns are evenly spaced, so that every batch has about the asked shares.
        spaced = sorted(((turn + 0.5) / n, source, turn) for source, n in enumerate(self._turns) for turn in range(n))
        self._period = [(source, turn) for _, source, turn in spaced]

    def __getitem__(self, position: int) -> tuple[int, int]:
        """The set, and the episode's number in it. A set gives each of its episodes once before any again."""
        periods, slot = divmod(position, len(self._period))
        source, turn = self._period[slot]
        epoch, offset = divmod(periods * self._turns[source] + turn, self._sizes[source])
        window, place = divmod(offset, CHUNK * WINDOW_CHUNKS)
        return source, int(_window(self._sizes[source], (self._seed, source, epoch), window)[place])


@lru_cache(maxsize=64)
def _window(size: int, key: tuple[int, ...], window: int) -> np.ndarray:
    whole_chunks = size // CHUNK
    slots = range(window * WINDOW_CHUNKS, min((window + 1) * WINDOW_CHUNKS, -(-size // CHUNK)))
    # A last, short chunk stays last, or the windows would differ in length.
    chunks = np.array([_permuted(slot, whole_chunks, key) if slot < whole_chunks else slot for slot in slots])
    episodes = (CHUNK * chunks[:, None] + np.arange(CHUNK)).ravel()
    return np.random.default_rng([*key, window]).permutation(episodes[episodes < size])


def _permuted(index: int, count: int, key: tuple[int, ...]) -> int:
    """A keyed permutation of range(count) that needs no table: a Feistel network, repeated until it lands inside."""
    side = 1 << -(-count.bit_length() // 2)
    while True:
        left, right = divmod(index, side)
        for step in range(FEISTEL_ROUNDS):
            mixed = int.from_bytes(hashlib.blake2b(repr((key, step, right)).encode(), digest_size=8).digest())
            left, right = right, left ^ mixed % side
        if (index := left * side + right) < count:
            return index


@dataclass(frozen=True, slots=True)
class Augmentation:
    is_mirrored: bool = False
    goal_fraction: float | None = None
    """From 0 to 1 along the route beyond the waypoints. None keeps the episode's own goal."""
    is_near: bool = False
    """The goal is one of the waypoints instead, and the path ends there."""

    @classmethod
    def at(
        cls, seed: int, position: int, mirror: bool, redrawn_goal_share: float, near_goal_share: float
    ) -> "Augmentation":
        """Like the order, it depends on the position in the run alone."""
        digest = hashlib.blake2b(f"{seed} {position}".encode(), digest_size=6).digest()
        side, chance, place = (number / 2**16 for number in struct.unpack("<3H", digest))
        is_near = chance < redrawn_goal_share * near_goal_share
        return cls(mirror and side < 0.5, place if chance < redrawn_goal_share else None, is_near)

    def goal_index(self, route_steps: int) -> int | None:
        if self.is_near and self.goal_fraction is not None:
            return int(self.goal_fraction * FUTURE_STEPS)
        beyond = route_steps - FUTURE_STEPS
        return None if self.goal_fraction is None or not beyond else FUTURE_STEPS + int(self.goal_fraction * beyond)


def mirrored(meta_action: str) -> str:
    return "_".join({"left": "right", "right": "left"}.get(word, word) for word in meta_action.split("_"))


class SampleKey(NamedTuple):
    source: int
    """Which of the sets."""
    episode: int
    variant: Augmentation = Augmentation()
