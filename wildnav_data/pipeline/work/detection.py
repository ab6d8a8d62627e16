"""A worker's detector, and its cached answers."""

import functools

from wildnav_data.perceive.detector import Detector, confident, load_detector, prepare_detector
from wildnav_data.perceive.settings import GROUNDING_DINO, PerceiveSettings
from wildnav_data.pipeline.folders import models_folder
from wildnav_data.pipeline.jobs import Footage
from wildnav_data.video.clips import plan_clips
from wildnav_data.video.info import VideoInfo
from wildnav_format.objects import Detections


def prepare(settings: PerceiveSettings, device: str) -> None:
    if settings.backend == GROUNDING_DINO:
        detector(settings, device)
    else:
        prepare_detector(settings, models_folder())


@functools.lru_cache(maxsize=1)
def detector(settings: PerceiveSettings, device: str) -> Detector:
    return load_detector(settings, models_folder(), device)


def confident_sightings(footage: Footage, info: VideoInfo, start_s: float, end_s: float) -> Detections:
    """From the scans of all the clips that own a second of the range."""
    settings = footage.settings
    if not settings.perceive.detect:
        return {}
    return {
        second: confident(detections, settings.perceive)
        for clip in plan_clips(info.duration_s, settings.video)
        if clip.start_s < end_s and clip.end_s > start_s
        for second, detections in footage.entry("sightings", clip).load(Detections).items()
        if start_s <= second < end_s
    }
