"""One look at the world, from any pose and through any camera."""

import math
from typing import Any

import cv2
import numpy as np

from wildnav_data.perceive.objects import Detection
from wildnav_format.camera import Camera
from wildnav_sim.render import raster
from wildnav_sim.render.surfaces import list_surfaces
from wildnav_sim.world.models import CATEGORIES
from wildnav_sim.world.street import Scenery

LEAST_SHOWN = 0.5
LEAST_BOX_HEIGHT = 0.03
LEAST_BOX_PIXELS = 2

_RIM = np.array([point for step in np.linspace(0, 1, 9) for side in (0, 1) for point in ((step, side), (side, step))])


class View:
    def __init__(self, scenery: Scenery, x: float, y: float, yaw: float, camera: Camera, width: int, height: int):
        cos, sin = math.cos(yaw), math.sin(yaw)
        right, down, forward = (np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]]) @ camera.ground_from_camera).T
        pixel_x, pixel_y = camera.lens.extent / (width, height)
        if not math.isclose(pixel_x, pixel_y):
            raise ValueError(f"A lens of aspect {camera.lens.aspect} does not fit {width}x{height} pixels.")
        step = pixel_x / camera.lens.focal
        right, down, forward = map(tuple, np.array([right * step, down * step, forward], np.float32))
        bend: Any = np.float32(camera.lens.distortion * pixel_x**2)
        self._optics = raster.Optics(right, down, forward, bend, width, height)
        rim = camera.directions(_RIM)
        # A rim that reaches behind the camera may go round the nadir, so that every bearing is in view.
        half_view_rad = np.abs(np.arctan2(rim[:, 1], rim[:, 0])).max() + 0.02 if rim[:, 0].min() > 0 else math.pi
        self._props, self._tiles = scenery.props, raster.tile_corners(width, height)
        eye = float(x), float(y), float(camera.height_m)
        self._surfaces = list_surfaces(scenery.grounds, scenery.walls, scenery.props, eye, float(yaw), half_view_rad)

    def picture(self) -> np.ndarray:
        packed = raster.paint(self._surfaces, self._optics, self._tiles)[: self._optics.height, : self._optics.width]
        return cv2.cvtColor(packed[..., None].view(np.uint8), cv2.COLOR_RGBA2RGB)

    def boxes(self) -> list[Detection]:
        """Boxes clipped to the picture, with hidden parts included. Tiny and mostly hidden things are left out."""
        boxes = np.tile([1e9, 1e9, -1e9, -1e9], (len(self._props), 1))
        whole, shown = np.zeros((2, len(self._props)))
        raster.measure(self._surfaces, self._optics, self._tiles, boxes, whole, shown)
        sizes = boxes[:, 2:] - boxes[:, :2]
        large = (sizes.min(axis=1) >= LEAST_BOX_PIXELS) & (sizes[:, 1] >= LEAST_BOX_HEIGHT * self._optics.height)
        boxes /= (self._optics.width, self._optics.height) * 2
        return [
            Detection(category, 1.0, tuple(boxes[index].tolist()))
            for index in np.flatnonzero(large & (shown >= LEAST_SHOWN * whole))
            if (category := CATEGORIES[self._props["model"][index]])
        ]
