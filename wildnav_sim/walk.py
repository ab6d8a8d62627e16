"""One seeded town and a camera that is carried through it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from wildnav_data.perceive.objects import Detection
from wildnav_format.camera import Camera
from wildnav_sim.carrier.gait import Gait
from wildnav_sim.carrier.steering import Path, follow
from wildnav_sim.render.view import View
from wildnav_sim.scene import Scene, drawn
from wildnav_sim.spec import WalkSpec
from wildnav_sim.world.crowd import STATURE_M, STATURE_SPREAD_M
from wildnav_sim.world.street import random_stream
from wildnav_sim.world.town import Town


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
        town, legs, mount, cruise_mps = Scene.generate(spec)
        path = follow(legs, town, spec, cruise_mps)
        stature_m = spec.stature_m or random_stream(spec.seed, "stature").normal(STATURE_M, STATURE_SPREAD_M)
        gait = Gait(path, spec, stature_m, drawn(spec, "shake_deg"))
        return cls(spec, town, path, gait, mount, cruise_mps, stature_m)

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
