import shutil
from dataclasses import replace
from itertools import chain

import pytest

from benchmarks.harness import copies
from tests.builder.tour import COPY, MIXED, TOUR, Project
from wildnav_sim.encode import write_video
from wildnav_sim.spec import WalkSpec
from wildnav_sim.walk import Walk


@pytest.fixture(scope="session")
def reference(tmp_path_factory):
    """A tour; a trimmed, watermarked copy at another rate and size; and a video that opens with part of the tour."""
    folder = tmp_path_factory.mktemp("duplicates")
    spec = WalkSpec(1, 16, fov_deg=75, camera_height_m=1.5, width=320, height=180, fps=10, stops=False)
    tour, other = Walk.generate(spec), Walk.generate(replace(spec, seed=2, duration_s=12))
    smaller = Walk.generate(replace(spec, width=256, height=144))
    frames = list(tour.frames())
    (folder / "videos").mkdir()
    write_video(folder / "videos" / TOUR, frames, 10)
    write_video(folder / "videos" / COPY, copies.edited(smaller.render, 1.45, 14.5, 12, copies.watermarked), 12)
    write_video(folder / "videos" / MIXED, chain(frames[53:133], other.frames()), 10)
    project = Project(folder, folder)
    project.build(TOUR, COPY, MIXED, workers=1)
    return project


@pytest.fixture
def empty(reference, tmp_path):
    return Project(reference.data.parent, tmp_path)


@pytest.fixture
def built(reference, empty):
    shutil.copytree(reference.data, empty.data)
    return empty
