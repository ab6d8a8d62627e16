"""Moves a window into its predecessor's world, by the frames that both hold."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from wildnav_data.reconstruct.learned.window import Window

FEWEST_PIXELS = 50
MAX_DEPTH_SPREAD = 0.15
"""The median disagreement about a pixel's depth, as a share of it."""
MAX_TURN_RAD = np.radians(2)
MAX_SLIP = 0.15
MIN_TRAVEL_M = 1.5
"""Less counts as this much, or the jitter of a camera that waits would end its segment."""


@dataclass(frozen=True, slots=True)
class Alignment:
    scale: float
    rotation: np.ndarray
    shift: np.ndarray
    slip: float
    """How far the two disagree about the cameras' positions, as a share of the travel between them."""


def align(old: Window, new: Window) -> Alignment | None:
    """None unless the two agree about most frames and pixels.

    Scale comes from depth and rotation from the cameras' axes, as a short straight walk's positions fix neither.
    """
    ratios = old.log_depth_ratios(new)
    if len(ratios) < FEWEST_PIXELS or np.median(np.abs(ratios - np.median(ratios))) > MAX_DEPTH_SPREAD:
        return None
    scale = float(np.exp(np.median(ratios)))
    turns = Rotation.from_matrix(old.world_from_camera @ new.world_from_camera.transpose(0, 2, 1))
    gaps = np.array([(turns * turn.inv()).magnitude() for turn in turns])
    agreeing = gaps[np.median(gaps, axis=1).argmin()] < MAX_TURN_RAD
    if agreeing.mean() < 0.75:
        return None
    rotation = turns[agreeing].mean().as_matrix()
    shifts = old.centres - scale * new.centres @ rotation.T
    shift = np.median(shifts, axis=0)
    travel = max(float(np.linalg.norm(old.centres[-1] - old.centres[0])), scale * MIN_TRAVEL_M)
    # A wrong speed leaves the middle frames in place, and those at this percentile off by 3/8 of it.
    slip = float(np.percentile(np.linalg.norm(shifts - shift, axis=1), 70) / (3 / 8 * travel))
    return Alignment(scale, rotation, shift, slip) if slip < MAX_SLIP else None
