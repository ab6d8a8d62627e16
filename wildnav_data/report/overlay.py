"""Draws an episode on its picture."""

from collections.abc import Sequence

import cv2
import numpy as np

from wildnav_data.perceive.objects import GroundedObject
from wildnav_data.reconstruct.camera import Camera

PATH_RGB = (40, 230, 120)
OBJECT_RGB = (255, 200, 40)
PATH_WIDTH_M = 0.5
MOST_OBJECTS = 6


def draw_episode(
    rgb: np.ndarray, camera: Camera, future_xy: np.ndarray, objects: Sequence[GroundedObject], caption: str
) -> np.ndarray:
    """The path as a ribbon on the ground, a dot for each second, and a view from above in the corner."""
    picture, size = rgb.copy(), np.array(rgb.shape[1::-1])
    waypoints = np.vstack([[0, 0], future_xy]) @ [1, 1j]
    path = np.interp(np.arange(0, len(future_xy) + 0.01, 0.1), np.arange(len(waypoints)), waypoints)
    across = 0.5j * PATH_WIDTH_M * np.exp(1j * np.angle(np.gradient(path)))
    left, right = (_pixels(camera, edge, size) for edge in (path + across, path - across))
    for quad in np.stack([left[:-1], left[1:], right[1:], right[:-1]], axis=1):
        if np.abs(quad).max() < 10 * size.max():
            cv2.fillConvexPoly(picture, quad.round().astype(np.int32), PATH_RGB)
    picture = cv2.addWeighted(picture, 0.45, rgb, 0.55, 0)
    for dot in _pixels(camera, waypoints[1:], size):
        if np.abs(dot).max() < size.max():
            cv2.circle(picture, dot.round().astype(int).tolist(), 4, PATH_RGB, -1, cv2.LINE_AA)
    for thing in objects[:MOST_OBJECTS]:
        corner, opposite = (np.reshape(thing.box, (2, 2)) * size).astype(int).tolist()
        cv2.rectangle(picture, corner, opposite, OBJECT_RGB, 1)
        _write(picture, f"{thing.distance_m:.0f} m", (corner[0], corner[1] - 3), 0.4, OBJECT_RGB)
    _draw_from_above(picture, waypoints)
    _write(picture, caption, (8, 20), 0.55, (255, 255, 255))
    return picture


def _pixels(camera: Camera, points: np.ndarray, size: np.ndarray) -> np.ndarray:
    return camera.project(np.stack([points.real, points.imag], axis=1)) * size - 0.5


def _draw_from_above(picture: np.ndarray, waypoints: np.ndarray) -> None:
    """A level camera does not see the first few metres of ground, and so often none of a turn."""
    side = min(picture.shape[:2]) // 4
    inset = picture[-side:, -side:]
    inset //= 3
    scaled = waypoints * 0.7 * side / max(np.abs(waypoints.real).max(), 1.6 * np.abs(waypoints.imag).max(), 7)
    dots = np.stack([side / 2 - scaled.imag, 0.8 * side - scaled.real], axis=1).round().astype(np.int32)
    cv2.polylines(inset, [dots], False, PATH_RGB, 1, cv2.LINE_AA)
    for dot in dots.tolist():
        cv2.circle(inset, dot, 2, PATH_RGB, -1, cv2.LINE_AA)


def _write(picture: np.ndarray, text: str, at: tuple[int, int], scale: float, rgb: tuple[int, int, int]) -> None:
    for shift, colour in ((1, (0, 0, 0)), (0, rgb)):
        cv2.putText(
            picture, text, (at[0] + shift, at[1] + shift), cv2.FONT_HERSHEY_SIMPLEX, scale, colour, 1, cv2.LINE_AA
        )
