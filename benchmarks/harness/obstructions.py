"""What comes between a camera and the ground. Each takes an image and its time, and gives the image as filmed."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from wildnav_format.objects import Detection


@dataclass(frozen=True)
class HiddenGround:
    """The lower part of the image has no detail for a while, as on snow or in deep shadow."""

    start_s: float = 0.0
    end_s: float = math.inf
    top: float = 0.53

    def __call__(self, rgb, t):
        if not self.start_s <= t < self.end_s:
            return rgb
        rows = np.linspace(0, 1, len(rgb))[:, None, None]
        opacity = np.clip((rows - self.top) / 0.03 + 1, 0, 1)
        return (rgb * (1 - opacity) + 128 * opacity).astype(np.uint8)

    def boxes(self, t):
        return []


@dataclass(frozen=True)
class PassingBus:
    """A patterned side that crosses the view from the left. Lengths are in widths of the image."""

    start_s: float
    top: float = 0.1
    bottom: float = 0.8
    length: float = 1.6
    speed: float = 0.65

    def __call__(self, rgb, t):
        height, width = rgb.shape[:2]
        front, length = round((t - self.start_s) * self.speed * width), round(self.length * width)
        columns, rows = (
            np.arange(max(front - length, 0), min(front, width)),
            slice(*(round(height * y) for y in (self.top, self.bottom))),
        )
        side = cv2.resize(np.random.default_rng(0).integers(0, 255, (20, 60, 3), np.uint8), (length, height))
        image = rgb.copy()
        image[rows, columns] = side[rows, columns - front + length]
        return image

    def boxes(self, t):
        front = (t - self.start_s) * self.speed
        left, right = max(front - self.length, 0), min(front, 1)
        return [Detection("bus", 0.9, (left, self.top, right, self.bottom))] if right - left > 0.1 else []
