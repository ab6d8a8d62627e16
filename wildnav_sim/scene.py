"""What a WalkSpec stands for before anyone sets out: a town, a route through it, and a camera."""

import math
from typing import NamedTuple

from wildnav_format.camera import Camera, Lens
from wildnav_sim.carrier.route import Leg, pavement_route, road_route
from wildnav_sim.spec import WalkSpec
from wildnav_sim.world.crowd import Crowd
from wildnav_sim.world.street import BLOCK_PITCH_M, Street, random_stream
from wildnav_sim.world.town import Town

ORDINARY: dict[str, dict[str, tuple[float, float]]] = {
    "fov_deg": {"walk": (60, 90), "robot": (65, 100), "drive": (60, 90)},
    "camera_height_m": {"walk": (1.3, 1.75), "robot": (0.35, 0.7), "drive": (1.3, 1.7)},
    "pitch_deg": {"walk": (-1, 8), "robot": (-2, 4), "drive": (-1, 4)},
    "roll_deg": {"walk": (-1.5, 1.5), "robot": (-0.5, 0.5), "drive": (-0.5, 0.5)},
    "speed_mps": {"walk": (1.1, 1.5), "robot": (0.85, 1.15), "drive": (8, 12)},
    "shake_deg": {"walk": (0.02, 0.12), "robot": (0.02, 0.1), "drive": (0.01, 0.05)},
    "people_per_100m": {"walk": (6, 22), "robot": (6, 22), "drive": (6, 22)},
    "obstacles_per_100m": {"walk": (2, 6), "robot": (2, 6), "drive": (2, 6)},
}
"""The ranges from which values are drawn that a WalkSpec leaves open."""


def drawn(spec: WalkSpec, name: str) -> float:
    given = getattr(spec, name)
    return random_stream(spec.seed, name).uniform(*ORDINARY[name][spec.platform]) if given is None else given


class Scene(NamedTuple):
    town: Town
    legs: list[Leg]
    mount: Camera
    cruise_mps: float

    @classmethod
    def generate(cls, spec: WalkSpec) -> "Scene":
        drives, cruise_mps = spec.platform == "drive", drawn(spec, "speed_mps")
        street = Street(spec.seed, (4.0 if drives else 7.0) * spec.turns, drawn(spec, "obstacles_per_100m"))
        # Cutting corners makes headway along a route quicker than the carrier's speed.
        length_m = 1.5 * cruise_mps * spec.duration_s + 3 * BLOCK_PITCH_M
        if drives:
            route = road_route(street, length_m, spec.turns)
        else:
            route = pavement_route(street, length_m, spec.turns, turns_back=spec.turns and spec.stops)
        crowd_mps = min(max(cruise_mps, 0.8), 1.7) if spec.platform == "walk" else 1.3
        town = Town(street, Crowd(street, drawn(spec, "people_per_100m"), spec.along_share, route.flow, crowd_mps))
        lens = Lens.from_fov(spec.width / spec.height, drawn(spec, "fov_deg"), spec.distortion)
        pitch_rad, roll_rad = (math.radians(drawn(spec, name)) for name in ("pitch_deg", "roll_deg"))
        return cls(town, route.legs, Camera(lens, drawn(spec, "camera_height_m"), pitch_rad, roll_rad), cruise_mps)
