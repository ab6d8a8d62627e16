"""People and cars as rulers: on level ground, the horizon cuts each of them at the camera's height."""

import math

import numpy as np

from wildnav_data.perceive.objects import EDGE, Detection
from wildnav_data.perceive.vocabulary import PERSON
from wildnav_data.perceive.vocabulary_file import URBAN
from wildnav_data.reconstruct.motion import Ruler
from wildnav_data.video.manifest import CAMERA_HEIGHT_RANGE_M
from wildnav_format.camera import Camera

CAR = "car"
WIDTH_OVER_HEIGHT = {PERSON: (0.18, 0.65), CAR: (0.9, 3.2)}
"""Outside these a person is seated or partly hidden, and a car is partly hidden."""
HORIZON_ERROR_RAD = math.radians(0.6)
BANK_ERROR_RAD = math.radians(3)
"""Ground beside the path may be a verge, a kerb or a driveway."""
FOOT_LEAD = 0.17
"""In camera heights."""
STRIDE_STOOP = 0.015
SIZE_ERROR = 0.07


def read_rulers(t: float, detections: list[Detection], camera: Camera) -> list[Ruler]:
    rulers = []
    for found in detections:
        left, top, right, bottom = found.box
        if found.category not in WIDTH_OVER_HEIGHT or min(left, top, 1 - right, 1 - bottom) < EDGE:
            continue
        narrowest, widest = WIDTH_OVER_HEIGHT[found.category]
        ends = camera.directions(np.array([[(left + right) / 2, top], [(left + right) / 2, bottom]]))
        head, foot = ends[:, 2] / np.hypot(ends[:, 0], ends[:, 1])
        aside = ends[1, 1] / np.hypot(ends[1, 0], ends[1, 1])
        if foot < -0.05 and narrowest < (right - left) * camera.lens.aspect / (bottom - top) < widest:
            # A walker's box ends at the nearer foot, and a stride lowers the head.
            lead, stoop = (FOOT_LEAD, STRIDE_STOOP) if found.category == PERSON else (0, 0)
            height_m = URBAN[found.category].typical_height_m * (1 - stoop) / (1 - head / foot + head * lead)
            error = math.hypot(SIZE_ERROR, HORIZON_ERROR_RAD / foot, BANK_ERROR_RAD * aside / foot)
            # Someone far below, as from a bridge, stands on other ground.
            if 0 < height_m < CAMERA_HEIGHT_RANGE_M[1]:
                rulers.append(Ruler(t, found.category, float(height_m), error, float(-1 / foot)))
    return rulers
