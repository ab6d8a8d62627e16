"""Detections in an image, and the objects on the ground that a dataset stores."""

from dataclasses import dataclass
from typing import Literal

PERSON = "person"
"""The one category that every vocabulary has."""

Box = tuple[float, float, float, float]
"""Left, top, right, bottom, as fractions of the image."""

EDGE = 0.035
"""A box that ends this close to the image's border may be cut off by it: detectors stop a little short."""

Position = Literal["left", "center", "right"]
Depth = Literal["near", "mid", "far"]


@dataclass(frozen=True, slots=True)
class Detection:
    category: str
    score: float
    box: Box


@dataclass(frozen=True, slots=True)
class GroundedObject:
    category: str
    score: float
    box: Box
    x_m: float
    y_m: float
    distance_m: float
    position: Position
    depth: Depth


@dataclass(frozen=True, slots=True)
class ObjectTrack:
    """Which object a GroundedObject is and how it moves, going only by the past."""

    track_id: int
    """The same through a video."""
    velocity_x_mps: float | None = None
    """Over the ground, along the axes of the object's x_m and y_m. None until it has been followed long enough."""
    velocity_y_mps: float | None = None
    velocity_error_mps: float | None = None
    """The true velocity is within this of the given one about nine times in ten."""


Detections = dict[int, list[Detection]]
"""Detections by whole second of the video."""
