"""The walks that a seed and a length stand for."""

import math
from dataclasses import replace
from typing import Literal

import numpy as np

from wildnav_format.errors import UsageError
from wildnav_format.platforms import Platform
from wildnav_sim.spec import WalkSpec
from wildnav_sim.world.street import random_stream

LONGEST_WALK_S = 120
FEWEST_MINUTES, MOST_MINUTES = 0.01, 60_000
CITY = "simulated"
Manner = Literal["steady", "whims", "recoveries"]
"""Whims are stops and turns with no visible cause. Recoveries are what a policy needs to learn for a closed loop."""
BUSY_PEOPLE_PER_100M, BUSY_OBSTACLES_PER_100M = (6, 50), (4, 12)


def walk_series(minutes: float, seed: int, platform: Platform, manner: Manner = "steady") -> dict[str, WalkSpec]:
    """Walks of equal length, by name, each in a town of its own."""
    if not FEWEST_MINUTES <= minutes <= MOST_MINUTES:
        raise UsageError(f"Cannot simulate {minutes} minutes. Ask for {FEWEST_MINUTES} to {MOST_MINUTES}.")
    fps, count = WalkSpec(seed).fps, math.ceil(minutes * 60 / LONGEST_WALK_S)
    lengths_s = np.diff(np.linspace(0, minutes * 60 * fps, count + 1).round()) / fps
    # Each platform has its own towns, or a robot would be tested where a walker with the same seed was trained.
    towns = random_stream(seed, "videos" if platform == "walk" else platform).integers(2**62, size=count)
    return {
        f"{platform}-{seed}-{index:03}": _spec(int(towns[index]), float(lengths_s[index]), platform, manner)
        for index in range(count)
    }


def _spec(town: int, duration_s: float, platform: Platform, manner: Manner) -> WalkSpec:
    spec = WalkSpec(town, duration_s, platform, stops=manner == "whims")
    if manner != "recoveries":
        return spec
    # In busier streets a minute shows more encounters.
    rng = random_stream(town, "busy")
    people, obstacles = rng.uniform(*BUSY_PEOPLE_PER_100M), rng.uniform(*BUSY_OBSTACLES_PER_100M)
    return replace(spec, tidy=True, lapses=True, people_per_100m=people, obstacles_per_100m=obstacles)
