"""Pictures as other programs store them, at the size that a dataset keeps."""

from io import BytesIO
from pathlib import Path

import numpy as np
from PIL import Image

UNREADABLE = (OSError, ValueError, SyntaxError, Image.DecompressionBombError)
"""What Pillow raises for a damaged picture."""


def open_image(file: Path | BytesIO) -> Image.Image:
    """Reads only the header."""
    return Image.open(file, formats=["JPEG", "PNG", "WEBP", "TIFF", "BMP"])


def resized_rgb(picture: Image.Image, long_side_px: int) -> np.ndarray:
    scale = long_side_px / max(picture.size)
    size = max(1, round(picture.width * scale)), max(1, round(picture.height * scale))
    # A large JPEG is decoded at a fraction of its size, which can end within a pixel.
    _, box = picture.draft("RGB", size) or (None, None)
    return np.array(in_eight_bits(picture).convert("RGB").resize(size, Image.Resampling.BILINEAR, box))


def in_eight_bits(picture: Image.Image) -> Image.Image:
    """Pillow's own conversion would clip all but the darkest to white."""
    is_deep = picture.mode.startswith("I;16")
    return Image.fromarray((np.asarray(picture) >> 8).astype(np.uint8)) if is_deep else picture
