"""sensor_msgs/CameraInfo as the project's lens."""

import math
from typing import Any

import cv2
import numpy as np

from wildnav_format.camera import Lens
from wildnav_format.errors import SourceError

MAX_MISFIT_DEG = 2.0
_GRID = np.stack(np.meshgrid(*[np.linspace(0.05, 0.95, 13)] * 2), axis=-1).reshape(-1, 2)


def lens_of(info: Any, size_px: tuple[int, int], is_rectified: bool) -> Lens:
    """The lens whose rays come nearest to the calibration's, over the whole picture."""
    intrinsics, distortion, projection = (
        np.array(getattr(info, name if hasattr(info, name) else name.upper()), float)  # ROS 1 has capitals
        for name in "kdp"
    )
    matrix = projection.reshape(3, 4)[:, :3].copy() if is_rectified and projection[0] else intrinsics.reshape(3, 3)
    if not (matrix[0, 0] > 0 and matrix[1, 1] > 0 and info.width and info.height):
        raise SourceError("its camera_info is of an uncalibrated camera; give --fov")
    aspect, info_size_px = size_px[0] / size_px[1], np.array([info.width, info.height])
    is_cropped = info.roi.width not in (0, info.width) or info.roi.height not in (0, info.height)
    if is_cropped or not math.isclose(aspect, info.width / info.height, rel_tol=0.02):
        raise SourceError("its camera_info is of a picture of another shape; give --camera-info-topic or --fov")
    pixels = (_GRID * info_size_px - 0.5)[:, None]
    if info.distortion_model in ("equidistant", "fisheye") and len(distortion) >= 4 and not is_rectified:
        flat = cv2.fisheye.undistortPoints(pixels, matrix, distortion[:4])[:, 0]
    elif is_rectified or not distortion.any():
        flat = cv2.undistortPoints(pixels, matrix, np.zeros(5))[:, 0]
    elif info.distortion_model in ("plumb_bob", "rational_polynomial", "radtan") and len(distortion) in (4, 5, 8):
        flat = cv2.undistortPoints(pixels, matrix, distortion)[:, 0]
    else:
        raise SourceError(f"its camera_info has the unknown distortion model '{info.distortion_model}'; give --fov")

    extent = Lens(aspect, 1).extent
    centre = ((matrix[:2, 2] + 0.5) / info_size_px - 0.5) * extent
    points = (_GRID - 0.5) * extent - centre
    # The lens says that point = flat * focal * (1 + distortion * |point|^2), which is linear in two unknowns.
    terms = np.stack([flat, flat * (points**2).sum(axis=1, keepdims=True)], axis=-1).reshape(-1, 2)
    focal, bend = np.linalg.lstsq(terms, points.ravel())[0].tolist()
    lens = Lens(aspect, focal, bend / focal, *centre.tolist())
    fitted, true = lens.rays(_GRID), np.column_stack([flat, np.ones(len(flat))])
    misfit_rad = np.arctan2(np.linalg.norm(np.cross(fitted, true), axis=1), (fitted * true).sum(axis=1))
    if not math.degrees(np.quantile(misfit_rad, 0.9)) <= MAX_MISFIT_DEG:
        raise SourceError("its lens is too far from a pinhole with one radial term; import a rectified topic")
    return lens
