"""Runs the pipeline's stages on a video in this process, so that the renderer's boxes can stand in for a detector."""

from concurrent.futures import Future
from dataclasses import replace
from tempfile import TemporaryDirectory

import msgspec
import numpy as np
from wildnav_data.pipeline.stages import measure_video, solve_video
from wildnav_data.pipeline.work import geometry

from wildnav_data.pipeline import tasks
from wildnav_data.pipeline.cache import Cache
from wildnav_data.pipeline.stage import Footage
from wildnav_data.settings import resolve_settings
from wildnav_data.video.clips import plan_clips
from wildnav_format.schema import Video
from wildnav_sim.walk import Walk

BOX_NOISE = 0.004
SMALLEST_BOX = 0.05
"""Both as shares of the image, and about what the default detector manages."""


def noisy_boxes(walk: Walk):
    rng = np.random.default_rng(walk.spec.seed)
    return {
        second: [
            replace(found, box=tuple(np.clip(found.box + rng.normal(0, BOX_NOISE, 4), 0, 1)))
            for found in walk.boxes(second)
            if found.box[3] - found.box[1] > SMALLEST_BOX
        ]
        for second in range(int(walk.spec.duration_s))
    }


class InProcess:
    """Workers that do each task as it is submitted."""

    count = 1

    def submit(self, task, weight=1, on_device=False):
        done = Future()
        done.set_result(task())
        return done


class Solved:
    """A video whose cache holds everything that does not depend on what the user gives."""

    def __init__(self, video, detections, settings):
        self._folder = TemporaryDirectory()
        cache = Cache.at(self._folder.name)
        video_id, stamp = cache.identify(video)
        self._footage = Footage(Video(video_id=video_id, source=video.name), video, stamp, settings, cache)
        self.info = tasks.probe(self._footage)
        self.clips = plan_clips(self.info.duration_s, settings.video)
        for clip in self.clips:
            owned = {second: found for second, found in detections.items() if clip.start_s <= second < clip.end_s}
            self._footage.entry("sightings", clip).save(owned)
        solve_video(self._footage, InProcess(), lambda *_: None, videos_at_once=1, with_pictures=False)

    def screened(self, fov_deg=None, height_m=None, platform="walk"):
        """Segments and spans."""
        given = {"given_fov_deg": fov_deg, "given_camera_height_m": height_m, "platform": platform}
        footage = replace(self._footage, video=msgspec.structs.replace(self._footage.video, **given))
        measure_video(footage, self.info, InProcess(), lambda *_: None)
        return geometry.screen(footage, self.info)


def solve(video, detections=None, settings=None) -> Solved:
    return Solved(video, detections or {}, settings or resolve_settings())
