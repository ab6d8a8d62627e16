import os
import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.cli.command import QUICK, wildnav
from tests.dataset.made import all_rows
from wildnav_sim.export import write_walk
from wildnav_sim.spec import WalkSpec
from wildnav_sim.walk import Walk


@dataclass
class Built:
    """A dataset of two rendered walks, the first long enough for three clips and two blocks."""

    root: Path
    output: str = ""

    @property
    def videos(self):
        return self.root / "videos"

    @property
    def data(self):
        return self.root / "data"

    @property
    def cache(self):
        return self.root / "cache"

    @property
    def options(self):
        return "--fov", 75, "--camera-height", 1.5, "--config", self.root / "config.yaml"

    def build(self, *arguments, **how):
        return wildnav("build", "--out", self.data, "--cache", self.cache, *arguments, **how)

    def first_build(self, *arguments, **how):
        return self.build(self.videos, *QUICK, *self.options, "--city", "Zu\u0308rich [red]", *arguments, **how)

    def rows(self):
        return all_rows(self.data)


@pytest.fixture(scope="session")
def reference(tmp_path_factory):
    built = Built(tmp_path_factory.mktemp("reference"))
    for seed, seconds, name in (1, 26, "long.mp4"), (2, 12, "[bold] 路/short 100%.mp4"):
        spec = WalkSpec(seed, seconds, fov_deg=75, camera_height_m=1.5, width=384, height=216, fps=10, stops=False)
        write_walk(Walk.generate(spec), built.videos / name)
    (built.root / "config.yaml").write_text(
        "video: {clip_s: 10, overlap_s: 2}\nreconstruct: {pixels: 82944, points: 300}\nepisodes: {block_s: 13}\n",
        encoding="utf-8-sig",
    )
    built.output = built.first_build("--workers", 2)
    return built


@pytest.fixture
def built(reference, tmp_path):
    """A copy that the test may change."""
    return Built(shutil.copytree(reference.root, tmp_path / ("[copy]" if os.name == "nt" else "a::[copy]*")))


@pytest.fixture
def unbuilt(built):
    """The same with a warm cache and no dataset."""
    shutil.rmtree(built.data)
    return built
