"""Decodes the image files of recordings."""

from collections.abc import Callable
from io import BytesIO
from pathlib import Path

import numpy as np
from PIL import Image

Decode = Callable[[Image.Image], np.ndarray]
"""Turns an opened image into pixels, as `resized_rgb` and `small_grey` do."""
MAX_IMAGE_OFFSET_S = 0.25
"""A recording's image stands for a whole second only within this much of it."""
UNREADABLE = (OSError, ValueError, SyntaxError, Image.DecompressionBombError)
"""What Pillow raises for a damaged image."""


def open_image(file: Path | BytesIO) -> Image.Image:
    """Opens an image, reading only its header."""
    return Image.open(file, formats=["JPEG", "PNG", "WEBP", "TIFF", "BMP"])


def resized_rgb(image: Image.Image, long_side_px: int) -> np.ndarray:
    """Decodes an image at the size that a dataset keeps."""
    size = _scaled_size(image, long_side_px)
    # A large JPEG is decoded at a fraction of its size, which can end within a pixel.
    _, box = image.draft("RGB", size) or (None, None)
    return np.array(in_eight_bits(image).convert("RGB").resize(size, Image.Resampling.BILINEAR, box))


def small_grey(image: Image.Image, min_long_side_px: int) -> np.ndarray:
    """Decodes only the brightness, at whichever size is cheapest: a JPEG's reduced, any other's in full."""
    _, box = image.draft("L", _scaled_size(image, min_long_side_px)) or (None, None)
    return np.asarray(in_eight_bits(image).convert("L").resize(image.size, Image.Resampling.BILINEAR, box))


def _scaled_size(image: Image.Image, long_side_px: int) -> tuple[int, int]:
    scale = long_side_px / max(image.size)
    return max(1, round(image.width * scale)), max(1, round(image.height * scale))


def in_eight_bits(image: Image.Image) -> Image.Image:
    """Reduces a 16-bit image to 8 bits. Pillow's own conversion would clip all but the darkest to white."""
    is_deep = image.mode.startswith("I;16")
    return Image.fromarray((np.asarray(image) >> 8).astype(np.uint8)) if is_deep else image
