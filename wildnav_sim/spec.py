"""What to simulate: the specification of one walk, and the series of walks that a seed and a length give."""

import math
import zlib
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Literal, get_args

import numpy as np

from wildnav_format.errors import UsageError
from wildnav_format.vocabulary import Platform

MAX_WALK_S = 120
MIN_MINUTES, MAX_MINUTES = 0.01, 60_000
CITY = "simulated"
WalkStyle = Literal["steady", "whims", "recoveries"]
"""`whims` adds stops and turns with no visible cause. `recoveries` adds perturbations, for closed-loop training."""
BUSY_PEOPLE_PER_100M, BUSY_OBSTACLES_PER_100M = (6, 50), (4, 12)


@dataclass(frozen=True, slots=True)
class Event:
    at_s: float
    duration_s: float


@dataclass(frozen=True, slots=True)
class Wait(Event):
    """Stand still. Braking comes before `at_s`."""


@dataclass(frozen=True, slots=True)
class TurnOnSpot(Event):
    """Stand still and turn, to the left if positive. Afterwards the agent turns back to its route."""

    angle_deg: float


@dataclass(frozen=True, slots=True)
class LookAside(Event):
    """Walk on with the camera panned, to the left if positive. Panning there and back is part of the duration."""

    angle_deg: float


@dataclass(frozen=True, slots=True)
class WalkBackwards(Event):
    """Back along the route, with the camera still facing forward."""


LIMITS = {
    "seed": (0, 2**63),
    "duration_s": (0.1, 4 * 3600),
    "fov_deg": (20, 150),
    "camera_height_m": (0.1, 3),
    "width": (16, 7680),
    "height": (16, 7680),
    "fps": (1, 240),
    "pitch_deg": (-89, 89),
    "roll_deg": (-180, 180),
    "distortion": (-0.6, 0.3),
    "speed_mps": (0.2, 20),
    "people_per_100m": (0, 100),
    "along_share": (0, 1),
    "obstacles_per_100m": (0, 15),
    "shake_deg": (0, 10),
    "gait": (0, 3),
    "stature_m": (1, 2.2),
}


@dataclass(frozen=True, slots=True)
class WalkSpec:
    """One walk. Values left as None are sampled from the seed. Stored walks are identified by these field names."""

    seed: int = 0
    duration_s: float = 30.0
    platform: Platform = "walk"
    fov_deg: float | None = None
    camera_height_m: float | None = None
    width: int = 640
    height: int = 360
    fps: float = 30.0
    pitch_deg: float | None = None
    roll_deg: float | None = None
    distortion: float = 0.0
    speed_mps: float | None = None
    """The cruising speed."""
    people_per_100m: float | None = None
    """Of each pavement."""
    along_share: float = 0.5
    """The share of the people on the agent's pavement who go its way."""
    obstacles_per_100m: float | None = None
    """In the middle of each pavement, where they have to be stepped around."""
    shake_deg: float | None = None
    """The standard deviation of random rotation about each axis."""
    gait: float = 1.0
    """Multiplies bob, sway and wobble; 0 is a gimbal."""
    stature_m: float | None = None
    turns: bool = True
    """False gives one straight street."""
    stops: bool = True
    """False leaves out unscripted stops, changes of pace and turning back."""
    tidy: bool = False
    """Keep to the middle of the pavement, take all corners alike, and pass on the right where that is free."""
    lapses: bool = False
    """Perturb the path: veer off every few seconds, and come back."""
    script: tuple[Event, ...] = ()

    def __post_init__(self) -> None:
        if self.platform not in get_args(Platform):
            raise UsageError(f"There is no platform {self.platform!r}. Use one of: {', '.join(get_args(Platform))}.")
        if self.platform == "drive" and (self.tidy or self.lapses):
            raise UsageError("Recoveries are for the pavement. Choose the platform walk or robot.")
        for name, (low, high) in LIMITS.items():
            value = getattr(self, name)
            if value is not None and not low <= value <= high:
                raise UsageError(f"Cannot simulate {name} = {value}. Give a value from {low} to {high}.")
        for event in self.script:
            if not (0 <= event.at_s < self.duration_s and event.duration_s > 0):
                raise UsageError(f"{event} must start within the walk's {self.duration_s} s and last some time.")
        moves = sorted((event for event in self.script if not isinstance(event, LookAside)), key=lambda e: e.at_s)
        for first, second in pairwise(moves):
            if first.at_s + first.duration_s > second.at_s:
                raise UsageError(f"{first} and {second} overlap. Let one end before the other starts.")


def random_stream(seed: int, purpose: str, index: tuple[int, int] = (0, 0)) -> np.random.Generator:
    """An independent generator for each purpose and block, so that changing one thing changes no other.

    `purpose` is part of the seed: renaming one changes every stored walk and frozen scenario.
    """
    return np.random.default_rng([zlib.crc32(purpose.encode()), index[0] % 2**32, index[1] % 2**32, seed])


def walk_series(minutes: float, seed: int, platform: Platform, style: WalkStyle = "steady") -> dict[str, WalkSpec]:
    """Walks of equal length, by name, each in a town of its own."""
    if not MIN_MINUTES <= minutes <= MAX_MINUTES:
        raise UsageError(f"Cannot simulate {minutes} minutes. Ask for {MIN_MINUTES} to {MAX_MINUTES}.")
    fps, count = WalkSpec(seed).fps, math.ceil(minutes * 60 / MAX_WALK_S)
    lengths_s = np.diff(np.linspace(0, minutes * 60 * fps, count + 1).round()) / fps
    # Each platform has its own towns, or a robot would be tested where a walker with the same seed was trained.
    towns = random_stream(seed, "videos" if platform == "walk" else platform).integers(2**62, size=count)
    return {
        f"{platform}-{seed}-{index:03}": _spec(int(towns[index]), float(lengths_s[index]), platform, style)
        for index in range(count)
    }


def _spec(town: int, duration_s: float, platform: Platform, style: WalkStyle) -> WalkSpec:
    spec = WalkSpec(town, duration_s, platform, stops=style == "whims")
    if style != "recoveries":
        return spec
    # In busier streets a minute shows more encounters.
    rng = random_stream(town, "busy")
    people, obstacles = rng.uniform(*BUSY_PEOPLE_PER_100M), rng.uniform(*BUSY_OBSTACLES_PER_100M)
    return replace(spec, tidy=True, lapses=True, people_per_100m=people, obstacles_per_100m=obstacles)
