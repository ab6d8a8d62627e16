"""The speeds and lengths at which labels change, for each platform."""

from dataclasses import dataclass

from wildnav_format.platforms import Platform


@dataclass(frozen=True, slots=True)
class Thresholds:
    standing_mps: float
    """Slower than this over two seconds is standing."""
    speed_change_mps: float
    """The least change that counts as slowing down or speeding up."""
    in_place_m: float
    """Staying this close to a spot is not going anywhere."""
    baseline_m: float
    """The length of path that it takes to tell a direction from sway."""
    sidestep_m: float
    arrival_m: float
    crossing_m: float
    """A signal or sign farther off than this belongs to a later crossing."""


THRESHOLDS: dict[Platform, Thresholds] = {
    "walk": Thresholds(
        standing_mps=0.25,
        speed_change_mps=0.35,
        in_place_m=0.75,
        baseline_m=1.5,
        sidestep_m=0.6,
        arrival_m=1.0,
        crossing_m=30.0,
    ),
    "robot": Thresholds(
        standing_mps=0.15,
        speed_change_mps=0.25,
        in_place_m=0.5,
        baseline_m=1.2,
        sidestep_m=0.5,
        arrival_m=1.0,
        crossing_m=30.0,
    ),
    "drive": Thresholds(
        standing_mps=0.5,
        speed_change_mps=1.5,
        in_place_m=1.5,
        baseline_m=3.0,
        sidestep_m=2.0,
        arrival_m=3.0,
        crossing_m=60.0,
    ),
}
