"""Erase the characters of number plates, and leave the vehicle.

Plates are not looked for, since a dark or slanted one would be missed. Whatever is narrower than a character is painted
over with what lies beside it, wherever on a vehicle a plate may be. Outlines, lights and smooth paint stay as they are.
"""

from collections.abc import Iterable

import cv2
import numpy as np

from wildnav_data.perceive.detector import overlap
from wildnav_data.perceive.heads import BOX_ERROR
from wildnav_data.perceive.plated import plated_heights_m
from wildnav_data.perceive.vocabulary import Vocabulary
from wildnav_format.objects import EDGE, Detection

CHARACTER_M = 0.075
"""Its height."""
MIN_CHARACTER_PX = 3
"""Reading takes about five, but a plate is nearer than the rest of its vehicle, and vehicles differ in height."""
STROKE_CHARACTERS = 1.2
"""What is narrower than this many heights of a character is erased. That is twice a character's width."""
POLE_CHARACTERS, POLE_CONTRAST = 4, 8
"""A stroke this tall is no character. It may be a bollard in front of the vehicle, so it stays."""
HEIGHTS_M = 1.5, 2
"""The limits of what a vehicle counts as: a motorcycle has small characters, and a "truck" is often a van."""
MAX_ASPECT = 2.5
ROOF_SHARE = 0.25
SAME_BOX_OVERLAP = 0.7


def erase_plates(rgb: np.ndarray, detections: Iterable[Detection], vocabulary: Vocabulary) -> None:
    """In place."""
    heights_m, done = plated_heights_m(vocabulary), list[Detection]()
    for one in sorted((one for one in detections if one.category in heights_m), key=lambda one: -one.score):
        if all(other.category != one.category or overlap(one, other) < SAME_BOX_OVERLAP for other in done):
            done.append(one)
            _erase_strokes(rgb, one, float(np.clip(heights_m[one.category], *HEIGHTS_M)))


def _erase_strokes(rgb: np.ndarray, vehicle: Detection, height_m: float) -> None:
    height, width = rgb.shape[:2]
    left, top, right, bottom = np.multiply(vehicle.box, (width, height, width, height))
    # The image may cut off some of its height.
    character_px = max(bottom - top, (right - left) / MAX_ASPECT) * CHARACTER_M / height_m
    if character_px < MIN_CHARACTER_PX:
        return
    error_px = BOX_ERROR * max(width, height)
    top += ROOF_SHARE * (bottom - top) * (vehicle.box[1] > EDGE)
    part = rgb[int(top) : int(bottom + error_px) + 1, max(int(left - error_px), 0) : int(right + error_px) + 1]
    if not part.size:
        return
    kernel = np.ones((1, max(round(STROKE_CHARACTERS * character_px), 5) | 1), np.uint8)
    erased = cv2.morphologyEx(cv2.morphologyEx(part, cv2.MORPH_CLOSE, kernel), cv2.MORPH_OPEN, kernel)
    strokes = (cv2.cvtColor(cv2.absdiff(part, erased), cv2.COLOR_RGB2GRAY) > POLE_CONTRAST).astype(np.uint8)
    pole = np.ones((round(POLE_CHARACTERS * character_px) | 1, 1), np.uint8)
    poles = cv2.morphologyEx(strokes, cv2.MORPH_OPEN, pole, borderType=cv2.BORDER_CONSTANT, borderValue=0)
    part[:] = cv2.copyTo(part, poles, erased)
