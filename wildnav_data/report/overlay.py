"""Where paths on the ground fall in a picture. The page draws these shapes, and so needs no camera model."""

import numpy as np
from numpy.typing import ArrayLike

from wildnav_data.dataset.schema import Row
from wildnav_data.reconstruct.camera import Camera

TRUE_WIDTH_M, PREDICTED_WIDTH_M = 0.5, 0.1
STEP_S = 0.125
FARTHEST = 10
"""In picture sizes. Ground almost beside the camera projects ever farther out."""


def drawn_path(camera: Camera, size_px: ArrayLike, waypoints_m: ArrayLike, width_m: float) -> Row:
    """A band on the ground, as a polygon for each part that the lens can see, and a dot for each second."""
    waypoints = np.vstack([[0, 0], np.array(waypoints_m, float)]) @ [1, 1j]
    path = np.interp(np.arange(0, len(waypoints) - 1 + STEP_S, STEP_S), np.arange(len(waypoints)), waypoints)
    across = 0.5j * width_m * np.exp(1j * np.angle(np.gradient(path)))
    edges = np.stack([path + across, path - across])
    left, right = positions = camera.project(np.stack([edges.real, edges.imag], axis=-1))
    seen = np.flatnonzero((np.abs(positions) < FARTHEST).all(axis=(0, 2)))
    runs = np.split(seen, np.flatnonzero(np.diff(seen) > 1) + 1)
    return {
        "bands": [_pixels(np.vstack([left[run], right[run[::-1]]]), size_px) for run in runs if len(run) > 1],
        "dots": drawn_points(camera, size_px, waypoints_m),
    }


def drawn_points(camera: Camera, size_px: ArrayLike, points_m: ArrayLike) -> list[list[float]]:
    """Those that are in the picture."""
    positions = camera.project(np.array(points_m, float).reshape(-1, 2))
    return _pixels(positions[((positions >= 0) & (positions <= 1)).all(axis=1)], size_px)


def _pixels(positions: np.ndarray, size_px: ArrayLike) -> list[list[float]]:
    return (positions * size_px).round(1).tolist()
