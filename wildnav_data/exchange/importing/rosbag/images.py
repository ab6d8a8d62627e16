"""sensor_msgs/Image and CompressedImage as pictures."""

from io import BytesIO
from typing import Any

import cv2
import numpy as np
from PIL import Image

from wildnav_data.exchange.importing.pictures import open_picture

RAW_ENCODINGS: dict[str, tuple[int, int | None]] = {
    "rgb8": (3, None),
    "rgba8": (4, cv2.COLOR_RGBA2RGB),
    "bgra8": (4, cv2.COLOR_BGRA2RGB),
    **dict.fromkeys(("bgr8", "8UC3"), (3, cv2.COLOR_BGR2RGB)),
    **dict.fromkeys(("mono8", "mono16", "8UC1"), (1, cv2.COLOR_GRAY2RGB)),
    **dict.fromkeys(("yuv422", "uyvy"), (2, cv2.COLOR_YUV2RGB_UYVY)),
    **dict.fromkeys(("yuv422_yuy2", "yuyv"), (2, cv2.COLOR_YUV2RGB_YUY2)),
    "bayer_rggb8": (1, cv2.COLOR_BayerRGGB2RGB),
    "bayer_bggr8": (1, cv2.COLOR_BayerBGGR2RGB),
    "bayer_gbrg8": (1, cv2.COLOR_BayerGBRG2RGB),
    "bayer_grbg8": (1, cv2.COLOR_BayerGRBG2RGB),
}
"""The channels of each, and OpenCV's conversion to RGB."""


def encoding_of(message: Any) -> str:
    return message.encoding if hasattr(message, "encoding") else message.format


def is_depth(message: Any) -> bool:
    return encoding_of(message).startswith(("16UC1", "32FC1")) or "compressedDepth" in encoding_of(message)


def picture_of(message: Any) -> Image.Image:
    """Raises one of pictures.UNREADABLE for a message that does not decode."""
    if not hasattr(message, "encoding"):
        return open_picture(BytesIO(message.data))
    if message.encoding not in RAW_ENCODINGS:
        raise ValueError(f"the encoding {message.encoding} is none of {', '.join(RAW_ENCODINGS)}")
    channels, conversion = RAW_ENCODINGS[message.encoding]
    rows = message.data.reshape(message.height, message.step)  # a row may be padded
    if message.encoding == "mono16":
        rows = rows[:, 0 if message.is_bigendian else 1 :: 2]
    pixels = np.ascontiguousarray(rows[:, : message.width * channels]).reshape(message.height, message.width, channels)
    try:
        return Image.fromarray(pixels if conversion is None else cv2.cvtColor(pixels, conversion))
    except cv2.error as error:
        raise ValueError(str(error)) from None
