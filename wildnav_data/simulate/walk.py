"""One seeded town and a camera that is carried through it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from wildnav_data.perceive.objects import Detection
from wildnav_data.reconstruct.camera import Camera, Lens
from wildnav_data.simulate.carrier.gait import Gait
from wildnav_data.simulate.carrier.route import pavement_route, road_route
from wildnav_data.simulate.carrier.steering import Path, follow
from wildnav_data.simulate.render.view import View
from wildnav_data.simulate.spec import WalkSpec
from wildnav_data.simulate.world.crowd import STATURE_M, STATURE_SPREAD_M, Crowd
from wildnav_data.simulate.world.street import BLOCK_PITCH_M, Street, random_stream
from wildnav_data.simulate.world.town import Town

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


class Truth(NamedTuple):
    """The camera's own pose, gait included, in the town's axes. Yaw is unwrapped."""

    t: np.ndarray
    x: np.ndarray
    y: np.ndarray
    yaw: np.ndarray


@dataclass(frozen=True, slots=True)
class Walk:
    spec: WalkSpec
    town: Town
    path: Path
    gait: Gait
    mount: Camera
    """The camera at rest."""
    cruise_mps: float
    stature_m: float

    @classmethod
    def generate(cls, spec: WalkSpec) -> "Walk":
        def value(name: str) -> float:
            given = getattr(spec, name)
            return random_stream(spec.seed, name).uniform(*ORDINARY[name][spec.platform]) if given is None else given

        drives, cruise_mps = spec.platform == "drive", value("speed_mps")
        street = Street(spec.seed, (4.0 if drives else 7.0) * spec.turns, value("obstacles_per_100m"))
        # Cutting corners makes headway along a route quicker than the carrier's speed.
        length_m = 1.5 * cruise_mps * spec.duration_s + 3 * BLOCK_PITCH_M
        if drives:
            route = road_route(street, length_m, spec.turns)
        else:
            route = pavement_route(street, length_m, spec.turns, turns_back=spec.turns and spec.stops)
        crowd_mps = min(max(cruise_mps, 0.8), 1.7) if spec.platform == "walk" else 1.3
        town = Town(street, Crowd(street, value("people_per_100m"), spec.along_share, route.flow, crowd_mps))
        path = follow(route.legs, town, spec, cruise_mps)
        stature_m = spec.stature_m or random_stream(spec.seed, "stature").normal(STATURE_M, STATURE_SPREAD_M)
        lens = Lens.from_fov(spec.width / spec.height, value("fov_deg"), spec.distortion)
        mount = Camera(
            lens, value("camera_height_m"), math.radians(value("pitch_deg")), math.radians(value("roll_deg"))
        )
        return cls(spec, town, path, Gait(path, spec, stature_m, value("shake_deg")), mount, cruise_mps, stature_m)

    @property
    def frame_times(self) -> np.ndarray:
        return np.arange(max(round(self.spec.duration_s * self.spec.fps), 1)) / self.spec.fps

    def frames(self) -> Iterator[np.ndarray]:
        return map(self.render, self.frame_times)

    def render(self, t: float) -> np.ndarray:
        return self._view(t).picture()

    def boxes(self, t: float) -> list[Detection]:
        return self._view(t).boxes()

    def truth(self, times: ArrayLike) -> Truth:
        return self._pose(np.asarray(times, dtype=float))[0]

    def camera(self, t: float) -> Camera:
        return self._moment(t)[1]

    def _pose(self, t: np.ndarray) -> tuple[Truth, tuple[np.ndarray, ...]]:
        x, y, heading = (np.interp(t, self.path.t, values) for values in (self.path.x, self.path.y, self.path.heading))
        up_m, left_m, pitch, roll, yaw = self.gait.offsets(t)
        return Truth(t, x - left_m * np.sin(heading), y + left_m * np.cos(heading), heading + yaw), (up_m, pitch, roll)

    def _moment(self, t: float) -> tuple[Truth, Camera]:
        truth, offsets = self._pose(np.asarray(t, dtype=float))
        at_rest = self.mount.height_m, self.mount.pitch_rad, self.mount.roll_rad
        return truth, Camera(self.mount.lens, *np.add(at_rest, offsets).tolist())

    def _view(self, t: float) -> View:
        truth, camera = self._moment(t)
        x, y, yaw = float(truth.x), float(truth.y), float(truth.yaw)
        return View(self.town.around(x, y, float(t)), x, y, yaw, camera, self.spec.width, self.spec.height)
