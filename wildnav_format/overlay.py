"""Projects paths on the ground into an image, as polygons and dots that can be drawn without a camera model."""

import numpy as np
from numpy.typing import ArrayLike

from wildnav_format.camera import Camera
from wildnav_format.schema import Row

TRUE_WIDTH_M, PREDICTED_WIDTH_M = 0.5, 0.1
STEP_S = 0.125
MAX_IMAGE_SIZES = 10
"""How far outside the image a point may lie. Ground almost beside the camera projects ever farther out."""

GroundPose = tuple[float, float, float]
"""x and y in metres, and yaw in radians."""


def project_path(
    camera: Camera, size_px: ArrayLike, waypoints_m: ArrayLike, width_m: float, moved_to: GroundPose = (0, 0, 0)
) -> Row:
    """Project a band on the ground: a polygon for each part that the lens can see, and a dot for each second.

    `moved_to` is where the camera has got to since, in the waypoints' frame.
    """
    points_m = to_local(moved_to, np.vstack([[0, 0], np.array(waypoints_m, float)]))
    waypoints = points_m @ [1, 1j]
    path = np.interp(np.arange(0, len(waypoints) - 1 + STEP_S, STEP_S), np.arange(len(waypoints)), waypoints)
    across = 0.5j * width_m * np.exp(1j * np.angle(np.gradient(path)))
    edges = np.stack([path + across, path - across])
    left, right = positions = camera.project(np.stack([edges.real, edges.imag], axis=-1))
    seen = np.flatnonzero((np.abs(positions) < MAX_IMAGE_SIZES).all(axis=(0, 2)))
    runs = np.split(seen, np.flatnonzero(np.diff(seen) > 1) + 1)
    return {
        "bands": [_pixels(np.vstack([left[run], right[run[::-1]]]), size_px) for run in runs if len(run) > 1],
        "dots": project_points(camera, size_px, points_m[1:]),
    }


def project_points(camera: Camera, size_px: ArrayLike, points_m: ArrayLike) -> list[list[float]]:
    """The pixels of those points that are in the image."""
    positions = camera.project(np.array(points_m, float).reshape(-1, 2))
    return _pixels(positions[((positions >= 0) & (positions <= 1)).all(axis=1)], size_px)


def to_local(pose: GroundPose, points_m: np.ndarray) -> np.ndarray:
    x, y, yaw = pose
    return (points_m - [x, y]) @ np.array([[np.cos(yaw), -np.sin(yaw)], [np.sin(yaw), np.cos(yaw)]])


def _pixels(positions: np.ndarray, size_px: ArrayLike) -> list[list[float]]:
    return (positions * size_px).round(1).tolist()
