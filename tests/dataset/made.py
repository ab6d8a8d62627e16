"""Datasets of made-up walks, published by the real code without decoding or tracking anything."""

import io
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np
import pyarrow.parquet as pq
from PIL import Image

from wildnav_data.dataset.card import refresh_card
from wildnav_data.dataset.commit import write_description
from wildnav_data.dataset.dataset import Dataset
from wildnav_data.episodes.episode import PosedFrame
from wildnav_data.pipeline.cache import Cache
from wildnav_data.pipeline.job import Job
from wildnav_data.screen.spans import KEPT, Span
from wildnav_data.settings import resolve_settings
from wildnav_data.stages.pipelines import footage_id, stage_versions
from wildnav_data.stages.publish import publish
from wildnav_data.stages.rows import describe, embedding_row, frame_row, span_row
from wildnav_format.camera import Camera, Lens
from wildnav_format.objects import GroundedObject
from wildnav_format.scene_tags import SceneTags
from wildnav_format.schema import MeasuredVideo, Seconds, Video

ID, OTHER_ID = "0123456789abcdef", "fedcba9876543210"
CAMERA = Camera(Lens.from_fov(32 / 18, 70, -0.1), 1.5, 0.1, 0.02)
PERSON = GroundedObject("person", 0.9, (0.4, 0.3, 0.5, 0.7), 5.0, 0.5, 5.02, "center", "mid")
SCENE_MODEL = "made/up"
# Short blocks, so that a short video has several splits.
SETTINGS = {"episodes": {"block_s": 15}}


def jpeg(shade):
    data = io.BytesIO()
    Image.new("RGB", (32, 18), (shade % 256,) * 3).save(data, "JPEG")
    return data.getvalue()


@dataclass
class MadeWalk:
    """An arc with a cut from 20.5 to 22.5 s."""

    video: Video
    seconds: int = 75
    speed_mps: float = 1.3
    objects: tuple | None = (PERSON,)
    embedded: Sequence[dict] = ()
    """Its rows of scene_embeddings."""
    tracks: Sequence[dict] = ()

    def frames(self):
        for t in range(self.seconds):
            if not 20.5 <= t < 22.5:
                yaw, radius = 0.03 * t, self.speed_mps / 0.03
                x, y = radius * math.sin(yaw), radius * (1 - math.cos(yaw))
                objects = self.objects and list(self.objects)
                moment = PosedFrame(t, x, y, yaw, int(t > 21), 0.9, "given", objects)
                yield frame_row(self.video, moment, CAMERA, jpeg(t))

    def spans(self):
        for span in Span(0, 20.5, KEPT), Span(20.5, 22.5, "cut"), Span(22.5, self.seconds, KEPT):
            yield span_row(self.video, span, None if span.verdict == KEPT else jpeg(0))

    def embeddings(self):
        for t in (frame["t"] for frame in self.frames() if frame["t"] % 2 == 0):
            yield embedding_row(
                self.video, t, SCENE_MODEL, np.array([math.cos(t), math.sin(t)], np.float16), SceneTags()
            )

    def measured(self, settings):
        return MeasuredVideo(
            **msgspec.structs.asdict(self.video),
            width_px=32,
            height_px=18,
            fps=30,
            duration_s=self.seconds,
            fov_deg=70,
            camera_height_m=1.5,
            median_speed_mps=self.speed_mps,
            seconds_by_verdict=[Seconds("cut", 2), Seconds(KEPT, self.seconds - 2)],
            seconds_by_scale_source=[Seconds("given", self.seconds - 2)],
            backends={
                "detect": None,
                "reconstruct": "odometry",
                "screen": "geometry",
                "explain": "rules",
                "scene": SCENE_MODEL if self.embedded else None,
            },
            footage_id=footage_id(self.video, settings),
            stage_versions=stage_versions(),
        )

    def publish(self, dataset, *layers):
        settings = resolve_settings(SETTINGS, *layers)
        measured = self.measured(settings)
        write_description(dataset, describe(settings.model_dump(mode="json")))
        record = publish(
            Job(self.video, settings, dataset, Cache.at(None), None, measured.footage_id),
            measured,
            self.frames(),
            self.spans(),
            embeddings=self.embedded,
            tracks=self.tracks,
        )
        refresh_card(dataset)
        return record


def walk(video_id=ID, source="walk.mp4", **values):
    return MadeWalk(Video(video_id=video_id, source=source, **values))


def new_dataset(folder):
    return Dataset.open_or_new(str(folder))


def all_rows(folder):
    """Every table file's rows, by the file's name in the dataset."""
    folder = Path(folder)
    return {
        path.relative_to(folder).as_posix(): pq.ParquetFile(path).read().to_pylist()
        for path in folder.rglob("*.parquet")
    }
