"""A video's path in metres, and how sure it is."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from wildnav_format.camera import Camera, Lens

ScaleSource = Literal["given", "pedestrians", "gait", "gps", "model", "assumed"]
HALVING_ERROR = 0.15
NINE_IN_TEN = 1.645
"""Standard deviations."""
CLEAR_DIFFERENCE = 0.3
"""How far two log heights must differ, beyond three times their error, to contradict each other."""


def confidence_of(relative_error: np.ndarray) -> np.ndarray:
    """1 for no expected error, halving with every `HALVING_ERROR`."""
    return 0.5 ** (relative_error / HALVING_ERROR)


def relative_error_of(confidence: np.ndarray) -> np.ndarray:
    return HALVING_ERROR * np.log2(1 / np.clip(confidence, 1e-9, 1))


@dataclass(frozen=True, slots=True)
class Height:
    metres: float
    error: float
    """The standard deviation of its logarithm."""
    source: ScaleSource
    distance_share: float = 0.0
    """How much of it comes from cues that measure the distance travelled, rather than the height itself."""

    def deviations_from(self, other: "Height") -> float:
        return abs(math.log(self.metres / other.metres)) / math.hypot(self.error, other.error)

    def contradicts(self, other: "Height") -> bool:
        return abs(math.log(self.metres / other.metres)) > max(
            CLEAR_DIFFERENCE, 3 * math.hypot(self.error, other.error)
        )


@dataclass(frozen=True, slots=True)
class Pose:
    x: float
    y: float
    yaw: float
    camera: Camera
    confidence: float


@dataclass(frozen=True, slots=True)
class Segment:
    """A run of unbroken tracking, sampled at the tracking rate. It starts at the origin, facing along x."""

    t: np.ndarray
    x: np.ndarray
    y: np.ndarray
    yaw: np.ndarray
    """Unwrapped, so that it can be interpolated."""
    pitch_rad: np.ndarray
    roll_rad: np.ndarray
    confidence: np.ndarray
    lens: Lens
    camera_height_m: float
    scale_source: ScaleSource

    def pose_at(self, t: float) -> Pose:
        x, y, yaw, pitch, roll, confidence = (
            float(np.interp(t, self.t, values))
            for values in (self.x, self.y, self.yaw, self.pitch_rad, self.roll_rad, self.confidence)
        )
        return Pose(x, y, yaw, Camera(self.lens, self.camera_height_m, pitch, roll), confidence)
