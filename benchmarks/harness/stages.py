"""Runs the pipeline's stages on a video in this process, so that the renderer's boxes can stand in for a detector."""

from dataclasses import replace
from tempfile import TemporaryDirectory

import numpy as np

from wildnav_data.pipeline.cache import Cache
from wildnav_data.pipeline.executor import SILENT
from wildnav_data.pipeline.local import ThreadExecutor
from wildnav_data.pipeline.runner import Shared, VideoRun
from wildnav_data.pipeline.stage import VideoFile
from wildnav_data.settings import resolve_settings
from wildnav_data.stages.anonymize import Anonymize, Jpegs
from wildnav_data.stages.detect import Detect, all_detections
from wildnav_data.stages.odometry import Odometry
from wildnav_data.stages.pipelines import new_footage, without_dataset
from wildnav_data.stages.probe import Probe
from wildnav_data.stages.screen import Screen, Screened
from wildnav_format.schema import Video
from wildnav_sim.walk import Walk

BOX_NOISE = 0.004
SMALLEST_BOX = 0.05
"""Both as shares of the image, and about what the default detector manages."""


def noisy_boxes(walk: Walk, times=None):
    """For each whole second of a video that shows the walk at these times."""
    rng = np.random.default_rng(walk.spec.seed)
    return {
        second: [
            replace(found, box=tuple(np.clip(found.box + rng.normal(0, BOX_NOISE, 4), 0, 1)))
            for found in walk.boxes(t)
            if found.box[3] - found.box[1] > SMALLEST_BOX
        ]
        for second, t in enumerate(range(int(walk.spec.duration_s)) if times is None else times)
    }


class Solved:
    """A video whose cache holds everything that does not depend on what the user gives."""

    def __init__(self, video, detections, settings, cache_folder=None):
        """With None for detections, the detector runs."""
        self._folder, self._settings = TemporaryDirectory(), settings
        self._cache = Cache.at(str(cache_folder or self._folder.name))
        self._video_id, version = self._cache.identify(video)
        self._file = VideoFile(video, version)
        probed = _run_until(Probe, footage := self._footage())
        self.info, self.clips = probed.info, probed.clips
        for clip in self.clips if footage.stages(Detect) and detections is not None else ():
            owned = {second: found for second, found in detections.items() if clip.start_s <= second < clip.end_s}
            footage.entry(Detect, clip).save(owned)
        _run_until(Odometry, footage)

    def screened(self, fov_deg=None, height_m=None, platform="walk") -> Screened:
        return self.screened_footage(fov_deg, height_m, platform).load(Screen, Screened)

    def screened_footage(self, fov_deg=None, height_m=None, platform="walk"):
        footage = self._footage(given_fov_deg=fov_deg, given_camera_height_m=height_m, platform=platform)
        return _run_until(Screen, footage)

    def _footage(self, **values):
        video = Video(video_id=self._video_id, source=self._file.path.name, **values)
        return new_footage(video, self._file, self._settings, self._cache)


def _run_until(stage, footage):
    with ThreadExecutor(1) as executor:
        return VideoRun(Shared(executor, SILENT), without_dataset(footage, stage)).run()


def stored_images(video, cache: Cache, *layers):
    """What a build would store of every second, kept or not, and the detections."""
    video_id, version = cache.identify(video)
    file, settings = VideoFile(video, version), resolve_settings(*layers)
    footage = new_footage(
        Video(video_id=video_id, source=video.name), file, settings, cache, (Probe, Detect, Anonymize)
    )
    with ThreadExecutor(1) as executor:
        footage = VideoRun(Shared(executor, SILENT), footage).run()
    jpegs = {t: jpeg for part in footage.load_all(Anonymize, Jpegs) for t, jpeg in part.items()}
    return jpegs, all_detections(footage, 0, footage.info.duration_s)


def solve(video, detections=None, settings=None) -> Solved:
    """Without the scene model, which has nothing to say of a render."""
    given = settings.model_dump() if settings else {}
    return Solved(video, detections or {}, resolve_settings(given, {"perceive": {"scene_model": None}}))
