"""How an episode's facts are written in a prompt."""

import math

import numpy as np

from wildnav_data.perceive.objects import GroundedObject

CARRIER_NOUNS = {"walk": "pedestrian", "robot": "ground robot", "drive": "driver"}
MAX_OBJECTS = 20
"""A crowd must not push a request past the server's context."""


def objects_text(objects: list[GroundedObject] | None) -> str:
    if objects is None:
        return "(no detector was run)"
    nearest = sorted(objects, key=lambda seen: math.hypot(seen.x_m, seen.y_m))[:MAX_OBJECTS]
    lines = [f"- {one.category} ({one.position}, {one.depth}) at {point_text([one.x_m, one.y_m])}" for one in nearest]
    return "\n".join(lines) or "(none)"


def path_text(path: np.ndarray) -> str:
    return ", ".join(map(point_text, path))


def point_text(point: np.ndarray | list[float]) -> str:
    return f"({point[0]:z.1f}, {point[1]:z.1f})"
