"""Boxes of things whose place is known."""

import math

import numpy as np

from wildnav_data.perceive.locate import outlines, place
from wildnav_format.camera import Camera, Lens
from wildnav_format.objects import Detection

LEVEL = Camera(Lens.from_fov(16 / 9, 70), 1.5)


def seen(camera, x_m, y_m, height_m=1.7, width_m=0.55, base_m=0.0, category="person"):
    """The box of an upright board that faces the camera."""
    across = np.array([-y_m, x_m]) / math.hypot(x_m, y_m) * width_m / 2
    corners = [
        [*(np.array([x_m, y_m]) + side * across), z_m - camera.height_m]
        for side in (-1, 1)
        for z_m in (base_m, base_m + height_m)
    ]
    positions = camera.lens.project(np.array(corners) @ camera.ground_from_camera).clip(0, 1)
    return Detection(category, 0.9, (*positions.min(axis=0).tolist(), *positions.max(axis=0).tolist()))


def locate(detections, camera, vocabulary):
    """Nearest first."""
    outlined = zip(detections, outlines(detections, detections, camera, vocabulary), strict=True)
    placed = [place(one, outline, vocabulary[one.category], camera.height_m) for one, outline in outlined]
    return sorted(placed, key=lambda one: one.distance_m)
