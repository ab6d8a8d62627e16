"""The video's frames at a constant rate, with heads blurred."""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from wildnav_data.pipeline.runner import loaded
from wildnav_data.pipeline.stage import Detector, Footage
from wildnav_data.stages.anonymize import blurred
from wildnav_data.video.decode import TIE_S, decode
from wildnav_format.objects import Detections


class TimedImage(NamedTuple):
    t: float
    """When it was taken, which may be a little off its tick."""
    rgb: np.ndarray


def resampled_frames(footage: Footage, fps: int) -> Iterator[TimedImage]:
    """One frame for each tick from 0 to the video's end. Where the video has fewer frames, they repeat."""
    ticks = 0
    for frame, following in itertools.pairwise(itertools.chain(_decoded(footage, fps), [None])):
        assert frame
        until_s = (frame.t + following.t) / 2 + TIE_S if following else footage.info.duration_s - TIE_S
        while ticks < math.ceil(until_s * fps):
            ticks += 1
            yield frame


def _decoded(footage: Footage, fps: int) -> Iterator[TimedImage]:
    settings = footage.settings
    detectors = [] if settings.perceive.keep_faces else footage.stages(Detector)
    for clip in footage.clips:
        cached = [footage.at(clip).load(type(stage), Detections) for stage in detectors]
        for frame in decode(footage.file.path, footage.info, clip.start_s, clip.end_s, fps):
            # No sharper than the frames that the detector saw, or faces too small for it could be made out.
            rgb, second = frame.rgb(settings.video.picture_px), next(iter(frame.seconds), -1)
            # Heads move, so one frame's boxes never stand in for another's.
            found = [
                known[second] if second in known else loaded(stage).detect([rgb])[0]
                for stage, known in zip(detectors, cached, strict=True)
            ]
            yield TimedImage(frame.t, blurred(rgb, itertools.chain(*found), settings) if detectors else rgb)
    footage.media.check_unchanged()
