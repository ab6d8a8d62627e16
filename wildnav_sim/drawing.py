"""Draws paths and dots on images, in place, for the videos of `wildnav predict` and `wildnav rollout`."""

import functools

import cv2
import numpy as np
from numpy.typing import ArrayLike
from PIL import ImageFont

from wildnav_format.camera import Camera
from wildnav_format.overlay import GroundPose, project_path

Colour = tuple[int, int, int]
TRUE_PATH, PLANNED, GOAL = (25, 199, 150), (240, 85, 159), (74, 168, 255)  # as on the report's page
BACKGROUND, GRID, FAINT, TEXT = (20, 22, 26), (48, 52, 60), (150, 156, 166), (236, 238, 242)
FONT_PX, WAYPOINT_RADIUS_PX = 15, 4
MAX_RANGE_M = 1000
"""A policy may answer any number, and pixels are 32-bit."""
SUBPIXEL_BITS = 4


def draw_path(
    rgb: np.ndarray,
    camera: Camera,
    waypoints_m: np.ndarray,
    width_m: float,
    colour: Colour,
    opacity: float = 1,
    pose: GroundPose = (0, 0, 0),
) -> None:
    """Draw a path on the ground, in perspective. `pose` is the camera's, in the waypoints' frame."""
    path = project_path(camera, rgb.shape[1::-1], clip_range(waypoints_m), width_m, pose)
    layer = rgb if opacity == 1 else rgb.copy()
    for band in path["bands"]:
        cv2.fillPoly(layer, [subpixels(band)], colour, cv2.LINE_AA, SUBPIXEL_BITS)
    if layer is not rgb:
        cv2.addWeighted(layer, opacity, rgb, 1 - opacity, 0, dst=rgb)
    draw_dots(rgb, path["dots"], colour, WAYPOINT_RADIUS_PX)


def draw_dots(rgb: np.ndarray, centres_px: ArrayLike, colour: Colour, radius_px: int) -> None:
    for centre in subpixels(centres_px).tolist():
        for paint, radius in (BACKGROUND, radius_px + 1), (colour, radius_px):
            cv2.circle(rgb, centre, radius << SUBPIXEL_BITS, paint, cv2.FILLED, cv2.LINE_AA, SUBPIXEL_BITS)


def clip_range(points_m: np.ndarray) -> np.ndarray:
    """Bring points within MAX_RANGE_M, each along its own bearing."""
    return points_m / np.maximum(1, np.abs(points_m).max(axis=-1, keepdims=True) / MAX_RANGE_M)


def subpixels(points_px: ArrayLike) -> np.ndarray:
    """Pixels in the fixed-point form that OpenCV takes with a shift of SUBPIXEL_BITS."""
    return np.round(np.reshape(points_px, (-1, 2)) * (1 << SUBPIXEL_BITS)).astype(np.int32)


@functools.cache
def font() -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(FONT_PX)
