"""One walk: a seeded town, a route through it, and a camera that moves with the agent's gait."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from wildnav_format.camera import Camera, Lens
from wildnav_format.objects import Detection
from wildnav_sim.agent import STEP_S, Path, follow, smooth_step
from wildnav_sim.render.raster import View
from wildnav_sim.route import Leg, pavement_route, road_route
from wildnav_sim.spec import LookAside, WalkSpec, random_stream
from wildnav_sim.town import BLOCK_PITCH_M, STATURE_M, STATURE_SPREAD_M, Crowd, Street, Town

DEFAULT_RANGES: dict[str, dict[str, tuple[float, float]]] = {
    "fov_deg": {"walk": (60, 90), "robot": (65, 100), "drive": (60, 90)},
    "camera_height_m": {"walk": (1.3, 1.75), "robot": (0.35, 0.7), "drive": (1.3, 1.7)},
    "pitch_deg": {"walk": (-1, 8), "robot": (-2, 4), "drive": (-1, 4)},
    "roll_deg": {"walk": (-1.5, 1.5), "robot": (-0.5, 0.5), "drive": (-0.5, 0.5)},
    "speed_mps": {"walk": (1.1, 1.5), "robot": (0.85, 1.15), "drive": (8, 12)},
    "shake_deg": {"walk": (0.02, 0.12), "robot": (0.02, 0.1), "drive": (0.01, 0.05)},
    "people_per_100m": {"walk": (6, 22), "robot": (6, 22), "drive": (6, 22)},
    "obstacles_per_100m": {"walk": (2, 6), "robot": (2, 6), "drive": (2, 6)},
}
"""Where a WalkSpec leaves a value as None, it is sampled from these."""

WALK_RATIO = 0.0063
"""Step length in metres over steps a minute. It hardly depends on speed."""
WALK_RATIO_SPREAD = 0.08
USUAL_MPS = 1.3
PAN_S = 0.8


def sampled(spec: WalkSpec, name: str) -> float:
    given = getattr(spec, name)
    return random_stream(spec.seed, name).uniform(*DEFAULT_RANGES[name][spec.platform]) if given is None else given


class Scene(NamedTuple):
    """The town, route and camera of a WalkSpec, before anyone moves."""

    town: Town
    legs: list[Leg]
    mount: Camera
    cruise_mps: float

    @classmethod
    def generate(cls, spec: WalkSpec) -> "Scene":
        drives, cruise_mps = spec.platform == "drive", sampled(spec, "speed_mps")
        street = Street(spec.seed, (4.0 if drives else 7.0) * spec.turns, sampled(spec, "obstacles_per_100m"))
        # Cutting corners makes headway along a route quicker than the agent's speed.
        length_m = 1.5 * cruise_mps * spec.duration_s + 3 * BLOCK_PITCH_M
        if drives:
            route = road_route(street, length_m, spec.turns)
        else:
            route = pavement_route(street, length_m, spec.turns, turns_back=spec.turns and spec.stops)
        crowd_mps = min(max(cruise_mps, 0.8), 1.7) if spec.platform == "walk" else 1.3
        town = Town(street, Crowd(street, sampled(spec, "people_per_100m"), spec.along_share, route.flow, crowd_mps))
        lens = Lens.from_fov(spec.width / spec.height, sampled(spec, "fov_deg"), spec.distortion)
        pitch_rad, roll_rad = (math.radians(sampled(spec, name)) for name in ("pitch_deg", "roll_deg"))
        return cls(town, route.legs, Camera(lens, sampled(spec, "camera_height_m"), pitch_rad, roll_rad), cruise_mps)


class Gait:
    """The camera's motion on top of the body's path: bob, sway and wobble, shake, and looking aside."""

    def __init__(self, path: Path, spec: WalkSpec, stature_m: float, shake_deg: float) -> None:
        rng = random_stream(spec.seed, "gait")
        # Between bodies of one shape, step length goes with stature and cadence with its inverse root.
        self.walk_ratio = WALK_RATIO * (stature_m / STATURE_M) ** 1.5 * rng.normal(1, WALK_RATIO_SPREAD)
        self._t, self._speed_mps = path.t, np.abs(path.speed_mps)
        unevenness = 1 + 0.015 * _BandNoise(rng, 0.03, 0.4).at(path.t)
        steps_per_s = np.sqrt(self._speed_mps / (60 * self.walk_ratio)) * unevenness
        self._steps = rng.uniform(0, 2) + np.cumsum(steps_per_s) * STEP_S
        self._strength = spec.gait if spec.platform == "walk" else 0.0
        self._bob_m, self._sway_m = rng.uniform(0.02, 0.05) / 2, rng.uniform(0.025, 0.05) / 2
        self._wobble_rad, self._wobble_phases = np.radians(rng.uniform(0.2, 0.7, 3)), rng.uniform(0, math.tau, 3)
        self._shake_rad, self._shakes = math.radians(shake_deg), [_BandNoise(rng, 0.5, 6) for _ in range(3)]
        self._gaze = _BandNoise(rng, 0.03, 0.25)
        self._glances = [event for event in spec.script if isinstance(event, LookAside)]

    def offsets(self, t: np.ndarray) -> tuple[np.ndarray, ...]:
        """Up and left in metres; pitch, roll and yaw in radians."""
        speed_mps, stride = np.interp(t, self._t, self._speed_mps), np.pi * np.interp(t, self._t, self._steps)
        amplitude = self._strength * np.tanh(speed_mps / USUAL_MPS) / math.tanh(1)
        pitch, roll, yaw = (
            amplitude * wobble * np.sin(per_stride * stride + phase) + self._shake_rad * shake.at(t)
            for wobble, phase, per_stride, shake in zip(
                self._wobble_rad, self._wobble_phases, (2, 1, 1), self._shakes, strict=True
            )
        )
        yaw += amplitude * math.radians(1.5) * self._gaze.at(t)
        for glance in self._glances:
            from_end_s = np.minimum(t - glance.at_s, glance.at_s + glance.duration_s - t)
            yaw += math.radians(glance.angle_deg) * smooth_step(from_end_s / min(PAN_S, glance.duration_s / 2))
        return amplitude * self._bob_m * np.cos(2 * stride), amplitude * self._sway_m * np.cos(stride), pitch, roll, yaw


class _BandNoise:
    """Smooth noise of unit variance, with equal power in each octave of a band."""

    WAVES = 16

    def __init__(self, rng: np.random.Generator, low_hz: float, high_hz: float) -> None:
        self._rates = math.tau * low_hz * (high_hz / low_hz) ** rng.random(self.WAVES)
        self._phases = rng.uniform(0, math.tau, self.WAVES)

    def at(self, t: np.ndarray) -> np.ndarray:
        return np.sin(t[..., None] * self._rates + self._phases).sum(axis=-1) * math.sqrt(2 / self.WAVES)


class GroundTruth(NamedTuple):
    """The camera's own pose, gait included, in the town's axes. Yaw is unwrapped."""

    t: np.ndarray
    x: np.ndarray
    y: np.ndarray
    yaw: np.ndarray


class TrueObject(NamedTuple):
    """In the axes of the camera's ground, as x + iy."""

    detection: Detection
    identity: bytes
    position_m: complex
    velocity_mps: complex


@dataclass(frozen=True, slots=True)
class Walk:
    """A simulated walk, which gives the frame, the boxes and the true pose at any time."""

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
        gait = Gait(path, spec, stature_m, sampled(spec, "shake_deg"))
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

    def objects(self, t: float) -> list[TrueObject]:
        """What each of `boxes` shows."""
        _, x, y, yaw = map(float, self.truth(t))
        now, before = (self.town.around(x, y, when).props for when in (t, t - STEP_S))
        here, there = ((props["x"] - x + 1j * (props["y"] - y)) * np.exp(-1j * yaw) for props in (now, before))
        return [
            # Nothing else has the same size and colours.
            TrueObject(
                box, now["scale"][i].tobytes() + now["paints"][i].tobytes(), here[i], (here[i] - there[i]) / STEP_S
            )
            for i, box in self._view(t).boxes_by_prop().items()
        ]

    def truth(self, times: ArrayLike) -> GroundTruth:
        return self._pose(np.asarray(times, dtype=float))[0]

    def camera(self, t: float) -> Camera:
        return self._pose_and_camera(t)[1]

    def _pose(self, t: np.ndarray) -> tuple[GroundTruth, tuple[np.ndarray, ...]]:
        x, y, heading = (np.interp(t, self.path.t, values) for values in (self.path.x, self.path.y, self.path.heading))
        up_m, left_m, pitch, roll, yaw = self.gait.offsets(t)
        truth = GroundTruth(t, x - left_m * np.sin(heading), y + left_m * np.cos(heading), heading + yaw)
        return truth, (up_m, pitch, roll)

    def _pose_and_camera(self, t: float) -> tuple[GroundTruth, Camera]:
        truth, offsets = self._pose(np.asarray(t, dtype=float))
        mounted = self.mount.height_m, self.mount.pitch_rad, self.mount.roll_rad
        return truth, Camera(self.mount.lens, *np.add(mounted, offsets).tolist())

    def _view(self, t: float) -> View:
        truth, camera = self._pose_and_camera(t)
        x, y, yaw = float(truth.x), float(truth.y), float(truth.yaw)
        return View(self.town.around(x, y, float(t)), x, y, yaw, camera, self.spec.width, self.spec.height)
