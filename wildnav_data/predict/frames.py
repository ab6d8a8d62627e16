"""The video's frames at a constant rate, with heads blurred."""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from wildnav_data.perceive.blur import blur_heads
from wildnav_data.pipeline.jobs import Footage
from wildnav_data.pipeline.work import detection
from wildnav_data.video.clips import plan_clips
from wildnav_data.video.decode import TIE_S, Frame, decode
from wildnav_data.video.info import VideoInfo
from wildnav_format.objects import Detections


class TimedImage(NamedTuple):
    t: float
    """When it was taken, which may be a little off its tick."""
    rgb: np.ndarray


def resampled_frames(footage: Footage, info: VideoInfo, fps: int) -> Iterator[TimedImage]:
    """One frame for each tick from 0 to the video's end. Where the video has fewer frames, they repeat."""
    ticks = 0
    for frame, following in itertools.pairwise(itertools.chain(_decoded(footage, info, fps), [None])):
        assert frame
        until_s = (frame.t + following.t) / 2 + TIE_S if following else info.duration_s - TIE_S
        while ticks < math.ceil(until_s * fps):
            ticks += 1
            yield frame


def _decoded(footage: Footage, info: VideoInfo, fps: int) -> Iterator[TimedImage]:
    settings = footage.settings
    for clip in plan_clips(info.duration_s, settings.video):
        detections = None if settings.perceive.keep_faces else footage.entry("sightings", clip).load(Detections)
        for frame in decode(footage.path, info, clip.start_s, clip.end_s, fps):
            # No sharper than the frames that the detector saw, or faces too small for it could be made out.
            rgb = frame.rgb(settings.video.picture_px)
            yield TimedImage(frame.t, rgb if detections is None else _blurred(footage, frame, rgb, detections))
    footage.check_unchanged()


def _blurred(footage: Footage, frame: Frame, rgb: np.ndarray, detections: Detections) -> np.ndarray:
    """Heads move, so one frame's boxes never stand in for another's."""
    if frame.seconds and frame.seconds[0] in detections:
        return blur_heads(rgb, detections[frame.seconds[0]])
    detector = detection.detector(footage.settings.perceive, footage.settings.device)
    return blur_heads(rgb, detector.detect_all([rgb])[0])
