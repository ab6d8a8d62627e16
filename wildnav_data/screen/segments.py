"""Turns the frames that passed into paths in metres."""

from bisect import bisect_left
from typing import NamedTuple

import numpy as np

from wildnav_data.reconstruct.clock import check_clock
from wildnav_data.reconstruct.confidence import step_error
from wildnav_data.reconstruct.gps import GpsEvidence, gps_evidence
from wildnav_data.reconstruct.motion import Motion, ScaleReference
from wildnav_data.reconstruct.scale import estimate_height, height_without_gait, refutes, shot_height, video_height
from wildnav_data.reconstruct.trajectory import Height, Segment, confidence_of
from wildnav_data.telemetry.fixes import Gps
from wildnav_format.camera import Lens
from wildnav_format.vocabulary import Platform


class ShotHeight(NamedTuple):
    frames: slice
    height: Height
    is_refuted: bool
    """The shot clearly contradicts the height that the user gave."""
    is_retimed: np.ndarray
    """This and the confidence have a value for each frame of the shot."""
    confidence: np.ndarray


def shot_heights(
    motion: Motion,
    references: list[ScaleReference],
    shots: list[slice],
    clean: np.ndarray,
    platform: Platform,
    given_m: float | None,
) -> list[ShotHeight]:
    """The camera's height in each shot, from the `clean` frames. Empty if nothing tells the height."""
    evidence = _evidence(motion, references, clean, slice(0, len(clean))) if shots else (motion, [])
    # With nothing left to label, no height can be wrong or missing; the usual one still tells a car from a walk.
    usual = video_height(*evidence, platform, given_m) if clean.any() else estimate_height(*evidence, platform)
    if usual is None:
        return []
    heights = []
    for shot in shots:
        walked, seen = _evidence(motion, references, clean, shot)
        own = estimate_height(walked, seen, platform)
        is_refuted = usual.source == "given" and own is not None and refutes(own, usual, motion[shot])
        height = shot_height(own, usual)
        # Only a walker has a usual pace, and GPS and the user's own poses bring their own clock.
        may_be_retimed = platform == "walk" and height.source != "gps" and not motion.metres_given[shot].any()
        clock = check_clock(motion[shot], height_without_gait(seen, height) if may_be_retimed else None)
        error = step_error(motion[shot], height, clock.error, clean[shot])
        heights.append(ShotHeight(shot, height, is_refuted, clock.is_wrong, confidence_of(error)))
    return heights


def with_gps(
    motion: Motion,
    references: list[ScaleReference],
    clean: np.ndarray,
    platform: Platform,
    given_m: float | None,
    gps: Gps,
) -> GpsEvidence:
    """The references together with those of the GPS, if the video bears it out."""
    seen = estimate_height(*_evidence(motion, references, clean, slice(0, len(clean))), platform)
    found = gps_evidence(motion, clean, gps, seen or (Height(given_m, 0.0, "given") if given_m else None))
    return found._replace(references=sorted([*references, *found.references], key=lambda reference: reference.t))


def _evidence(
    motion: Motion, references: list[ScaleReference], clean: np.ndarray, frames: slice
) -> tuple[Motion, list[ScaleReference]]:
    t, clean = motion.t[frames], clean[frames]
    first, end = (bisect_left(references, time, key=lambda reference: reference.t) for time in (t[0], t[-1]))
    return motion[frames][clean], [
        reference for reference in references[first:end] if clean[np.searchsorted(t, reference.t)]
    ]


def segment(video: Motion, aspect: float, heights: list[ShotHeight], steps: slice) -> Segment:
    """The path through these steps, from the frame before the first."""
    motion = video[steps.start - 1 : steps.stop]
    shot = next(shot for shot in heights if shot.frames.start < steps.start < shot.frames.stop)
    height = shot.height
    yaw = np.append(0, np.cumsum(motion.step_yaw_rad[1:]))
    steps_m = motion.steps * np.where(motion.metres_given, motion.height_m, height.metres)
    path = np.append(0, np.cumsum(steps_m[1:] * np.exp(1j * yaw[:-1])))
    return Segment(
        t=motion.t,
        x=path.real.copy(),
        y=path.imag.copy(),
        yaw=yaw,
        pitch_rad=motion.pitch_rad,
        roll_rad=motion.roll_rad,
        confidence=shot.confidence[steps.start - 1 - shot.frames.start :][: len(motion.t)],
        lens=Lens.from_parameters(aspect, motion.lens[1]),
        camera_height_m=height.metres,
        scale_source=height.source,
    )
