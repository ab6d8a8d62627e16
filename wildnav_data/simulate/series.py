"""The walks that a seed and a length stand for."""

import math

import numpy as np

from wildnav_data.errors import UsageError
from wildnav_data.platforms import Platform
from wildnav_data.simulate.spec import WalkSpec
from wildnav_data.simulate.world.street import random_stream

LONGEST_WALK_S = 120
FEWEST_MINUTES, MOST_MINUTES = 0.01, 60_000
CITY = "simulated"


def walk_series(minutes: float, seed: int, platform: Platform, whims: bool = False) -> dict[str, WalkSpec]:
    """Walks of equal length, by name, each in a town of its own. Whims are stops and turns with no visible cause."""
    if not FEWEST_MINUTES <= minutes <= MOST_MINUTES:
        raise UsageError(f"Cannot simulate {minutes} minutes. Ask for {FEWEST_MINUTES} to {MOST_MINUTES}.")
    fps, count = WalkSpec(seed).fps, math.ceil(minutes * 60 / LONGEST_WALK_S)
    lengths_s = np.diff(np.linspace(0, minutes * 60 * fps, count + 1).round()) / fps
    # Each platform has its own towns, or a robot would be tested where a walker with the same seed was trained.
    towns = random_stream(seed, "videos" if platform == "walk" else platform).integers(2**62, size=count)
    return {
        f"{platform}-{seed}-{index:03}": WalkSpec(int(towns[index]), float(lengths_s[index]), platform, stops=whims)
        for index in range(count)
    }
