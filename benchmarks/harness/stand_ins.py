"""Stages that stand in for others in benchmarks, in a module that workers can import."""

import time

import numpy as np

from wildnav_data.pipeline.stage import Filter, Reader, Stage
from wildnav_data.reconstruct.stitching import OVERLAP, PATCH_PX, Window
from wildnav_data.stages.detect import Detect
from wildnav_data.stages.reconstruct import Reconstruct
from wildnav_data.video.info import Layout, Track, VideoInfo

GROUNDING_DINO_S = 0.106
"""For an image on an H100, in batches of four: benchmarks.grounding."""
PI3X_TIMES_REAL_TIME = 4.4
"""On an H100, at five frames a second in windows of 32: benchmarks.pose_models."""
PI3X_FRAME_S = (32 - OVERLAP) / 5 / PI3X_TIMES_REAL_TIME / 32
HUNG, RELEASED = "a hung video.mp4", "released"


class WaitingDetector(Detect):
    """Takes GroundingDINO's time, and finds nothing."""

    def setup(self):
        pass

    def detect(self, images):
        time.sleep(GROUNDING_DINO_S * self.batch_size)  # every batch is padded to a full one
        return [[] for _ in images]


class WaitingPoseModel(Reconstruct):
    """Takes Pi3X's time, and sees a straight walk over level ground."""

    def load_model(self):
        def model(images):
            time.sleep(PI3X_FRAME_S * len(images))
            count, (down, across) = len(images), np.array(images[0].shape[:2]) // PATCH_PX
            y, x = (np.indices((down, across)).reshape(2, -1) - [[down / 2], [across / 2]] + 0.5) / across
            points = np.stack([x, y, np.ones_like(x)], axis=1) * (1.5 / y.clip(0.05))[:, None]
            centres = np.arange(count)[:, None] * [0, 0, 1.3 / 5]
            return Window(np.tile(np.eye(3), (count, 1, 1)), centres, np.tile(points, (count, 1, 1)))

        return model


class Hang(Filter):
    """Holds a worker for one video, until the cache has a file of that name."""

    name = "hang"

    def run(self, footage):
        while footage.video.source == HUNG and not footage.cache.store.is_file(RELEASED):
            time.sleep(1)
        return []


class EmptyProbe(Reader):
    """The file holds the video's length."""

    name = "probe"

    def run(self, footage):
        duration_s = float(footage.file.path.read_text().split()[0])
        return VideoInfo(640, 360, duration_s, 30, Track(0, (1, 30), 0, False), Layout(1))


class First(Stage):
    name = "first"

    def run(self, footage):
        return 0


class Second(Stage):
    name = "second"
    run = First.run


class Third(Stage):
    name = "third"
    inputs = (First, Second)
    reads_overlap = True
    run = First.run
