"""Converts ROS messages: header stamps to times, Image and CompressedImage to images, and CameraInfo to a lens."""

import math
from io import BytesIO
from typing import Any

import cv2
import numpy as np
from PIL import Image

from wildnav_data.video.images import in_eight_bits, open_image
from wildnav_format.camera import Lens
from wildnav_format.errors import SourceError

REORDERING_S = 0.5
"""Messages can overtake each other by this much. A stamp further behind means that the clock was set back."""
RAW_ENCODINGS: dict[str, tuple[int, int | None]] = {
    "rgb8": (3, None),
    "rgba8": (4, cv2.COLOR_RGBA2RGB),
    "bgra8": (4, cv2.COLOR_BGRA2RGB),
    **dict.fromkeys(("bgr8", "8UC3"), (3, cv2.COLOR_BGR2RGB)),
    **dict.fromkeys(("mono8", "mono16", "8UC1"), (1, cv2.COLOR_GRAY2RGB)),
    **dict.fromkeys(("yuv422", "uyvy"), (2, cv2.COLOR_YUV2RGB_UYVY)),
    **dict.fromkeys(("yuv422_yuy2", "yuyv"), (2, cv2.COLOR_YUV2RGB_YUY2)),
    **dict.fromkeys(("bayer_rggb8", "bayer_rggb16"), (1, cv2.COLOR_BayerRGGB2RGB)),
    **dict.fromkeys(("bayer_bggr8", "bayer_bggr16"), (1, cv2.COLOR_BayerBGGR2RGB)),
    **dict.fromkeys(("bayer_gbrg8", "bayer_gbrg16"), (1, cv2.COLOR_BayerGBRG2RGB)),
    **dict.fromkeys(("bayer_grbg8", "bayer_grbg16"), (1, cv2.COLOR_BayerGRBG2RGB)),
}
"""The channels of each, and OpenCV's conversion to RGB."""
MAX_FIT_ERROR_DEG = 2.0
_GRID = np.stack(np.meshgrid(*[np.linspace(0.05, 0.95, 13)] * 2), axis=-1).reshape(-1, 2)


def stamp_ns(header: Any) -> int:
    """When something was measured, which can be well before its message arrived."""
    return header.stamp.sec * 10**9 + header.stamp.nanosec


def in_order(stamps_s: np.ndarray) -> np.ndarray:
    """The indices of the usable stamps, sorted by time. `stamps_s` is in order of arrival.

    Where a clock was set back, one time stands for two instants, and neither is used.
    """
    late_s = np.sort(stamps_s[stamps_s < np.maximum.accumulate(stamps_s) - REORDERING_S])
    is_clear = np.searchsorted(late_s, stamps_s - REORDERING_S) == np.searchsorted(late_s, stamps_s + REORDERING_S)
    # Zero is the stamp of a driver that sets none, unless a simulator's clock starts there.
    starts_at_zero = ((stamps_s > 0) & (stamps_s <= 1)).any()
    usable = np.flatnonzero(is_clear & ((stamps_s > 0) | starts_at_zero))
    return usable[np.unique(stamps_s[usable], return_index=True)[1]]


def encoding_of(message: Any) -> str:
    return message.encoding if hasattr(message, "encoding") else message.format


def is_depth(message: Any) -> bool:
    return encoding_of(message).startswith(("16UC1", "32FC1")) or "compressedDepth" in encoding_of(message)


def image_of(message: Any) -> Image.Image:
    """Opens an Image or CompressedImage message. Raises one of UNREADABLE if it does not decode."""
    if not hasattr(message, "encoding"):
        image, encoding = open_image(BytesIO(message.data)), message.format.partition(";")[0].strip()
        # image_transport compresses a Bayer mosaic as it is, so the file passes for a grey image.
        is_mosaic = encoding.startswith("bayer") and len(image.getbands()) == 1
        return _in_colour(np.asarray(in_eight_bits(image)), encoding) if is_mosaic else image
    rows = message.data.reshape(message.height, message.step)  # a row may be padded
    if message.encoding.endswith("16"):
        rows = rows[:, 0 if message.is_bigendian else 1 :: 2]
    channels, _ = _layout(message.encoding)
    pixels = np.ascontiguousarray(rows[:, : message.width * channels]).reshape(message.height, message.width, channels)
    return _in_colour(pixels, message.encoding)


def _layout(encoding: str) -> tuple[int, int | None]:
    if encoding not in RAW_ENCODINGS:
        raise ValueError(f"the encoding {encoding} is none of {', '.join(RAW_ENCODINGS)}")
    return RAW_ENCODINGS[encoding]


def _in_colour(pixels: np.ndarray, encoding: str) -> Image.Image:
    _, conversion = _layout(encoding)
    try:
        return Image.fromarray(pixels if conversion is None else cv2.cvtColor(pixels, conversion))
    except cv2.error as error:
        raise ValueError(str(error)) from None


def lens_of(info: Any, size_px: tuple[int, int], is_rectified: bool) -> Lens:
    """The lens whose rays come nearest to the calibration's, over the whole image."""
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
        raise SourceError("its camera_info is of an image of another shape; give --camera-info-topic or --fov")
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
    error_rad = np.arctan2(np.linalg.norm(np.cross(fitted, true), axis=1), (fitted * true).sum(axis=1))
    if not math.degrees(np.quantile(error_rad, 0.9)) <= MAX_FIT_ERROR_DEG:
        raise SourceError("its lens is too far from a pinhole with one radial term; import a rectified topic")
    return lens
