"""Moments in which the carrier veers off or changes pace, so that a walk shows how to come back."""

import math
from typing import NamedTuple

from wildnav_sim.world.street import random_stream

BETWEEN_S = (4.0, 11.0)
LASTING_S = (0.6, 1.6)
"""Short, since an episode that ends in a lapse teaches the lapse. They go either way, and so leave no bias."""
VEER_DEG = (8.0, 50.0)
PACES = (0.3, 1.3)
PACE_SHARE = 0.25
FARTHEST_M = 1.6
"""From the middle of the pavement. Beyond it are the wall and the furniture."""


class Lapse(NamedTuple):
    veer_rad: float = 0.0
    pace: float = 1.0


class Lapses:
    def __init__(self, seed: int) -> None:
        self._rng = random_stream(seed, "lapses")
        self._plan(after_s=0)

    def at(self, t: float, is_safe: bool) -> Lapse:
        """Times must not go back. A lapse ends early once it is not safe."""
        if t < self._start_s:
            return Lapse()
        if t < self._end_s and is_safe:
            return self._lapse
        self._plan(after_s=t)
        return Lapse()

    def _plan(self, after_s: float) -> None:
        rng = self._rng
        self._start_s = after_s + rng.uniform(*BETWEEN_S)
        self._end_s = self._start_s + rng.uniform(*LASTING_S)
        pace = rng.uniform(*PACES) if rng.random() < PACE_SHARE else 1.0
        self._lapse = Lapse(math.radians(rng.uniform(*VEER_DEG)) * rng.choice([-1, 1]), pace)
