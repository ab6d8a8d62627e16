"""The JPEG images that a dataset stores."""

from io import BytesIO

import numpy as np
from PIL import Image


def encode_jpeg(rgb: np.ndarray, quality: int) -> bytes:
    jpeg = BytesIO()
    Image.fromarray(rgb).save(jpeg, "JPEG", quality=quality)
    return jpeg.getvalue()


def decode_jpeg(jpeg: bytes) -> np.ndarray:
    return np.array(Image.open(BytesIO(jpeg), formats=["JPEG"]).convert("RGB"))
