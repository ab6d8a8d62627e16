"""sensor_msgs/Image and CompressedImage as pictures."""

from io import BytesIO
from typing import Any

import cv2
import numpy as np
from PIL import Image

from wildnav_data.exchange.importing.pictures import in_eight_bits, open_picture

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


def encoding_of(message: Any) -> str:
    return message.encoding if hasattr(message, "encoding") else message.format


def is_depth(message: Any) -> bool:
    return encoding_of(message).startswith(("16UC1", "32FC1")) or "compressedDepth" in encoding_of(message)


def picture_of(message: Any) -> Image.Image:
    """Raises one of pictures.UNREADABLE for a message that does not decode."""
    if not hasattr(message, "encoding"):
        picture, encoding = open_picture(BytesIO(message.data)), message.format.partition(";")[0].strip()
        # image_transport compresses a Bayer mosaic as it is, so the file passes for a grey image.
        is_mosaic = encoding.startswith("bayer") and len(picture.getbands()) == 1
        return _in_colour(np.asarray(in_eight_bits(picture)), encoding) if is_mosaic else picture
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
