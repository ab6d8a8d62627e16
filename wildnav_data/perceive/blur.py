"""Make bystanders unrecognisable.

A region is averaged into a few cells and drawn again from those alone, so that no deblurring can bring it back.
"""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from wildnav_format.objects import EDGE, PERSON, Box, Detection

HEAD_CELLS = 4
"""Along the longer side of a blurred region."""
BOX_ERROR = 0.02
"""How far off the top of a box may be, as a fraction of the image's longer side."""
THUMBNAIL_PX = 160
THUMBNAIL_CELLS = 16


def blur_heads(rgb: np.ndarray, detections: Sequence[Detection]) -> np.ndarray:
    """A copy of the image with the head of every detected person wiped out."""
    height, width = rgb.shape[:2]
    blurred = rgb.copy()
    for detection in detections:
        if detection.category == PERSON:
            region = blurred[_head_region(detection.box, width, height)]
            if region.size:
                region[:] = _coarsen(region, HEAD_CELLS, region.shape[1], region.shape[0])
    return blurred


def thumbnail(rgb: np.ndarray) -> np.ndarray:
    """A small image that shows the kind of scene and nobody in it, for intervals where no detector looked."""
    height, width = rgb.shape[:2]
    return _coarsen(rgb, THUMBNAIL_CELLS, *_fit(width, height, THUMBNAIL_PX))


def _head_region(box: Box, width: int, height: int) -> tuple[slice, slice]:
    """The rows and columns in which a person's head may be."""
    left, top, right, bottom = np.multiply(box, (width, height, width, height))
    box_width, box_height = right - left, max(bottom - top, 1)
    # A slim box is a whole upright body, whose head is in the top third even with an arm raised. The squatter the
    # box, the more of it may be head: someone seated, riding, bent over, or seen only from the shoulders up.
    share = float(np.interp(box_width / box_height, (0.4, 0.58, 0.66), (0.3, 0.5, 1.0)))
    if box[3] > 1 - EDGE and (box[0] < EDGE or box[2] > 1 - EDGE):
        # Cut off below and at a side, a box's shape says nothing: it may hold half a face.
        share = max(share, 1.0 if box[1] < EDGE else 0.7)
    slack = min(BOX_ERROR * max(width, height), 0.4 * box_height)
    beside = 2 + 0.03 * box_width
    return (
        slice(max(math.floor(top - slack), 0), math.ceil(top + share * box_height + slack / 2)),
        slice(max(math.floor(left - beside), 0), math.ceil(right + beside)),
    )


def _coarsen(rgb: np.ndarray, cells: int, width: int, height: int) -> np.ndarray:
    means = cv2.resize(rgb, _fit(rgb.shape[1], rgb.shape[0], cells), interpolation=cv2.INTER_AREA)
    return cv2.resize(means, (width, height), interpolation=cv2.INTER_LINEAR)


def _fit(width: int, height: int, long_side: int) -> tuple[int, int]:
    scale = long_side / max(width, height)
    return max(round(width * scale), 1), max(round(height * scale), 1)
