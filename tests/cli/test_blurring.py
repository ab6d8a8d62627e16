"""A default build, with the real detector."""

import shutil

import cv2
import numpy as np

from tests.cli.command import snapshot, table, wildnav
from tests.dataset.made import all_rows
from wildnav_data.pipeline.cache import Cache
from wildnav_data.stages.anonymize import Jpegs
from wildnav_format.images import decode_jpeg
from wildnav_sim.export import write_walk
from wildnav_sim.spec import WalkSpec
from wildnav_sim.walk import Walk

CROWD = WalkSpec(3, 11, fov_deg=70, camera_height_m=1.5, fps=10, people_per_100m=30, turns=False, stops=False)


def head_detail(walk, frames):
    """Of each near person who was detected: the fine detail left in the head, as a share of what was there."""
    shares = []
    for frame in frames:
        images = decode_jpeg(frame["image"]["bytes"]), walk.render(frame["t"])
        for person in frame["objects"]:
            left, top, right, bottom = np.multiply(person["box"], (CROWD.width, CROWD.height) * 2).astype(int)
            if person["category"] == "person" and bottom - top > 90:
                head = np.s_[top : top + (bottom - top) // 8, left:right]
                left_in, was = (cv2.Laplacian(rgb.mean(axis=2), cv2.CV_64F)[head].std() for rgb in images)
                shares.append(left_in / was)
    assert len(shares) >= 5
    return shares


def stages_written(cache, before):
    written = snapshot(cache / "stages").items() - before.items()
    return {path.relative_to(cache / "stages").parts[1].partition("-")[0] for path, _ in written}


def test_heads_are_blurred_in_the_dataset_and_the_cache_unless_asked(tmp_path):
    walk, data, cache = Walk.generate(CROWD), tmp_path / "data", tmp_path / "cache"
    write_walk(walk, tmp_path / "crowd.mp4")
    build = ("build", tmp_path / "crowd.mp4", "--out", data, "--cache", cache, "--fov", 70, "--camera-height", 1.5)
    assert "not blurred" not in wildnav(*build, "--workers", 2)
    frames = table(all_rows(data), "frames")
    assert max(head_detail(walk, frames)) < 0.5
    assert any(seen["category"] == "person" for row in table(all_rows(data), "episodes") for seen in row["objects"])

    (entry,) = (path for path in cache.rglob("*") if path.is_file() and b"JFIF" in path.read_bytes())
    cached = Cache.at(str(cache)).entry(frames[0]["video_id"], f"{entry.parent.name}/{entry.name}").load(Jpegs)
    assert cached == {frame["t"]: frame["image"]["bytes"] for frame in frames}

    before = snapshot(cache / "stages")
    (config := tmp_path / "config.yaml").write_text("perceive: {blur_score: 0.1}")
    copy = tmp_path / "copy"
    places = "--out", shutil.copytree(data, copy / "data"), "--cache", shutil.copytree(cache, copy / "cache")
    copied = snapshot(copy / "cache/stages")
    assert "changed perceive.blur_score" in wildnav(*build, *places, "--config", config, "--reprocess")
    assert stages_written(copy / "cache", copied) == {"anonymize"}

    wildnav(*build, "--keep-faces", "--reprocess")
    assert min(head_detail(walk, table(all_rows(data), "frames"))) > 0.7
    assert stages_written(cache, before) == {"anonymize"}

    wildnav(*build, "--blur-faces", "--reprocess")
    assert table(all_rows(data), "frames") == frames
    assert [path for path in cache.rglob("*") if path.is_file() and b"JFIF" in path.read_bytes()] == [entry]
