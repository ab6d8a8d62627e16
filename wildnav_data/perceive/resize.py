"""The size at which a detector sees an image."""

import math

import cv2
import numpy as np


def input_size_px(aspect: float, area_px: float, cell_px: int | None) -> tuple[int, int]:
    """A width and height of about this aspect and area, so that images of all shapes cost about the same."""
    elongation = max(aspect, 1 / aspect)
    short = max(round(math.sqrt(area_px / elongation)), 1)
    long = round(short * elongation)
    if cell_px:
        # The last cells are full along the image and three quarters full across it, as at 384 x 216.
        short = max(math.ceil(short / cell_px - 0.25), 1) * cell_px - cell_px // 4
        long = round(min(short * elongation, area_px / cell_px * 2) / cell_px) * cell_px
    return (long, short) if aspect >= 1 else (short, long)


def resized(rgb: np.ndarray, size_px: tuple[int, int]) -> np.ndarray:
    return cv2.resize(rgb, size_px, interpolation=cv2.INTER_AREA if size_px[0] < rgb.shape[1] else cv2.INTER_LINEAR)
