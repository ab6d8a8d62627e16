"""How a camera moves on top of the body's path: the walk's bob, sway and wobble, shake, and glances."""

import math

import numpy as np

from wildnav_sim.carrier.handling import STEP_S
from wildnav_sim.carrier.steering import Path, smooth_step
from wildnav_sim.spec import LookAside, WalkSpec
from wildnav_sim.world.crowd import STATURE_M
from wildnav_sim.world.street import random_stream

WALK_RATIO = 0.0063
"""Step length in metres over steps a minute. It hardly depends on speed."""
WALK_RATIO_SPREAD = 0.08
USUAL_MPS = 1.3
PAN_S = 0.8


class Gait:
    def __init__(self, path: Path, spec: WalkSpec, stature_m: float, shake_deg: float) -> None:
        rng = random_stream(spec.seed, "gait")
        # Between bodies of one shape, step length goes with stature and cadence with its inverse root.
        self.walk_ratio = WALK_RATIO * (stature_m / STATURE_M) ** 1.5 * rng.normal(1, WALK_RATIO_SPREAD)
        self._t, self._speed_mps = path.t, np.abs(path.speed_mps)
        unevenness = 1 + 0.015 * _Tremor(rng, 0.03, 0.4).at(path.t)
        steps_per_s = np.sqrt(self._speed_mps / (60 * self.walk_ratio)) * unevenness
        self._steps = rng.uniform(0, 2) + np.cumsum(steps_per_s) * STEP_S
        self._strength = spec.gait if spec.platform == "walk" else 0.0
        self._bob_m, self._sway_m = rng.uniform(0.02, 0.05) / 2, rng.uniform(0.025, 0.05) / 2
        self._wobble_rad, self._wobble_phases = np.radians(rng.uniform(0.2, 0.7, 3)), rng.uniform(0, math.tau, 3)
        self._shake_rad, self._shakes = math.radians(shake_deg), [_Tremor(rng, 0.5, 6) for _ in range(3)]
        self._gaze = _Tremor(rng, 0.03, 0.25)
        self._glances = [event for event in spec.script if isinstance(event, LookAside)]

    def offsets(self, t: np.ndarray) -> tuple[np.ndarray, ...]:
        """Up and left in metres; pitch, roll and yaw in radians."""
        speed_mps, stride = np.interp(t, self._t, self._speed_mps), np.pi * np.interp(t, self._t, self._steps)
        vigour = self._strength * np.tanh(speed_mps / USUAL_MPS) / math.tanh(1)
        pitch, roll, yaw = (
            vigour * wobble * np.sin(per_stride * stride + phase) + self._shake_rad * shake.at(t)
            for wobble, phase, per_stride, shake in zip(
                self._wobble_rad, self._wobble_phases, (2, 1, 1), self._shakes, strict=True
            )
        )
        yaw += vigour * math.radians(1.5) * self._gaze.at(t)
        for glance in self._glances:
            from_end_s = np.minimum(t - glance.at_s, glance.at_s + glance.duration_s - t)
            yaw += math.radians(glance.angle_deg) * smooth_step(from_end_s / min(PAN_S, glance.duration_s / 2))
        return vigour * self._bob_m * np.cos(2 * stride), vigour * self._sway_m * np.cos(stride), pitch, roll, yaw


class _Tremor:
    """Smooth noise of unit variance, with equal power in each octave of a band."""

    WAVES = 16

    def __init__(self, rng: np.random.Generator, low_hz: float, high_hz: float) -> None:
        self._rates = math.tau * low_hz * (high_hz / low_hz) ** rng.random(self.WAVES)
        self._phases = rng.uniform(0, math.tau, self.WAVES)

    def at(self, t: np.ndarray) -> np.ndarray:
        return np.sin(t[..., None] * self._rates + self._phases).sum(axis=-1) * math.sqrt(2 / self.WAVES)
