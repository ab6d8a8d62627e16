"""Whole builds of a tour and its copies. They are scanned once, and workers are threads."""

from tests.builder.support import Threads
from tests.cli.command import table
from tests.dataset.made import all_rows, new_dataset
from wildnav_data.builder.build import Build, make_plan
from wildnav_data.builder.options import BuildOptions
from wildnav_data.builder.verification import verify
from wildnav_data.video.identity import content_id

TOUR, COPY, MIXED = "a [tour] (1).mp4", "b copy.mp4", "c mixed.mp4"
CONFIG = "video: {clip_s: 10, overlap_s: 1}\nreconstruct: {pixels: 57600, points: 200}\n"
PATIENCE_S = 300


def plainly(_job, attempt):
    return attempt(lambda _: None)


class Project:
    def __init__(self, shared, folder):
        self.videos, self.cache, self.data = shared / "videos", shared / "cache", folder / "data"
        self.config = folder / "config.yaml"
        self.config.write_text(CONFIG)
        self.dataset = new_dataset(self.data)

    def build(self, *names, workers=2, before=lambda task: None, around=plainly, failures=0, **options):
        sources = tuple(str(name if "://" in str(name) else self.videos / name) for name in names)
        camera = {"fov_deg": 75.0, "camera_height_m": 1.5} if names else {}
        values = {"cache": str(self.cache), "detect": False, "keep_faces": True, "config": self.config} | camera
        options = BuildOptions(sources, str(self.data), **values | options)
        self.plan = make_plan(options)
        outcome = Build(options, self.plan, executor=Threads(workers, before)).run(around)
        self.failures = outcome.failures
        assert len(outcome.failures) == failures, outcome.failures
        return sorted(record.source for record in outcome.built)

    def id(self, name):
        return content_id(self.videos / name)

    def rows(self):
        return all_rows(self.data)

    def with_episodes(self):
        assert verify(self.dataset).faults == []
        return {row["source"] for row in table(self.rows(), "episodes")}

    def duplicates(self, name):
        return [row for row in table(self.rows(), f"spans/{self.id(name)}") if row["verdict"] == "duplicate"]
