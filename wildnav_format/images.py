"""The JPEG images that a dataset stores and a policy is sent, and the mark of a video that is not footage."""

from io import BytesIO
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # a rerun with nothing to do needs only the mark
    import numpy as np

PAINTED_MARK = b"\0\0\0\x17freewildnav predict"
"""Ends a video with painted paths: an MP4 box that players skip and that, unlike metadata, no edit of it keeps."""


def encode_jpeg(rgb: "np.ndarray", quality: int) -> bytes:
    from PIL import Image

    jpeg = BytesIO()
    Image.fromarray(rgb).save(jpeg, "JPEG", quality=quality)
    return jpeg.getvalue()


def decode_jpeg(jpeg: bytes) -> "np.ndarray":
    import numpy as np
    from PIL import Image

    return np.array(Image.open(BytesIO(jpeg), formats=["JPEG"]).convert("RGB"))
