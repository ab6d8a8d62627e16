"""Make faces unrecognisable and number plates unreadable, and leave the rest of the scene.

A head is averaged into cells and drawn again from those alone, so that no deblurring can bring it back.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from wildnav_data.perceive.follow import Sighting, missed_heads
from wildnav_data.perceive.heads import MIN_FACE_PX, Head, head_of, likely_people
from wildnav_data.perceive.plates import erase_plates
from wildnav_data.perceive.settings import PerceiveSettings
from wildnav_format.objects import PERSON, Box, Detection

CELLS_PER_FACE = 3.5
MIN_CELL_PX = 5
FADE_PX = 3
THUMBNAIL_PX = 320
SMALL_THUMBNAIL_PX = 96
"""Shows which way is up, and no face that is less than a seventh of the image."""
OBSCURED_PX, OBSCURED_CELLS = 160, 16


class Detected(NamedTuple):
    rgb: np.ndarray
    detections: Sequence[Detection]


def anonymized(
    image: Detected, settings: PerceiveSettings, before: Detected | None = None, after: Detected | None = None
) -> np.ndarray:
    """A copy of the image. `before` and `after` are those a second away, whose people may have been missed in it."""
    height, width = image.rgb.shape[:2]
    now = Sighting(image.rgb, likely_people(image.detections, settings))
    around = (other and Sighting(other.rgb, likely_people(other.detections, settings)) for other in (before, after))
    heads = [*(head_of(one, width, height) for one in now.people), *missed_heads(now, *around)]

    plain = image.rgb.copy()
    min_score = settings.min_score(PERSON)
    erase_plates(plain, (one for one in image.detections if one.score >= min_score), settings.vocabulary)
    rgb = plain.copy()
    # No head is drawn from another's blur, or a crowd's many boxes would melt together. The coarsest prevails.
    for head in sorted((head for head in heads if head.face_px >= MIN_FACE_PX), key=lambda head: head.face_px):
        _blur(plain, rgb, head)
    return rgb


def thumbnail(rgb: np.ndarray, size_px: int) -> np.ndarray:
    """Of an image that is anonymised already."""
    return cv2.resize(rgb, _fit(rgb, min(size_px, max(rgb.shape[:2]))), interpolation=cv2.INTER_AREA)


def obscured(rgb: np.ndarray) -> np.ndarray:
    """A small image that shows the kind of scene and nobody in it, for when it is not known where faces are."""
    return _coarsen(rgb, _fit(rgb, OBSCURED_CELLS), _fit(rgb, OBSCURED_PX))


def _blur(source: np.ndarray, target: np.ndarray, head: Head) -> None:
    """The edge fades outside the head's region."""
    outer, inner = _slices(head.region_px, FADE_PX), _slices(head.region_px, 0)
    if not source[inner].size:
        return
    height, width = source[outer].shape[:2]
    cell_px = max(head.face_px / CELLS_PER_FACE, MIN_CELL_PX)
    coarse = _coarsen(source[outer], (max(int(width / cell_px), 1), max(int(height / cell_px), 1)), (width, height))
    weight = np.outer(_fade(outer[0].start, height, inner[0]), _fade(outer[1].start, width, inner[1]))
    target[outer] = cv2.blendLinear(coarse, target[outer], weight, 1 - weight)


def _fade(start: int, length: int, full: slice) -> np.ndarray:
    places = np.arange(start, start + length, dtype=np.float32)
    return np.minimum(1 + np.minimum(places - full.start, full.stop - 1 - places) / (FADE_PX + 1), 1)


def _slices(region_px: Box, margin_px: int) -> tuple[slice, slice]:
    left, top = (max(math.floor(edge) - margin_px, 0) for edge in region_px[:2])
    right, bottom = (max(math.ceil(edge) + margin_px, 0) for edge in region_px[2:])
    return slice(top, bottom), slice(left, right)


def _coarsen(rgb: np.ndarray, cells: tuple[int, int], size: tuple[int, int]) -> np.ndarray:
    return cv2.resize(cv2.resize(rgb, cells, interpolation=cv2.INTER_AREA), size, interpolation=cv2.INTER_LINEAR)


def _fit(rgb: np.ndarray, long_side: int) -> tuple[int, int]:
    height, width = rgb.shape[:2]
    scale = long_side / max(width, height)
    return max(round(width * scale), 1), max(round(height * scale), 1)
