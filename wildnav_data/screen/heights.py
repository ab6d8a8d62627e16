"""How high the camera is in each shot, from the frames that screening trusts."""

from bisect import bisect_left
from typing import NamedTuple

import numpy as np

from wildnav_data.reconstruct.ground.scale import Height, measure_height, refutes, shot_height, video_height
from wildnav_data.reconstruct.motion import Motion, Ruler
from wildnav_format.platforms import Platform


class ShotHeight(NamedTuple):
    frames: slice
    height: Height
    is_refuted: bool
    """The shot clearly contradicts the height that the user gave."""


def shot_heights(
    motion: Motion,
    rulers: list[Ruler],
    shots: list[slice],
    clean: np.ndarray,
    platform: Platform,
    given_m: float | None,
) -> list[ShotHeight]:
    """Empty where nothing tells the height."""
    evidence = _evidence(motion, rulers, clean, slice(0, len(clean))) if shots else (motion, [])
    # With nothing left to label, no height can be wrong or missing; the usual one still tells a car from a walk.
    usual = video_height(*evidence, platform, given_m) if clean.any() else measure_height(*evidence, platform)
    if usual is None:
        return []
    heights = []
    for shot in shots:
        own = measure_height(*_evidence(motion, rulers, clean, shot), platform)
        is_refuted = usual.source == "given" and own is not None and refutes(own, usual, motion[shot])
        heights.append(ShotHeight(shot, shot_height(own, usual), is_refuted))
    return heights


def _evidence(motion: Motion, rulers: list[Ruler], clean: np.ndarray, frames: slice) -> tuple[Motion, list[Ruler]]:
    t, clean = motion.t[frames], clean[frames]
    first, end = (bisect_left(rulers, time, key=lambda ruler: ruler.t) for time in (t[0], t[-1]))
    return motion[frames][clean], [ruler for ruler in rulers[first:end] if clean[np.searchsorted(t, ruler.t)]]
