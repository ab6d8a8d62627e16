"""How quickly each platform can change its speed and heading."""

from dataclasses import dataclass

from wildnav_format.platforms import Platform
from wildnav_sim.carrier.dodging import SETTLING_M

STEP_S = 0.05
SPEED_LAG_S, TURN_LAG_S = 0.25, 0.15


@dataclass(frozen=True, slots=True)
class Handling:
    acceleration_mps2: float
    turn_rate_rad_s: float
    cornering_mps2: float
    aim_m: float
    """How far ahead on its line the carrier steers for."""
    corner_cut_m: tuple[float, float]
    """How far before a right angle it starts to turn: late makes a sharp turn, early a gentle one."""

    def next_speed(self, speed_mps: float, wanted_mps: float) -> float:
        return speed_mps + _limited((wanted_mps - speed_mps) / SPEED_LAG_S, self.acceleration_mps2) * STEP_S

    def next_turn_rate(self, rate_rad_s: float, wanted_rad_s: float, share: float = 1) -> float:
        """`share` of the greatest rate is to be had."""
        return rate_rad_s + (_limited(wanted_rad_s, self.turn_rate_rad_s * share) - rate_rad_s) * STEP_S / TURN_LAG_S


HANDLING: dict[Platform, Handling] = {
    "walk": Handling(1.0, 1.3, 2.5, SETTLING_M, (1.0, 2.4)),
    "robot": Handling(0.7, 1.0, 1.5, SETTLING_M, (1.0, 2.4)),
    "drive": Handling(2.5, 0.9, 3.0, 5.0, (8.0, 9.0)),
}


def _limited(value: float, most: float) -> float:
    return min(max(value, -most), most)
