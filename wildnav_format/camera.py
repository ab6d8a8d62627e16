"""The camera model that ties an image to the ground.

Camera axes are x right, y down, z forward. Ground axes are x forward, y left, z up, with the origin under the
camera. Image positions are fractions of the width and height, so that the model holds at any resolution.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True, slots=True)
class Lens:
    """A pinhole with one radial term. Lengths are in half-diagonals of the image, from its centre."""

    aspect: float
    """Width over height."""
    focal: float
    distortion: float = 0.0
    """The division model: an image point p lies on the ray of p / (1 + distortion * |p|^2). Barrel is negative."""
    centre_x: float = 0.0
    centre_y: float = 0.0
    """Where the optical axis meets the image, which cropping moves."""

    @classmethod
    def from_parameters(cls, aspect: float, parameters: np.ndarray) -> "Lens":
        return cls(aspect, math.exp(parameters[0]), *map(float, parameters[1:]))

    @property
    def parameters(self) -> np.ndarray:
        """In the form in which they are estimated."""
        return np.array([math.log(self.focal), self.distortion, self.centre_x, self.centre_y])

    @classmethod
    def from_fov(cls, aspect: float, fov_deg: float, distortion: float = 0.0) -> "Lens":
        edge = aspect / math.hypot(aspect, 1)
        return cls(aspect, edge / (1 + distortion * edge**2) / math.tan(math.radians(fov_deg) / 2), distortion)

    @property
    def extent(self) -> np.ndarray:
        """The image's width and height."""
        return 2 * np.array([self.aspect, 1.0]) / math.hypot(self.aspect, 1)

    @property
    def fov_deg(self) -> float:
        """Horizontal, from edge to edge."""
        left, right = np.arctan(self.rays(np.array([[0.0, 0.5], [1.0, 0.5]]))[:, 0])
        return math.degrees(right - left)

    def rays(self, positions: np.ndarray) -> np.ndarray:
        """Image positions (..., 2) to camera directions (..., 3) with z = 1."""
        return self.centred_rays((positions - 0.5) * self.extent)

    def centred_rays(self, centred: np.ndarray) -> np.ndarray:
        """The same for points in half-diagonals from the centre."""
        centred = centred - np.array([self.centre_x, self.centre_y])
        flat = centred / (self.focal * (1 + self.distortion * (centred**2).sum(-1, keepdims=True)))
        return np.concatenate([flat, np.ones_like(flat[..., :1])], axis=-1)

    def project(self, points: np.ndarray) -> np.ndarray:
        """Camera points (..., 3) to image positions (..., 2); NaN for those that the lens cannot see."""
        with np.errstate(invalid="ignore"):
            flat = self.focal * points[..., :2] / np.where(points[..., 2:] > 0, points[..., 2:], np.nan)
            centred = 2 * flat / (1 + np.sqrt(1 - 4 * self.distortion * (flat**2).sum(-1, keepdims=True)))
        return (centred + np.array([self.centre_x, self.centre_y])) / self.extent + 0.5


@dataclass(frozen=True, slots=True)
class Camera:
    """A lens above the ground at one moment."""

    lens: Lens
    height_m: float
    pitch_rad: float = 0.0
    """Positive looks down."""
    roll_rad: float = 0.0
    """Positive lowers the image's right side."""

    @property
    def ground_from_camera(self) -> np.ndarray:
        forward = np.array([math.cos(self.pitch_rad), 0.0, -math.sin(self.pitch_rad)])
        level_right = np.array([0.0, -1.0, 0.0])
        level_down = np.array([-math.sin(self.pitch_rad), 0.0, -math.cos(self.pitch_rad)])
        cos, sin = math.cos(self.roll_rad), math.sin(self.roll_rad)
        return np.stack([cos * level_right + sin * level_down, cos * level_down - sin * level_right, forward], axis=1)

    def directions(self, positions: np.ndarray) -> np.ndarray:
        """Image positions (..., 2) to directions (..., 3) in ground axes."""
        return self.lens.rays(positions) @ self.ground_from_camera.T

    def ground_points(self, positions: np.ndarray) -> np.ndarray:
        """Image positions (..., 2) to metres on the ground (..., 2); NaN at and above the horizon."""
        directions = self.directions(positions)
        return directions[..., :2] * self.height_m / np.where(directions[..., 2:] < 0, -directions[..., 2:], np.nan)

    def project(self, points_m: np.ndarray) -> np.ndarray:
        """Metres on the ground (..., 2) to image positions (..., 2); NaN behind the camera."""
        below = np.full_like(points_m[..., :1], -self.height_m, dtype=float)
        return self.lens.project(np.concatenate([points_m, below], axis=-1) @ self.ground_from_camera)


def camera_columns(camera: Camera, width: int, height: int) -> dict[str, Any]:
    """The camera's columns in a row of the frames table, for an image of that size."""
    half_diagonal_px = math.hypot(width, height) / 2
    return {
        "width_px": width,
        "height_px": height,
        "focal_px": camera.lens.focal * half_diagonal_px,
        "distortion": camera.lens.distortion,
        "center_x_px": width / 2 + camera.lens.centre_x * half_diagonal_px,
        "center_y_px": height / 2 + camera.lens.centre_y * half_diagonal_px,
        "camera_height_m": camera.height_m,
        "pitch_rad": camera.pitch_rad,
        "roll_rad": camera.roll_rad,
    }


def camera_of(frame: dict[str, Any]) -> Camera:
    """The camera in a row of the frames table."""
    width, height = frame["width_px"], frame["height_px"]
    pixel = 2 / math.hypot(width, height)
    centre = pixel * (frame["center_x_px"] - width / 2), pixel * (frame["center_y_px"] - height / 2)
    lens = Lens(width / height, pixel * frame["focal_px"], frame["distortion"], *centre)
    return Camera(lens, frame["camera_height_m"], frame["pitch_rad"], frame["roll_rad"])
